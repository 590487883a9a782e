"""The report holds the numbers of its parts, loads nothing, and keeps users' text as text."""

import os
import shutil
import subprocess

import docx
import lxml.html
import matplotlib.pyplot as plt
import numpy as np
import pytest
from click.testing import CliRunner
from sklearn.linear_model import LogisticRegression

import pseudor2 as pr
from pseudor2.checks.registry import TESTS
from pseudor2.cli import main
from pseudor2.measures.registry import MEASURES
from pseudor2.reporting.sources import SOURCES

MARKUP = "<script>document.title='ran'</script><img src=missing.png> & $x$"


def marked_up(anes):
    anes["side"] = anes["vote"].map({0: "left", 1: MARKUP})
    anes["group"] = (anes["educ"] > 4).map({False: "a", True: f"b{MARKUP}"})
    anes.attrs["variable_labels"] = {"selfLR": MARKUP}
    return pr.report(pr.fit("side ~ selfLR + group", anes), title=MARKUP, draws=20)


def test_the_report_holds_each_result(anes):
    model = pr.fit("vote ~ selfLR + age + C(educ)", anes)
    made = pr.report(model, draws=50)
    stats, (own,) = pr.fitstat(model), made.results.values()
    assert list(own) == ["fit", "checks", "effects", "importance"]
    assert f"explain {stats.mckelvey_zavoina_adj:.0%} of" in made.summary[0]
    assert "comes from selfLR" in made.summary[0]
    assert own["effects"].to_frame().equals(pr.marginal_effects(model).to_frame())
    for words in (f"{stats.mcfadden:.3f}", f"{model.params['age']:.3f}", "Tjur (2009), The"):
        assert words in str(made)
    assert "left out." not in str(made)
    assert set(made.to_frame()["section"]) == set(own)
    assert made._repr_html_().count("<img") == 3
    assert not plt.get_fignums()


def test_several_models_are_compared_and_findings_lead(anes, tmp_path):
    fits = [pr.fit(f"party ~ {right}", anes, family="ordinal") for right in ("age", "age + selfLR")]
    made = pr.report(dict(zip("AB", fits, strict=True)), sections=["fit", "checks"], draws=20)
    assert "not parallel" in made.summary[1]
    assert f"{2 * (fits[1].loglik - fits[0].loglik):.2f}"[:-1] in str(made)
    made.save(tmp_path / "report.docx")
    document = docx.Document(tmp_path / "report.docx")
    assert (len(document.inline_shapes), len(document.tables)) == (2, 5)
    with pytest.raises(pr.OptionError, match=r"\.html, \.docx"):
        made.save(tmp_path / "report.pdf")


def test_a_part_that_cannot_be_given_says_why(anes):
    X, y = anes[["selfLR", "age"]], anes["vote"]
    made = pr.report(LogisticRegression().fit(X, y), X, y, draws=20)
    assert "This part is left out. Cannot" in str(made)
    assert "McFadden" in str(made)


def test_text_stays_text(anes, tmp_path):
    made = marked_up(anes)
    page = lxml.html.fromstring(made.to_html())
    assert not page.xpath("//script")
    assert all(link.startswith("data:") for _, _, link, _ in page.iterlinks())
    assert page.xpath("//h1")[0].text_content() == MARKUP
    made.save(tmp_path / "report.docx")
    assert docx.Document(tmp_path / "report.docx").paragraphs[0].text == MARKUP


@pytest.mark.skipif(not shutil.which("chromium"), reason="Chromium is not on the path")
def test_a_browser_loads_nothing_else_and_runs_nothing(anes, tmp_path):
    """Without the page's own policy, so that it is the escaping that is tested."""
    page = marked_up(anes).to_html().replace("Content-Security-Policy", "x")
    probe = (
        "<script>onload = () => document.body.dataset.seen = [document.title == 'ran',"
        "performance.getEntriesByType('resource').length, document.images.length,"
        "[...document.images].every(image => image.naturalWidth > 0)]</script>"
    )
    (path := tmp_path / "report.html").write_text(
        page.replace("</body>", probe + "</body>"), "utf-8"
    )
    flags = "headless disable-gpu disable-quic no-first-run disable-background-networking"
    flags += " disable-component-update disable-sync dump-dom"
    if hasattr(os, "geteuid") and os.geteuid() == 0:
        flags += " no-sandbox"
    line = ["chromium", *(f"--{flag}" for flag in flags.split()), f"--user-data-dir={tmp_path}/c"]
    shown = subprocess.run([*line, path.as_uri()], capture_output=True, text=True, timeout=120)
    assert lxml.html.fromstring(shown.stdout).body.get("data-seen") == "false,0,3,true"


def test_the_command(anes, tmp_path):
    anes.to_csv(data := tmp_path / "anes.csv", index=False)
    words = ["report", str(data), "vote ~ selfLR", "--sections", "coefficients,effects"]
    result = CliRunner().invoke(main, [*words, "--out", str(tmp_path / "report.html")])
    assert result.exit_code == 0, result.output
    assert (tmp_path / "report.html").read_text("utf-8").count("<img") == 1
    assert "must end in" in CliRunner().invoke(main, [*words, "--out", "report.csv"]).output


def test_every_citation_has_its_source():
    for entry in (*MEASURES.values(), *TESTS.values()):
        assert sum(key in entry.reference for key in SOURCES) == entry.reference.count("("), (
            entry.name
        )


def test_the_opening_sentences_suit_the_model():
    rng = np.random.default_rng(0)
    x, g = rng.normal(size=400), np.arange(400) % 20
    rows = {"x": x, "g": g, "y": x + rng.logistic(size=400) > 0, "v": x + g + rng.normal(size=400)}

    def opening(*given):
        return pr.report(*given, sections=["fit"], draws=20).summary[0]

    counts = pr.fit("k ~ x", rows | {"k": rng.poisson(2, 400)}, family="poisson", absorb="g")
    assert "Its McFadden R² within" in opening(counts)
    assert "20 sets" in opening(pr.fit("y ~ x", rows, family="conditional", groups="g"))
    mixed = pr.fit_multilevel("v ~ x + (1 | g)", rows, family="linear", method="ml")
    assert "of the outcome's variance" in opening(mixed)
    fresh = {name: values[::2] for name, values in rows.items()}
    assert "200 new observations. Its McFadden" in opening(pr.fit("y ~ x", rows), fresh)


def test_langer_is_cited_only_for_several_equations(anes):
    for outcome, family in ("vote", "binary"), ("party", "multinomial"):
        model = pr.fit(f"{outcome} ~ selfLR", anes, family=family)
        text = pr.report(model, sections=["fit"], measures=["mckelvey_zavoina"]).to_text()
        assert ("Langer (2016)" in text) == (family == "multinomial")
