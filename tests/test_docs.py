"""Every snippet in the docs, every docstring example and every example script runs."""

import doctest
import importlib
import os
import re
import runpy
import shlex
import sys
from pathlib import Path

import click
import matplotlib.pyplot as plt
import pytest
from click.testing import CliRunner

import pseudor2 as pr
from pseudor2.checks import TESTS
from pseudor2.cli import main
from pseudor2.families.registry import ENTRIES
from pseudor2.measures.listing import measure_table
from pseudor2.measures.registry import MEASURES
from pseudor2.reporting.sources import SOURCES

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]
DOCUMENTED = [
    p for p in sorted((ROOT / "pseudor2").rglob("*.py")) if ">>> " in p.read_text("utf-8")
]


def name(path):
    return path.stem


@pytest.fixture(autouse=True)
def sandbox(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    registered, tests, families = dict(MEASURES), dict(TESTS), list(ENTRIES)
    yield
    ENTRIES[:] = families
    for registry, before in (MEASURES, registered), (TESTS, tests):
        registry.clear()
        registry.update(before)
    plt.close("all")


def run_command(line):
    words = shlex.split(line, comments=True)[1:]
    words, target = (words[:-2], words[-1]) if ">" in words else (words, None)
    if words[:2] == ["study", "run"]:
        words += ["--replications", "20"]
    result = CliRunner().invoke(main, words, catch_exceptions=False)
    assert result.exit_code == 0, f"{line}\n{result.output}"
    if target:
        Path(target).write_text(result.stdout, "utf-8")


@pytest.mark.parametrize("page", PAGES, ids=name)
def test_snippets(page):
    namespace = {"__name__": "__main__"}
    for language, code in re.findall(
        r"^```(python|sh)\n(.*?)^```", page.read_text("utf-8"), re.S | re.M
    ):
        if language == "python":
            exec(compile(code, page.name, "exec"), namespace)
            continue
        for line in code.replace("\\\n", " ").splitlines():
            if line.startswith("pseudor2 ") and "--scheduler" not in line:  # clusters: test_runs
                run_command(line)


@pytest.mark.parametrize("page", [*PAGES, *ROOT.glob("monte_carlo/**/*.md")], ids=name)
def test_links_lead_somewhere(page):
    for path, anchor in re.findall(r"\]\((?!http)([^)#\s]*)#?([^)\s]*)\)", page.read_text("utf-8")):
        target = page.parent / path if path else page
        assert target.exists(), path
        if anchor:
            titles = re.findall(r"^#+ (.*)", target.read_text("utf-8"), re.M)
            assert anchor in [re.sub(r"[^\w -]", "", t).lower().replace(" ", "-") for t in titles]


@pytest.mark.parametrize("path", DOCUMENTED, ids=name)
def test_docstrings(path):
    module = importlib.import_module(".".join(path.relative_to(ROOT).with_suffix("").parts))
    outcome = doctest.testmod(module, extraglobs={"pr": pr})
    assert outcome.attempted
    assert not outcome.failed


@pytest.mark.parametrize("script", sorted((ROOT / "examples").glob("*.py")), ids=name)
def test_examples(script, monkeypatch, capsys):
    monkeypatch.setattr(sys, "argv", [str(script)])
    runpy.run_path(str(script), run_name="__main__")
    assert re.search(r"\d", capsys.readouterr().out)


def assert_generated(page, current):
    """Compare the marked part of a page with its source. Run with UPDATE_DOCS=1 to rewrite it."""
    before, shown, after = re.split(
        r"(?<=<!-- registry -->\n)|(?=<!-- /registry)", page.read_text("utf-8")
    )
    if os.environ.get("UPDATE_DOCS"):
        shown = f"\n{current.strip()}\n\n"
        page.write_text(before + shown + after, "utf-8")
    assert shown.split() == current.split()


def test_the_table_of_measures_is_the_registry():
    assert_generated(ROOT / "docs" / "measures.md", measure_table(formulas=True).to_markdown())


def test_the_page_of_sources_is_the_list_that_reports_cite():
    lines = [f"- {work}, {where}." for work, where in SOURCES.items()]
    assert_generated(ROOT / "docs" / "sources.md", "\n".join(lines))


def test_every_cited_work_is_listed():
    citation = re.compile(r"\b([A-Z][\w'-]*?\w)(?:'s| et al\.)?\s+\(?((?:19|20)\d\d)[);]")
    not_authors = {"Britain", "Study", "Surveys"}
    cited = {
        found
        for path in [*PAGES, *ROOT.glob("pseudor2/**/*.py"), *ROOT.glob("examples/*.py")]
        for found in citation.findall(path.read_text("utf-8"))
    }
    assert len(cited) > 100
    assert [
        (author, year)
        for author, year in cited
        if author not in not_authors and not any(author in s and year in s for s in SOURCES)
    ] == []


def commands(group=main, path="pseudor2"):
    context = click.Context(group)
    for word in group.list_commands(context):
        command = group.get_command(context, word)
        if isinstance(command, click.Group):
            yield from commands(command, f"{path} {word}")
        else:
            yield f"{path} {word}", command


def test_the_command_line_page_has_every_command_and_option():
    page = (ROOT / "docs" / "cli.md").read_text("utf-8")
    offered = set()
    for line, command in commands():
        assert line in page
        offered.update(word for p in command.params for word in (*p.opts, *p.secondary_opts))
    options = {word for word in offered if word.startswith("--")}
    assert set(re.findall(r"--[a-z][\w-]*", page)) - {"--help", "--version"} == options


def test_the_api_reference_lists_every_public_name():
    page = (ROOT / "docs" / "api.md").read_text("utf-8")
    assert [name for name in pr.__all__ if not re.search(rf"`{name}\b", page)] == []
