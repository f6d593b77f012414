"""The docs and the list of codes stay true to the product."""

import inspect
import re
import shlex
from dataclasses import fields

import pytest
import typer
import yaml
from support.generated_docs import COMMANDS, TABLES, regenerated
from support.paths import ROOT

import msm_ab_tools
from msm_ab_tools.analysis.levels.rows import OptionRow, ScenarioRow
from msm_ab_tools.core.codes import CAUTIONS, CODES
from msm_ab_tools.schemas import find_schema_violation, load_schema

PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").rglob("*.md"))]
PYTHON_PAGE = ROOT / "docs/guide/6-python.md"
FENCED = re.compile(r"^```(\w*)\n(.*?)^```$", re.MULTILINE | re.DOTALL)
COMMAND = re.compile(r"(?:^msmab[ -]|-m msm_ab_tools )(\w.*)", re.MULTILINE)

each_page = pytest.mark.parametrize("page", PAGES, ids=lambda path: path.name)


def text_of(paths):
    return "\n".join(path.read_text(encoding="utf-8") for path in paths)


def prose_of(page):
    return FENCED.sub("", text_of([page]))


def blocks_of(pages, language):
    return [block for kind, block in FENCED.findall(text_of(pages)) if kind == language]


def links_of(page):
    """Each local link and picture, as the file that it leads to and its anchor."""
    links = re.findall(r'(?:\]\(|src=")(?!https?:)([^)"#]*)#?([^)"]*)', prose_of(page))
    return [((page.parent / path).resolve() if path else page, anchor) for path, anchor in links]


def commands_in(script):
    """The words after `msmab`, for each command. `msmab-validate` is `msmab validate`."""
    lines = COMMAND.findall(script.replace("\\\n", " "))
    return [shlex.split(line, comments=True) for line in lines]


def anchors_of(page):
    headings = re.findall(r"^#+ (.*)", prose_of(page), re.MULTILINE)
    return [re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings]


@pytest.mark.parametrize("path", TABLES, ids=lambda path: path.name)
def test_generated_tables_are_current(path):
    current = regenerated(path)
    assert "|---|" in current
    assert path.read_text(encoding="utf-8") == current, "run `make docs`"


def test_every_findings_code_has_an_example_in_the_tests():
    tests = text_of((ROOT / "tests").rglob("test_*.py"))
    codes = CODES.keys() - CAUTIONS
    assert [code for code in codes if not re.search(rf'["\[]{code}\\?[":\]]', tests)] == []


@each_page
def test_links_lead_somewhere(page):
    for target, anchor in links_of(page):
        assert target.exists()
        assert not anchor or anchor in anchors_of(target)


def test_the_readme_links_to_every_page():
    assert set(PAGES[1:]) - {target for target, _ in links_of(PAGES[0])} == set()


def test_the_pages_that_the_code_points_to_exist():
    folders = ("msm_ab_tools", "examples", "benchmarks", "lm_eval_tasks")
    kinds = (".py", ".json", ".yaml", ".sh", ".jinja")
    files = (path for name in folders for path in (ROOT / name).rglob("*") if path.suffix in kinds)
    pointers = re.findall(r"\bdocs/[\w/-]+\.md", text_of(files))
    assert [pointer for pointer in pointers if not (ROOT / pointer).exists()] == []


def test_documented_commands_parse():
    commands = commands_in("\n".join(blocks_of(PAGES, "sh")))
    assert {name for name, *_ in commands} == set(COMMANDS)
    for name, *arguments in commands:
        COMMANDS[name].make_context(name, arguments)


@each_page
def test_commands_within_sentences_parse_as_far_as_they_go(page):
    for span in re.findall(r"`([^`]+)`", prose_of(page)):
        for name, *arguments in commands_in(" ".join(span.split())):
            try:
                COMMANDS[name].make_context(name, [one for one in arguments if one != "--help"])
            except typer.BadParameter as error:
                assert type(error).__name__ == "MissingParameter", span


def test_documented_study_files_fit_the_schema():
    keys = load_schema("study")["properties"].keys()
    studies = [one for one in map(yaml.safe_load, blocks_of(PAGES, "yaml")) if one.keys() & keys]
    assert studies
    assert [find_schema_violation("study", study) for study in studies] == [None] * len(studies)


def test_the_public_api_imports_and_is_documented():
    page = text_of([PYTHON_PAGE])
    for name in msm_ab_tools.__all__:
        assert getattr(msm_ab_tools, name).__name__ == name
        assert re.search(rf"`{name}`|import {name}\b", page), name


def test_the_citation_has_the_packages_version():
    citation = yaml.safe_load(text_of([ROOT / "CITATION.cff"]))
    assert citation["version"] == msm_ab_tools.__version__


@pytest.mark.parametrize("name", msm_ab_tools.__all__)
def test_every_export_documents_its_arguments_or_fields(name):
    export = getattr(msm_ab_tools, name)
    kinds = export.__mro__ if inspect.isclass(export) else [export]
    text = " ".join(kind.__doc__ or "" for kind in kinds)
    # A dataclass without a docstring gets its signature as one.
    assert export.__doc__ and not export.__doc__.startswith(f"{name}(")
    parameters = inspect.signature(export).parameters
    assert [p for p in parameters if not re.search(rf"\b{p}\b[^\n:]*:", text)] == []


@pytest.mark.parametrize("row", [OptionRow, ScenarioRow])
def test_the_rows_that_are_not_exported_name_their_fields_too(row):
    words = set(re.findall(r"\w+", " ".join(kind.__doc__ or "" for kind in row.__mro__)))
    assert {field.name for field in fields(row)} <= words
