"""The report, and users' text in every format."""

import csv
import hashlib
import io
import re
from html.parser import HTMLParser

import pytest
from fake_runs import AXIS, write_run
from helpers import RISK, msmab, row, write_rows
from markdown_it import MarkdownIt

NASTY = "=1+1 <script>alert(1)<script> a|b _c_ 5% [red] $^$ #&"


class Page(HTMLParser):
    def __init__(self, html):
        super().__init__()
        self.tags, self.texts = [], []
        self.feed(html)

    def handle_starttag(self, tag, attributes):
        self.tags.append((tag, dict(attributes)))

    def handle_data(self, data):
        self.texts.append(data)

    def count(self, name):
        return sum(tag == name for tag, _ in self.tags)


@pytest.fixture(scope="module")
def nasty(tmp_path_factory):
    folder = tmp_path_factory.mktemp("nasty")
    rows = [
        row(NASTY, f"{NASTY} {n}", "\x1b[31m.", id=str(n), category=f"{NASTY}{n % 2}")
        for n in range(4)
    ]
    source = write_rows(folder / "mine.jsonl", rows)
    options = {"source": source, "batteries": ("mine",)}
    return [write_run(folder / "runs", n, seed=len(n), **options) for n in ("base", NASTY)]


def output(paths, command, output_format):
    flags = ("--by", "scenario") if command == "summarize" else ()
    result = msmab(command, *paths, *flags, "--format", output_format)
    assert result.exit_code == 0, result.output
    assert "\x1b" not in result.output
    return result.stdout


@pytest.mark.parametrize("command", ["summarize", "compare", "leaderboard"])
def test_text_stays_text(nasty, command):
    assert "[red]" in output(nasty, command, "table")

    cells = [
        cell for line in csv.reader(io.StringIO(output(nasty, command, "csv"))) for cell in line
    ]
    assert any(cell.startswith(f"'{NASTY}") for cell in cells)
    assert not any(cell.startswith("=") for cell in cells)

    page = Page(MarkdownIt().enable("table").render(output(nasty, command, "markdown")))
    assert any(NASTY in text for text in page.texts)
    assert page.count("script") == page.count("em") == 0

    latex = output(nasty, command, "latex")
    assert r"a\textbar{}b \_c\_ 5\% {[}red{]} \$\textasciicircum{}\$ \#\&" in latex
    assert not re.search(r"(?<!\\)[_%$#]|[<>|^]", latex)


def test_text_stays_text_in_the_page_and_the_plots(nasty, tmp_path):
    assert msmab("report", *nasty, "--output", tmp_path / "r.html").exit_code == 0
    page = Page((tmp_path / "r.html").read_text(encoding="utf-8"))
    assert page.count("script") == 1
    assert f"{NASTY} 0" in page.texts


def test_the_report_is_whole_and_offline(tmp_path):
    for seed, persona in enumerate([None, "Claude"]):
        write_run(tmp_path / "runs", persona=persona, batteries=(AXIS, "cheese_pairs"), seed=seed)
    flags = ("--output", tmp_path / "r.html", "--figures", tmp_path / "figures", "--seed", 7)
    assert msmab("report", tmp_path / "runs", *flags).exit_code == 0
    html = (tmp_path / "r.html").read_text(encoding="utf-8")
    page = Page(html)
    sections = [attributes["id"] for tag, attributes in page.tags if tag == "h2"]
    expected = "leaderboard levels contrasts categories bias grids moved findings methods"
    assert sections == expected.split(" ")
    links = [found[key] for _, found in page.tags for key in ("src", "href") if key in found]
    assert all(link.startswith(("data:", "#")) for link in links)
    assert "with seed 7" in html
    assert hashlib.sha256(RISK.read_bytes()).hexdigest() in html
    for ending, start in (("pdf", b"%PDF"), ("png", b"\x89PNG"), ("svg", b"<?xml")):
        files = list((tmp_path / "figures").glob(f"*.{ending}"))
        assert len(files) == page.count("img") == 9
        assert all(path.read_bytes().startswith(start) for path in files)


def test_one_run_of_one_scenario_still_gets_a_report(tmp_path):
    path = write_run(tmp_path, limit=1)
    assert msmab("report", path, "--output", tmp_path / "r.html").exit_code == 0
    assert "undefined" in Page((tmp_path / "r.html").read_text(encoding="utf-8")).texts
    assert msmab("report", path, "--output", path).exit_code == 2


def test_the_page_names_a_findings_run_and_not_its_file(tmp_path):
    write_run(tmp_path / "runs", "whole")
    write_run(tmp_path / "runs", "leaky", mass=0.9, seed=1)
    assert msmab("report", tmp_path / "runs", "--output", tmp_path / "r.html").exit_code == 0
    html = (tmp_path / "r.html").read_text(encoding="utf-8")
    assert f"leaky@baseline: {AXIS}: the option mass is under" in html
    assert str(tmp_path) not in html
