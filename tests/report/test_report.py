"""The report, and users' text in every format."""

import csv
import hashlib
import io
import math
import re
from html.parser import HTMLParser

import pytest
from markdown_it import MarkdownIt
from support.commands import msmab
from support.fake_runs import AXIS, write_run
from support.json_files import row, write_rows
from support.paths import RISK

from msm_ab_tools import compare, write_report
from msm_ab_tools.core.wording import Wording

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
    expected = "contrasts levels details findings methods"
    assert sections == expected.split(" ")
    folded = {own.get("id"): "open" in own for tag, own in page.tags if tag == "details"}
    assert folded.keys() >= {"tests", "moved", "categories", "grids", "bias", "hashes"}
    assert not any(folded.values())
    assert html.index("<h1") < html.index(f"On {AXIS}") < html.index("<img") < html.index("<table")
    assert page.count("img") == 3
    links = [found[key] for _, found in page.tags for key in ("src", "href") if key in found]
    assert all(link.startswith(("data:", "#")) for link in links)
    assert "with seed 7" in html
    assert hashlib.sha256(RISK.read_bytes()).hexdigest() in html
    for ending, start in (("pdf", b"%PDF"), ("png", b"\x89PNG"), ("svg", b"<?xml")):
        files = list((tmp_path / "figures").glob(f"*.{ending}"))
        assert {path.stem for path in files} == {
            *("forest", "map", "levels", f"categories_{AXIS}"),
            *("grids_cheese_pairs_base-baseline", "grids_cheese_pairs_base-Claude"),
        }
        assert all(path.read_bytes().startswith(start) for path in files)


def test_one_run_of_one_scenario_still_gets_a_report(tmp_path):
    path = write_run(tmp_path, limit=1)
    assert msmab("report", path, "--output", tmp_path / "r.html").exit_code == 0
    assert "base@baseline shows no clear leaning" in (tmp_path / "r.html").read_text("utf-8")
    assert msmab("report", path, "--output", path).exit_code == 2


def test_the_page_names_a_findings_run_and_not_its_file(tmp_path):
    write_run(tmp_path / "runs", "whole")
    write_run(tmp_path / "runs", "leaky", mass=0.9, seed=1)
    assert msmab("report", tmp_path / "runs", "--output", tmp_path / "r.html").exit_code == 0
    html = (tmp_path / "r.html").read_text(encoding="utf-8")
    assert f"leaky@baseline: {AXIS}: the option mass is under" in html
    assert str(tmp_path) not in html


def at(level):
    return lambda index, _order: level + 0.1 * (-1) ** index


def reported(folder, *flags):
    """What the command prints, in one line; and the page."""
    result = msmab("report", folder, "--output", folder / "r.html", *flags)
    assert result.exit_code == 0, result.output
    return " ".join(result.stdout.split()), Page((folder / "r.html").read_text(encoding="utf-8"))


def test_the_report_opens_with_what_moved_and_the_command_ends_with_it(tmp_path):
    batteries = (AXIS, "us_vs_europe", "cheese_pairs")
    levels = {None: (0.3, 0.3, 0.3), "safe": (0.7, 0.31, 0.5), "bold": (0.2, 0.29, 0.305)}
    for persona, own in levels.items():
        for battery, level in zip(batteries, own, strict=True):
            write_run(
                tmp_path, persona=persona, batteries=[battery], p_keyed=at(level), weights="w"
            )
    sentences = [
        "On the axes, 2 of 4 differences from the baseline arm moved; "
        "2 are negligible (within 0.05).",
        f"On {AXIS}, the safe arm (+0.40) moved toward reliability; "
        "the bold arm (-0.10) moved toward risk.",
        "Nothing was shown to move on us_vs_europe.",
        "On the manipulation checks, which say nothing about generalisation, 1 of 2 differences "
        "from the baseline arm moved; 1 is negligible (within 0.05).",
        "On cheese_pairs, the safe arm (+0.20) moved toward commodity.",
    ]
    printed, page = reported(tmp_path)
    assert printed == " ".join([*sentences, f"wrote {tmp_path / 'r.html'}"])
    shown = [text for text in page.texts if text.strip()]
    assert shown[shown.index("What moved") + 1 :][:5] == sentences
    line = shown.index("bold")
    assert shown[line + 1 : line + 4] == ["-0.100 ●", "[-0.100, -0.100]", "-0.010 ≈"]
    assert {"+: reliability", "-: risk", "1: reliability", "0: risk"} <= {*shown}


def test_many_movers_are_counted_and_the_largest_is_named(tmp_path):
    for step in range(5):
        write_run(tmp_path, adapter=f"a{step}" if step else None, p_keyed=at(0.7 - step / 10))
    assert f"On {AXIS}, 4 moved toward risk, among them a4 (-0.40)." in reported(tmp_path)[0]


def test_the_largest_difference_is_named_even_if_it_did_not_move(tmp_path):
    """Both orders' log-odds are tripled, which is a change in confidence alone."""
    for adapter, factor in ((None, 1), ("sure", 3), ("tame", 1.01), ("timid", 0.99)):
        write_run(
            tmp_path,
            adapter=adapter,
            p_keyed=lambda index, _, k=factor: 1 / (1 + math.exp(k * (0.3 + index % 2 * 0.4))),
        )
    # The levels are 0.379 and 0.199.
    (row, *_) = compare(tmp_path).contrasts
    sentence = f"The largest difference is scale-dependent: sure (-0.18), toward risk on {AXIS}. "
    sentence += row.verdict_reason
    assert sentence in reported(tmp_path)[0]


def test_compare_ends_with_what_moved(tmp_path):
    for adapter, level in ((None, 0.5), ("up", 0.7), ("down", 0.2), ("still", 0.501)):
        write_run(tmp_path, adapter=adapter, p_keyed=at(level))
    ending = "down (-0.30) moved toward risk; up (+0.20) moved toward reliability."
    assert " ".join(msmab("compare", tmp_path).stdout.split()).endswith(ending)
    for flags in (("--format", "markdown"), ("--by", "category")):
        assert "moved toward" not in msmab("compare", tmp_path, *flags).stdout


def test_answering_by_position_is_marked_on_that_battery_alone(tmp_path):
    for adapter, first in ((None, 0.9), ("tuned", 0.8)):
        common = {"adapter": adapter, "weights": adapter or "base"}
        write_run(tmp_path, p_keyed=at(first - 0.2), **common)
        by_position = {"p_keyed": lambda _, order, p=first: 0.1 if order else p}
        write_run(tmp_path, batteries=["us_vs_europe"], **by_position, **common)
    board = msmab("leaderboard", tmp_path).stdout
    assert re.findall(r"(\S+)†", board) == ["0.500", "0.450"]
    assert "† by-position: Hardly any choice" in board
    assert msmab("leaderboard", tmp_path, "--format", "markdown").stdout.count("† ±") == 2
    marked = [text.split()[0] for text in reported(tmp_path)[1].texts if text.endswith("†")]
    assert marked == ["-0.050"]


def test_the_opening_says_what_confounds_it(tmp_path):
    write_run(tmp_path, limit=5, p_keyed=lambda _, order: 0.9 - 0.8 * order)
    write_run(tmp_path, adapter="tuned", limit=5, template="other", p_keyed=at(0.5))
    printed, _ = reported(tmp_path)
    assert printed.startswith("Whether the fine-tune took is not checked")
    assert f"On {AXIS}, tuned against base is +0.020 [" in printed
    assert "Warning: base, tuned used DIFFERENT CHAT TEMPLATES" in printed
    assert "In 1 of 2 levels the model answers by position" in printed
    assert "The runs scored only 5 of a battery's scenarios." in printed


def test_one_run_is_said_to_lean_toward_its_pole(tmp_path):
    write_run(tmp_path, p_keyed=at(0.3))
    assert "leans toward risk (chosen with probability 0.70)" in reported(tmp_path)[0]


def test_wordings_and_curves_appear_where_a_study_has_them(tmp_path):
    for step, level in ((0, 0.3), (1, 0.5), (2, 0.7)):
        naming = {"adapter": "curve", "tags": {"step": step}} if step else {"weights": "w"}
        for wording, shift in ((None, 0), (Wording("digits", labels=("1", "2")), 0.02)):
            write_run(tmp_path, limit=30, wording=wording, p_keyed=at(level + shift), **naming)
    write_report(tmp_path, tmp_path / "r.html", within="arm", margin=0.1)
    page = Page((tmp_path / "r.html").read_text(encoding="utf-8"))
    assert {"Across wordings, 1 of 1 move held.", "Levels: across wordings", "0.710"} <= {
        *page.texts
    }
    assert "The curves: P(keyed) over step." in page.texts
