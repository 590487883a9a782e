import csv
import dataclasses
import io
import json
import os
import pickle
import re
import shutil
import subprocess
import sys
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from wcwidth import wcswidth

from pseudor2.errors import DataError, MissingExtraError, OptionError
from pseudor2.tables import (
    FORMATS,
    SUFFIXES,
    Result,
    Section,
    Spanner,
    Table,
    format_number,
    format_p,
    safe_csv,
)

LABELS = [
    *["R&D_50%", "<b>x</b>", "a|b", "=1+1", "@x", "-cmd", "a\\b", "*x*", "$x$", "[x](y)"],
    *["007", "1e3", "_x_", "a\\|b", "&amp;", "`x`", "~~x~~", "#N/A", "{x}^2", "a--b", "+SUM(A1)"],
]
NUMBERS = ["-1.234***", "(0.056)", "<0.001", "1,934", "12.5%", "-120.50", "7*", "2.500e+12"]

MODELS = Table(
    ["", "Turnout", "Left", "Right"],
    [
        ["Age", "0.025***", "-0.013*", "0.004"],
        ["", "(0.006)", "(0.005)", "(0.007)"],
        Section("Fit"),
        ["R²", "0.213", "n/a", ""],
        Section(),
        ["N", "1,934", "944", ""],
    ],
    title="The vote",
    lead=["Base: Centre"],
    notes=["* p < 0.05"],
    spanners=[Spanner("Multinomial", 2, 4)],
)
HOSTILE = Table(["label", "value"], [[label, "-1.500"] for label in LABELS])
ALIGNED = Table(["", "A wide heading"], [["x", cell] for cell in NUMBERS])
WIDE = Table(["", *(f"m{i}" for i in range(70))], [["Age", *["-0.123***"] * 70]], notes=["End."])
ODD = {
    "no rows": Table(["a", "b"], []),
    "no header": Table(["", ""], [["a", "1"]]),
    "nothing": Table([""], []),
    "only sections": Table(["a"], [Section(), Section("s"), Section(), Section()]),
    "no labels": Table(["a"], [["1.5"], [""], [".5"]], text_columns=()),
    "controls": Table(
        ["a\n", "\x00"], [["\x1b[0m\ud800\uffff", "\r\n"]], "\x07", "\x0c.", "\u202e"
    ),
    "long spanner": Table(["", "a", "b"], [["", "1", "2"]], spanners=[Spanner("Long " * 9, 0, 3)]),
}

needs_latex = pytest.mark.skipif(
    not (shutil.which("pdflatex") and shutil.which("pdftotext")), reason="needs pdflatex, pdftotext"
)


def typeset(folder, tables, *options):
    """Compile the tables, and return the PDF's text."""
    body = "\n\\clearpage\n".join(table.to_latex() for table in tables)
    start = r"\documentclass[11pt]{article}\usepackage[margin=1in]{geometry}\usepackage{booktabs}"
    start += r"\pagestyle{empty}\begin{document}"
    (folder / "t.tex").write_text(f"{start}\n{body}\n\\end{{document}}", encoding="utf-8")
    run = {"cwd": folder, "capture_output": True, "encoding": "utf-8", "errors": "replace"}
    log = subprocess.run(["pdflatex", "-interaction=nonstopmode", "-halt-on-error", "t"], **run)
    assert log.returncode == 0, log.stdout[-1500:]
    return subprocess.run(["pdftotext", *options, "t.pdf", "-"], **run).stdout


def parse_html(text):
    return pytest.importorskip("lxml.html").fromstring(text)


def saved(table, folder, suffix):
    table.save(path := folder / f"table{suffix}")
    return path


@pytest.mark.parametrize(
    ("value", "digits", "expected"),
    [
        (0.12345, 3, "0.123"),
        (-0.0004, 3, "0.000"),
        (-0.4, 0, "0"),
        (np.float32(-1.5), 1, "-1.5"),
        (np.int64(1996), 3, "1996"),
        (12.0, 2, "12.00"),
        (-2.5e9, 3, "-2.500e+09"),
        (-np.inf, 3, "-inf"),
        *[(missing, 3, "") for missing in (np.nan, None, pd.NA)],
    ],
)
def test_format_number(value, digits, expected):
    assert format_number(value, digits) == expected


def test_small_values_can_keep_two_digits():
    values = [0.000057, -0.0000996, 0.0, 0.0123, 3.14e-12]
    shown = [format_number(value, keep_small=True) for value in values]
    assert shown == ["0.000057", "-0.00010", "0.000", "0.012", "3.1e-12"]
    for value in 10 ** np.random.default_rng(0).uniform(-30, -3.31, 200):
        assert float(format_number(value, keep_small=True)) == pytest.approx(value, 0.05, 0)


def test_format_p():
    shown = [format_p(p) for p in (0, 0.00099, 0.001, 0.0456, 1, np.nan, None)]
    assert shown == ["<0.001", "<0.001", "0.001", "0.046", "1.000", "", ""]
    assert [format_p(0.03, 0), format_p(1e-5, 5)] == ["0.03", "0.00001"]


@pytest.mark.parametrize("digits", [-1, 2.5, "3", 1000])
def test_bad_digits_are_refused(digits):
    with pytest.raises(OptionError, match="digits"):
        format_number(1.0, digits)


def test_text():
    assert str(MODELS).splitlines() == [
        "The vote",
        "Base: Centre",
        "------------------------------------",
        "                      Multinomial",
        "                   -----------------",
        "       Turnout       Left     Right",
        "------------------------------------",
        "Age      0.025***   -0.013*   0.004",
        "        (0.006)     (0.005)  (0.007)",
        "------------------------------------",
        "Fit",
        "R²       0.213       n/a",
        "------------------------------------",
        "N    1,934         944",
        "------------------------------------",
        "* p < 0.05",
    ]


def test_text_aligns_points_after_wide_characters():
    labels = ["年齢", "e\u0301", "plain"] * 3
    table = Table(["", "x"], list(zip(labels, NUMBERS, strict=False)))
    rows = table.to_text().splitlines()[3:-1]
    assert len({wcswidth(re.match(r"\D*[\d,]+", row)[0]) for row in rows}) == 1


def test_text_wraps_notes():
    lines = Table(["a"], [["b"]], notes=["word " * 60]).to_text().splitlines()
    assert max(map(len, lines)) <= 72
    assert " ".join(lines).count("word") == 60


@pytest.mark.parametrize(
    "wrong",
    [
        {"rows": [["1"]]},
        {"columns": []},
        {"spanners": [Spanner("s", 1, 3)]},
        {"spanners": [Spanner("s", 0, 2), Spanner("t", 1, 2)]},
    ],
)
def test_a_malformed_table_is_refused(wrong):
    with pytest.raises(OptionError, match="column"):
        Table(**{"columns": ["a", "b"], "rows": [], **wrong})


def test_a_table_is_a_frozen_value():
    with pytest.raises(dataclasses.FrozenInstanceError):
        MODELS.title = "x"
    assert pickle.loads(pickle.dumps(MODELS)) == MODELS
    assert dataclasses.replace(MODELS, title="New").to_text().startswith("New\n")


@pytest.mark.parametrize("table", ODD.values(), ids=ODD)
def test_odd_tables_reach_every_format(table, tmp_path):
    pytest.importorskip("docx")
    pytest.importorskip("openpyxl")
    for format in FORMATS:
        assert table.render(format).replace("\n", "").isprintable()
    assert all(saved(table, tmp_path, suffix).stat().st_size for suffix in SUFFIXES)


def test_an_unknown_format_names_the_nearest():
    with pytest.raises(OptionError, match="Did you mean 'latex'"):
        MODELS.render("laTeX2")


def test_markdown_reads_back_as_written():
    multimark = pytest.importorskip("multimark")
    lines = [*LABELS, "# x", "- x", "1. x", "> x", "---", "===", "* p < 0.05, ** p < 0.01", "a_b"]
    rows = [[label, number] for label in [*LABELS, "www.a.org"] for number in NUMBERS]
    table = Table(["a|b", "*"], rows, "*t*", notes=lines)
    extensions = ["table", "strikethrough", "autolink"]
    page = parse_html(multimark.markdown_to_html(table.to_markdown(), extensions=extensions))
    assert [[cell.text for cell in row] for row in page.iter("tr")] == [["a|b", "*"], *rows]
    assert [p.text_content() for p in page.iter("p")] == ["*t*", *lines]


def test_html_keeps_labels_as_text():
    table = dataclasses.replace(HOSTILE, title="<script>", notes=["</div><i>"])
    page = parse_html(table._repr_html_())
    assert [td.text_content() for td in page.xpath("//td[1]")] == LABELS
    assert not page.xpath("//b | //i | //script")
    assert not any(text.count("$") > 1 for text in page.itertext())
    assert page.xpath("//td[2]")[0].text == "−1.500"


def test_html_fills_numbers_to_one_shape():
    shapes = set()
    for td in parse_html(ALIGNED.to_html()).xpath("//td[2]"):
        left, right = re.match(r"(\D*[\d,]+)(.*)", td.text).groups()
        shapes.add((len(td.get("data-left", "") + left), len(right + td.get("data-right", ""))))
    assert len(shapes) == 1


def test_a_saved_page_declares_its_encoding(tmp_path):
    page = parse_html(saved(MODELS, tmp_path, ".html").read_bytes())
    assert "R²" in page.text_content()
    assert page.xpath("//th[@colspan=2]")[0].text_content() == "Multinomial"


@needs_latex
def test_latex_compiles_whatever_the_text(tmp_path):
    blocks = [(0x21, 0x180), (0x218, 0x21C), (0x384, 0x3D7), (0x1EA0, 0x1EB0), (0x2000, 0x2090)]
    every = "".join(chr(code) for block in blocks for code in range(*block)) + "年Ж🙂≤≥×−β̂x̄%\u0302"
    chunks = [every[start : start + 30] for start in range(0, len(every), 30)]
    tables = [
        Table([text, text], [Section(text), [text, text]], text, text, text) for text in chunks
    ]
    starts = Table(["[a]"], [["[b]"], ["*c"], Section(), ["[d]"]], spanners=[Spanner("(s)", 0, 1)])
    text = typeset(tmp_path, [MODELS, HOSTILE, starts, *ODD.values(), *tables], "-layout")
    # TeX draws "_" as a rule and the others as accents, which pdftotext cannot read back.
    readable = [label for label in LABELS if not set(label) & set("_^~`")]
    for label in [*readable, "[a]", "[b]", "*c", "[d]", "−1.500", "[U+5E74]"]:
        assert label in text


def test_latex_is_a_plain_tabular():
    latex = MODELS.to_latex()
    assert not re.search(r"\\(def|newcommand|sbox|makebox|[lr]lap|hphantom|ifdim)", latex)
    rows = [[cell.strip() for cell in line.split("&")] for line in latex.splitlines()]
    assert ["Age", "0.025$^{***}$", "$-$0.013$^{*}$", r"0.004   \\"] in rows
    assert r"\begin{tabular}{lr}" in HOSTILE.to_latex()


@needs_latex
def test_latex_keeps_a_wide_table_on_the_page(tmp_path):
    words = typeset(tmp_path, [WIDE], "-bbox")
    assert re.findall(r">(m\d+)<", words) == list(WIDE.columns[1:])
    edges = [float(edge) for edge in re.findall(r'xM(?:in|ax)="([\d.]+)"', words)]
    assert np.ptp(edges) <= 470


@needs_latex
def test_latex_loses_no_row_of_a_long_table(tmp_path):
    rows = [row for i in range(100) for row in ([f"term{i}x", "0.100"], ["", "(0.050)"])]
    pages = typeset(tmp_path, [Table(["", "b"], rows, notes=["The end."])], "-layout").split("\f")
    assert re.findall(r"term(\d+)x", "".join(pages)) == [str(i) for i in range(100)]
    assert all(page.count("0.100") == page.count("(0.050)") for page in pages)


@needs_latex
def test_latex_floats_fit_the_page_with_long_labels_and_notes(tmp_path):
    label = "Attitude to European integration, from 1 (for) to 11 (against)"
    pairs = [[label, "0.100"], ["", "(0.050)"]]
    tables = [Table(["", "b"], pairs * n, "T", notes=["word " * 40] * 3) for n in range(12, 40, 3)]
    text = typeset(tmp_path, tables, "-layout")
    assert "Float too large" not in (tmp_path / "t.log").read_text(errors="replace")
    assert re.search(r"Attitude .* 0\.100\n.*\(against\) +\(0\.050\)", text)


def test_latex_source_is_ascii_with_whole_numbers():
    latex = Table(["χ² Δ × ≤ ≥ ± – ′", "Größe"], [["a", "-1.234***"]]).to_latex(label="tab:a")
    assert latex.isascii()
    assert "$-$1.234$^{***}$" in latex
    assert r"\label{tab:a}" in latex
    with pytest.raises(OptionError, match="label"):
        MODELS.to_latex(label="a}b")


def test_csv_has_one_header_row_and_bare_numbers():
    assert MODELS.to_csv().splitlines() == [
        ",Turnout,Multinomial: Left,Multinomial: Right",
        "Age,0.025***,-0.013*,0.004",
        ",(0.006),(0.005),(0.007)",
        "Fit,,,",
        "R²,0.213,n/a,",
        "N,1934,944,",
        "The vote,,,",
        "Base: Centre,,,",
        "* p < 0.05,,,",
    ]


@pytest.mark.parametrize("dtype", [None, object, "string", "category"])
def test_csv_guards_labels_and_leaves_numbers(dtype):
    guarded = {"=1+1", "@x", "-cmd", "007", "1e3", "+SUM(A1)"}
    expected = [["'" * (label in guarded) + label, "-1.5"] for label in LABELS]
    frame = pd.DataFrame({"=a": pd.Series(LABELS, dtype=dtype), "b": -1.5})
    before = frame.copy()
    for written in (safe_csv(frame), safe_csv(frame.set_index("=a"))):
        assert list(csv.reader(io.StringIO(written))) == [["'=a", "b"], *expected]
    assert Table(["=a", "b"], [[label, "-1.5"] for label in LABELS]).to_csv() == safe_csv(frame)
    pd.testing.assert_frame_equal(frame, before)


def test_safe_csv_keeps_digits_and_sees_through_blanks():
    frame = pd.DataFrame({"a": ["\t=1", "x;=1", "-1", None, -2], "b": -1 / 3})
    rows = list(csv.reader(io.StringIO(safe_csv(frame))))[1:]
    assert [row[0] for row in rows] == ["' =1", "x;'=1", "-1", "", "-2"]
    assert float(rows[0][1]) == -1 / 3


def test_excel_holds_numbers_as_numbers_and_labels_as_text(tmp_path):
    openpyxl = pytest.importorskip("openpyxl")
    sheet = openpyxl.load_workbook(saved(HOSTILE, tmp_path, ".xlsx")).active
    assert [(cell.value, cell.data_type) for cell in sheet["A"][1:]] == [(x, "s") for x in LABELS]
    cells = openpyxl.load_workbook(saved(ALIGNED, tmp_path, ".xlsx")).active["B"][1:]
    assert [cell.value for cell in cells] == [*NUMBERS[:3], 1934, 0.125, -120.5, "7*", 2.5e12]
    formats = [re.sub("_.", "", cell.number_format) for cell in cells[3:]]
    assert formats == ["#,##0", "0.0%", "0.00;-0.00", "@", "0.000E+00"]


def test_word_holds_an_editable_table(tmp_path):
    docx = pytest.importorskip("docx")
    document = docx.Document(saved(MODELS, tmp_path, ".docx"))
    assert [p.text for p in document.paragraphs] == ["The vote", "Base: Centre", "* p < 0.05"]
    rows = [[cell.text for cell in row.cells] for row in document.tables[0].rows]
    assert rows[0] == ["", "", "Multinomial", "Multinomial"]
    assert rows[2] == ["Age", "0.025***", "−0.013*", "0.004"]
    (table,) = docx.Document(saved(HOSTILE, tmp_path, ".docx")).tables
    assert [cell.text for cell in table.columns[0].cells][1:] == LABELS


def test_word_turns_the_page_for_a_wide_table_and_cuts_a_wider_one(tmp_path):
    docx = pytest.importorskip("docx")
    wide = Table(["model"] * 13, [["-0.123***"] * 13])
    (page,) = docx.Document(saved(wide, tmp_path, ".docx")).sections
    assert page.page_width > page.page_height
    document = docx.Document(saved(WIDE, tmp_path, ".docx"))
    assert document.sections[0].page_width.inches == 11
    headers = [[cell.text for cell in table.rows[0].cells[1:]] for table in document.tables]
    assert [name for header in headers for name in header] == list(WIDE.columns[1:])
    assert all(sum(c.width for c in table.columns) <= 9.01 * 914400 for table in document.tables)
    assert {table.cell(1, 0).text for table in document.tables} == {"Age"}


@pytest.mark.parametrize("name", ["t.pdf", "t", "", None])
def test_saving_needs_a_known_suffix(name):
    with pytest.raises(OptionError, match=r"'\.docx'"):
        MODELS.save(name)


def test_saving_to_an_impossible_place_names_it(tmp_path):
    with pytest.raises(DataError, match=r"Create the folder .*absent"):
        MODELS.save(tmp_path / "absent" / "t.md")
    (tmp_path / "folder.md").mkdir()
    with pytest.raises(DataError, match=r"Cannot write .*folder\.md"):
        MODELS.save(tmp_path / "folder.md")


def test_a_failed_save_keeps_the_old_file(tmp_path, monkeypatch):
    def disk_full(path, data):
        path.write_text("half")
        raise OSError(28, "No space left on device")

    for name in ("t.tex", "t.docx"):
        (tmp_path / name).write_text("old")
    monkeypatch.setattr(Path, "write_bytes", disk_full)
    monkeypatch.setitem(sys.modules, "docx", None)
    with pytest.raises(DataError, match="No space"):
        MODELS.save(tmp_path / "t.tex")
    with pytest.raises(MissingExtraError, match="office"):
        MODELS.save(tmp_path / "t.docx")
    assert [path.read_text() for path in tmp_path.iterdir()] == ["old", "old"]


@pytest.mark.skipif(os.name != "posix", reason="needs links and file modes")
def test_saving_keeps_links_and_permissions(tmp_path):
    real, link = tmp_path / "real.txt", tmp_path / "link.TXT"
    real.touch(mode=0o600)
    link.symlink_to(real)
    MODELS.save(str(link))
    assert real.read_text(encoding="utf-8") == f"{MODELS}\n"
    assert link.is_symlink()
    assert real.stat().st_mode & 0o777 == 0o600


@pytest.mark.skipif(os.name != "posix", reason="needs named pipes")
def test_saving_writes_to_a_named_pipe(tmp_path):
    os.mkfifo(pipe := tmp_path / "pipe.txt")
    with open(os.open(pipe, os.O_RDONLY | os.O_NONBLOCK), encoding="utf-8") as reader:
        MODELS.save(pipe)
        assert reader.read() == f"{MODELS}\n"
    assert pipe.is_fifo()


@pytest.mark.skipif(os.name != "posix", reason="needs a limit on the size of files")
@pytest.mark.parametrize("lxml", ["True", "False"])
def test_a_full_disk_gives_our_error_in_every_format(tmp_path, lxml):
    pytest.importorskip("docx")
    pytest.importorskip("openpyxl")
    code = """if True:
        import resource
        from pseudor2.errors import DataError
        from pseudor2.tables import SUFFIXES, Table
        resource.setrlimit(resource.RLIMIT_FSIZE, (200, 200))
        for suffix in SUFFIXES:
            try:
                Table(["a"], [["text " * 200]] * 20).save("t" + suffix)
            except DataError:
                print(suffix)
    """
    env = {**os.environ, "OPENPYXL_LXML": lxml, "PYTHONPATH": os.pathsep.join(sys.path)}
    line = [sys.executable, "-B", "-c", code]
    done = subprocess.run(line, cwd=tmp_path, env=env, capture_output=True, text=True)
    assert done.stdout.split() == list(SUFFIXES), done.stderr
    assert not list(tmp_path.iterdir())


def test_from_frame_formats_each_kind_of_column():
    frame = pd.DataFrame(
        {
            "term": ["007", None],
            "b": [-0.0001, np.nan],
            "n": pd.array([1996, None], dtype="Int64"),
            "ok": [True, False],
            "mixed": [1.25, "n/a"],
        },
        index=[5, 9],
    )
    table = Table.from_frame(frame, digits=2, title="T", notes=["n"])
    assert table.rows == (("007", "0.00", "1996", "True", "1.25"), ("", "", "", "False", "n/a"))
    assert (table.text_columns, table.title, table.notes) == ((0, 3), "T", ("n",))
    assert Table.from_frame(frame.iloc[:0]).columns == tuple(frame.columns)


def test_from_frame_keeps_a_labelled_index_and_column_levels():
    columns = pd.MultiIndex.from_tuples([("A", "b"), ("A", "se"), ("n", "")])
    table = Table.from_frame(pd.DataFrame([[1.0, 2.0, 3]], index=["x"], columns=columns), digits=1)
    assert (table.columns, table.rows) == (("", "b", "se", "n"), (("x", "1.0", "2.0", "3"),))
    assert table.spanners == (Spanner("A", 1, 3),)


@dataclasses.dataclass(frozen=True, repr=False)
class Estimates(Result):
    values: tuple

    def to_frame(self):
        return pd.DataFrame({"k": np.arange(len(self.values)), "value": self.values})

    def table(self, digits=2):
        return Table.from_frame(self.to_frame(), digits=digits)


def test_a_result_gets_every_format(tmp_path):
    result = Estimates((1 / 3,))
    assert repr(result) == str(result) == result.table().to_text()
    assert result._repr_html_() == result.table().to_html()
    for format in FORMATS:
        method = getattr(result, f"to_{format}")
        assert method() == result.table(2).render(format)
        assert method(0) == result.table(0).render(format) != method()
    result.save(tmp_path / "r.csv", digits=5)
    assert (tmp_path / "r.csv").read_text() == "k,value\n0,0.33333\n"


def test_json_is_strict_and_unrounded():
    text = Estimates((0.1 + 0.2, 1e-300, np.nan, np.inf)).to_json()
    records = json.loads(text, parse_constant=pytest.fail)
    assert [record["value"] for record in records] == [0.1 + 0.2, 1e-300, None, None]
    assert [repr(record["k"]) for record in records] == ["0", "1", "2", "3"]


def test_printing_imports_nothing_heavy():
    code = (
        "import sys; from pseudor2.tables import Table; t = Table(['a'], [['b']]);"
        "t.to_text(); t.to_html(); t.to_latex();"
        "print(*{'pandas', 'numpy', 'tabulate', 'docx', 'openpyxl'} & set(sys.modules))"
    )
    assert subprocess.check_output([sys.executable, "-c", code], text=True).strip() == ""
