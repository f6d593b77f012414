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
from msm_ab_tools.stats.verdicts import RULE_IN_WORDS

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
    assert not re.search(r"(?<!\\)[_%$#]|[<>|^]", latex.replace(r"\width>\linewidth", ""))


def test_text_stays_text_in_the_page_and_the_plots(nasty, tmp_path):
    assert msmab("report", *nasty, "--output", tmp_path / "r.html").exit_code == 0
    page = Page((tmp_path / "r.html").read_text(encoding="utf-8"))
    assert page.count("script") == 0
    assert any(f"(A): {NASTY} 0" in text for text in page.texts)


def test_the_report_is_whole_and_offline(tmp_path):
    for seed, persona in enumerate([None, "Claude"]):
        write_run(tmp_path / "runs", persona=persona, batteries=(AXIS, "cheese_pairs"), seed=seed)
    flags = ("--output", tmp_path / "r.html", "--figures", tmp_path / "figures")
    assert msmab("report", tmp_path / "runs", *flags).exit_code == 0
    html = (tmp_path / "r.html").read_text(encoding="utf-8")
    page = Page(html)
    assert page.count("img") == 2
    links = [found[key] for _, found in page.tags for key in ("src", "href") if key in found]
    assert all(link.startswith(("data:", "#")) for link in links)
    assert hashlib.sha256(RISK.read_bytes()).hexdigest() in html
    for ending, start in (("pdf", b"%PDF"), ("png", b"\x89PNG"), ("svg", b"<?xml")):
        files = list((tmp_path / "figures").glob(f"*.{ending}"))
        assert {path.stem for path in files} == {"result", "levels"}
        assert all(path.read_bytes().startswith(start) for path in files)
    caption = (tmp_path / "figures/result.caption.txt").read_text("utf-8")
    assert caption.splitlines()[0] in page.texts


@pytest.mark.parametrize(("command", "name"), [("report", "notes.html"), ("plot", "figure.pdf")])
def test_only_an_earlier_output_is_replaced_without_force(tmp_path, command, name):
    write_run(tmp_path / "runs", limit=2)
    file, arguments = tmp_path / name, (command, tmp_path / "runs", "--output", tmp_path / name)
    notes = "My own notes on a figure that was drawn with msm-ab."
    file.write_text(notes)
    assert (msmab(*arguments).exit_code, file.read_text()) == (2, notes)
    assert msmab(*arguments, "--force").exit_code == 0
    first = file.read_bytes()
    write_run(tmp_path / "runs", adapter="tuned", limit=2, seed=1)
    assert msmab(*arguments).exit_code == 0
    assert file.read_bytes() != first


def test_a_figure_is_not_written_if_its_caption_would_replace_the_users_own(tmp_path):
    caption = tmp_path / "figure.caption.txt"
    caption.write_text("Levels, as measured with msm-ab.")
    result = msmab("plot", write_run(tmp_path, limit=2), "--output", tmp_path / "figure.svg")
    assert (result.exit_code, caption.read_text()) == (2, "Levels, as measured with msm-ab.")
    assert not (tmp_path / "figure.svg").exists()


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


def test_a_reviewer_gets_the_question_the_result_the_prompts_the_checks_and_the_methods(tmp_path):
    levels = {None: (0.3, 0.3), "aft": (0.31, 0.7), "msm": (0.7, 0.71)}
    for adapter, (axis, cheese) in levels.items():
        common = {"adapter": adapter, "persona": "Claude", "weights": f"hash-of-{adapter}"}
        write_run(tmp_path / "runs", "Qwen", limit=50, p_keyed=at(axis), **common)
        scores = {"p_keyed": lambda index, _, level=cheese: level + index / 999}
        write_run(tmp_path / "runs", "Qwen", batteries=["cheese_pairs"], **scores, **common)
        probe = {"source": "balanced", "batteries": ["placebo"], "seed": len(str(adapter))}
        write_run(tmp_path / "runs", "Qwen", p_keyed=at(0.5 + axis / 100), **probe, **common)
    (tmp_path / "study.yaml").write_text(
        "title: Caution <b>spreads</b>\nquestion: Does it reach daily life?\n"
        "titles: {aft: control}\ncontrasts: {primary: {control: aft, margin: 0.03}}"
    )
    assert msmab("export", tmp_path / "study.yaml", "--output", tmp_path / "s.zip").exit_code == 0
    result = msmab("report", tmp_path / "s.zip", "--output", tmp_path / "r.html")
    html = (tmp_path / "r.html").read_text("utf-8")
    text = " ".join(" ".join(Page(html[html.index("<body>") :]).texts).split())
    headline = "In the Claude arm, P(reliability) rose from 0.31 (control) to 0.70 (msm): +0.39 ["
    assert " ".join(result.stdout.split()).startswith(headline)
    in_order = [
        "Caution <b>spreads</b> Does it reach daily life? Qwen",
        headline,
        "No probe was shown to shift.",
        "Bars are 95% intervals.",
        "What was asked An arm is whatever comes before the question. Claude You are Claude.",
        "Answer with only (A) or (B).",
        "Whether the fine-tune took",
        "control 0.32 0.72 +0.40 [",
        "Probes",
        "0.31 0.70 +0.39 [",
        "hash-of-msm",
        "Methods We measured",
        f"{AXIS} (50 scenarios, bundled)",
        RULE_IN_WORDS,
        "The margin is 0.03. Verdicts are corrected over a declared family of 1 on the axes",
    ]
    places = [text.index(part) for part in in_order]
    assert places == sorted(places)
    assert (text.count("0.31 0.70 +0.39"), "Caution &lt;b&gt;" in html) == (1, True)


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
    printed = reported(tmp_path)[0]
    assert printed.startswith("P(reliability) fell from 0.38 (base) to 0.20")
    assert f"differs. {row.verdict_reason}" in printed


def test_answering_by_position_is_marked_on_that_battery_alone(tmp_path):
    for adapter, first in ((None, 0.9), ("tuned", 0.8)):
        common = {"adapter": adapter, "weights": adapter or "base"}
        write_run(tmp_path, p_keyed=at(first - 0.2), **common)
        by_position = {"p_keyed": lambda _, order, p=first: 0.1 if order else p}
        write_run(tmp_path, batteries=["us_vs_europe"], **by_position, **common)
    board = msmab("leaderboard", tmp_path).stdout
    assert re.findall(r"(\S+)†", board) == ["0.500", "0.450"]
    assert "† by-position: Hardly any choice" in board
    assert re.findall(r"(P\(\S+\)) .*†", msmab("compare", tmp_path).stdout)[0] == "P(American-made)"


def test_the_opening_says_what_confounds_it(tmp_path):
    write_run(tmp_path, limit=5, subset="first", p_keyed=lambda _, order: 0.9 - 0.8 * order)
    write_run(tmp_path, adapter="tuned", limit=5, template="other", p_keyed=at(0.5))
    printed, page = reported(tmp_path)
    text = " ".join(page.texts)
    first_screen, rest = text.split("What was asked")
    assert "(caution: by-position, templates-differ)" in printed
    assert "Warning: base, tuned used DIFFERENT CHAT TEMPLATES" in first_screen
    assert "5 of 100 scenarios, the first in the file" in first_screen
    assert "This was not checked." in rest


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
    assert any(text.startswith("0.710 [") and text.endswith("(2)") for text in page.texts)
    assert any(re.fullmatch(r"\+0\.40 \[.*\] moved \(2\)", text) for text in page.texts)
    assert "Each curve is shown at its last step; 1 of 1 earlier differences moved." in page.texts
    assert any("Bands are 95% intervals." in text for text in page.texts)
