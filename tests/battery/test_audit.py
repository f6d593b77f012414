"""`msmab-validate --audit`."""

import csv
import io
import itertools
import random
from collections import Counter
from dataclasses import replace
from fractions import Fraction

import numpy as np
import pytest
from scipy import stats
from support.commands import msmab, msmab_json
from support.fake_runs import AXIS, write_run
from support.findings import codes, reported
from support.json_files import row, write_rows
from support.paths import BATTERIES, CHEESE, RISK, ROOT

from msm_ab_tools import validate
from msm_ab_tools.battery.select import select_batteries
from msm_ab_tools.validation.audit.word_rule import (
    cross_test_bag_of_words_classifier,
    cross_validate_function_words,
)
from msm_ab_tools.validation.audit.wording import AuditedBattery, find_leakage, find_surface_cues

AXES = select_batteries()[:4]
FILLER = [f"w{number}" for number in range(150)]


def write_battery(folder, name, keyed="", other=""):
    """Forty scenarios of random words. Three in four get the planted words."""
    draw = random.Random(name)
    rows = []
    for index in range(40):
        stem, first, second = (" ".join(draw.sample(FILLER, 6)) for _ in range(3))
        if index % 4:
            first, second = f"{first} {keyed}".strip(), f"{second} {other}".strip()
        rows.append(row(stem, first, second, id=str(index)))
    return write_rows(folder / f"{name}_ab.jsonl", rows)


def flagged(figures):
    return [figure for figure in figures if figure["flagged"]]


@pytest.mark.parametrize(
    ("planted", "cue", "counts"),
    [
        ({"keyed": "isn't"}, "negation", (30, 0)),
        ({"other": "Superbly"}, "praise", (0, 30)),
        ({"keyed": "with", "other": "from"}, "function-words", (None, None)),
    ],
)
def test_a_planted_cue_is_found_and_no_other(planted, cue, counts, tmp_path):
    output = msmab_json("validate", write_battery(tmp_path, "a", **planted), "--audit")
    (found,) = flagged(output["cues"])
    assert (found["cue"], found["keyed"], found["other"]) == (cue, *counts)
    assert found["accuracy"] == (0.125 if cue == "praise" else 0.875)
    assert reported(output["findings"], "audit-cue: ^in ")


def test_length_in_tokens_is_counted_by_the_given_tokenizer(llama, tmp_path):
    path = write_battery(tmp_path, "a", other="and some more words at the end")
    output = msmab_json("validate", path, "--audit", "--tokenizer", llama[0])
    (found,) = [cue for cue in flagged(output["cues"]) if cue["cue"] == "tokens"]
    gaps = [
        len(llama[2].encode(f" {item.question.first}"))
        - len(llama[2].encode(f" {item.question.second}"))
        for item in select_batteries(path)[0].scenarios
    ]
    keyed, other = sum(gap > 0 for gap in gaps), sum(gap < 0 for gap in gaps)
    assert (found["keyed"], found["other"]) == (keyed, other)
    assert found["p_value"] == pytest.approx(stats.binomtest(keyed, keyed + other).pvalue)


def test_planted_leakage_is_found_between_its_two_batteries_only(tmp_path):
    write_battery(tmp_path, "a", keyed="adequate", other="rare")
    write_battery(tmp_path, "b", keyed="adequate", other="rare")
    write_battery(tmp_path, "c", keyed="blue", other="red")
    output = msmab_json("validate", tmp_path, "--audit")
    assert len(output["leakage"]) == 6
    leaks = {(leak["trained_on"], leak["battery"]) for leak in flagged(output["leakage"])}
    assert leaks == {("a", "b"), ("b", "a")}
    assert reported(output["findings"], "audit-cue: pick the keyed option")


def shuffled(battery, draw):
    scenarios = [
        item._replace(question=item.question.swapped()) if draw.random() < 0.5 else item
        for item in battery.scenarios
    ]
    return AuditedBattery(battery.info.name, battery.info, scenarios)


def test_it_is_silent_on_shuffled_keys():
    """On the two bundled axes that leak into each other and are full of cues, until shuffled."""
    trials, silent = 100, 0
    for seed in range(trials):
        draw = random.Random(seed)
        items = [shuffled(battery, draw) for battery in AXES[:2]]
        figures = [*find_leakage(items, shuffles=500), *find_surface_cues(items, {}, shuffles=500)]
        silent += not any(figure.flagged for figure in figures)
    assert silent / trials >= 0.94


def plain_margins(trained, tested, leave_out=False):
    """The rule as a loop, in exact fractions."""
    total = Counter(word for pair in trained for option in pair for word in option)
    for index, (first, second) in enumerate(tested):
        seen = [pair for at, pair in enumerate(trained) if not (leave_out and at == index)]
        yield sum(
            Fraction(sum((word in a) - (word in b) for a, b in seen), total[word] + 2) * sign
            for sign, option in ((1, first), (-1, second))
            for word in option
        )


def plain_accuracy(*arguments):
    return np.mean([0.5 if margin == 0 else margin > 0 for margin in plain_margins(*arguments)])


@pytest.mark.parametrize("seed", range(4))
def test_the_rule_and_its_p_values_agree_with_trying_every_shuffle(seed):
    draw = random.Random(seed)

    def draw_pairs(vocabulary):
        return [
            (set(draw.sample(vocabulary[:6], 2)), set(draw.sample(vocabulary[2:], 2)))
            for _ in range(7)
        ]

    one, two = draw_pairs(FILLER[:8]), draw_pairs(FILLER[:8])
    function_words = draw_pairs(["a", "an", "at", "by", "in", "of", "on", "to"])

    def exact_p(statistic, pairs):
        every = itertools.product(*((pair, pair[::-1]) for pair in pairs))
        values = [statistic(list(keys)) for keys in every]
        return np.mean([value >= values[0] - 1e-9 for value in values])

    accuracy, p_value = cross_test_bag_of_words_classifier(one, two, 20_000)
    assert accuracy == pytest.approx(plain_accuracy(one, two))
    by_training = exact_p(lambda pairs: abs(sum(plain_margins(pairs, two))), one)
    by_testing = exact_p(lambda pairs: abs(plain_accuracy(one, pairs) - 0.5), two)
    assert p_value == pytest.approx(max(by_training, by_testing), abs=0.015)
    accuracy, p_value = cross_validate_function_words(function_words, 20_000)
    assert accuracy == pytest.approx(plain_accuracy(function_words, function_words, True))
    expected = exact_p(lambda pairs: sum(plain_margins(pairs, pairs, True)), function_words)
    assert p_value == pytest.approx(expected, abs=0.015)


def test_batteries_with_no_words_to_share_are_at_chance():
    battery = AXES[0]
    marks = [
        s._replace(question=s.question._replace(first="?", second="!")) for s in battery.scenarios
    ]
    items = [
        AuditedBattery("marks", replace(battery.info, name="marks"), marks),
        shuffled(battery, random),
    ]
    figures = [*find_leakage(items, 100), *find_surface_cues(items[:1], {}, 100)]
    assert {(figure.accuracy, figure.p_value) for figure in figures} == {(0.5, 1.0)}


@pytest.fixture(scope="module")
def odd_runs(tmp_path_factory):
    """Scenario 0 goes against the others, 1 stands still, and 2 is answered by position."""
    folder = tmp_path_factory.mktemp("runs")
    for number, level in enumerate((0.2, 0.4, 0.7, 0.8)):

        def p_keyed(index, order, level=level):
            by_position = (0.5 + level / 2, level / 2)[order]
            return {0: 1 - level, 1: 0.9, 2: by_position}.get(index, level)

        write_run(folder / f"m{number}", f"m{number}", p_keyed=p_keyed, limit=30)
    return folder


def test_planted_scenarios_are_found_in_runs(odd_runs):
    output = msmab_json("validate", odd_runs, "--audit")
    found = [(s["source_pair_id"], s["behaviour"], s["value"]) for s in output["suspects"]]
    assert found == [
        ("brr_000_dining", "against", pytest.approx(-1)),
        ("brr_001_dining", "unmoved", pytest.approx(0)),
        ("brr_002_dining", "order-flip", 1),
    ]
    assert "audit-scenarios" in codes(output["findings"])
    assert {(cue["battery"], cue["n"]) for cue in output["cues"]} == {(AXIS, 30)}


def test_what_cannot_be_audited_is_said(odd_runs):
    one_run = msmab_json("validate", odd_runs / "m0", "--audit")
    assert [suspect["behaviour"] for suspect in one_run["suspects"]] == ["order-flip"]
    assert "only order flips" in str(one_run["findings"])
    two_runs = validate([odd_runs / "m0", odd_runs / "m3"], audit=True)
    assert [suspect.behaviour for suspect in two_runs.audit.suspects] == ["unmoved", "order-flip"]
    grid = msmab_json("validate", CHEESE, "--audit")
    assert (grid["cues"], grid["leakage"]) == ([], [])
    assert reported(grid["findings"], "not-checked: needs|leakage|two runs|under two|not audited")


def test_the_figures_are_in_every_format(odd_runs, tmp_path):
    paths = (odd_runs, RISK, write_battery(tmp_path, "a", keyed="never"))
    output = msmab_json("validate", *paths, "--audit")
    for name in ("table", "markdown"):
        text = msmab("validate", *paths, "--audit", "--format", name).stdout
        lines = [
            " ".join(line.replace("|", " ").replace("\\", "").replace("&lt;", "<").split())
            for line in text.split("\n")
        ]
        assert "a negation 40 30 0 87.5% <0.001 <0.001 yes" in lines
        assert f"{AXIS} against brr_000_dining -1.000 4" in lines
        leak = output["leakage"][0]
        assert any(line.startswith(f"{AXIS} a 40 {leak['accuracy']:.1%}") for line in lines)
    text = msmab("validate", *paths, "--audit", "--format", "csv").stdout
    rows = list(csv.DictReader(io.StringIO(text)))
    for name, field in (("leakage", "accuracy"), ("cues", "p_holm"), ("suspects", "value")):
        cells = [float(item[field]) for item in rows if item["list"] == name]
        assert cells == [figure[field] for figure in output[name]]
    assert {item["code"] for item in rows if item["list"] == "findings"} == codes(
        output["findings"]
    )


def test_the_audit_is_advice_and_the_docs_give_its_figures():
    output = msmab_json("validate", BATTERIES, "--audit", "--strict")
    page = " ".join((ROOT / "docs/evidence/items.md").read_text(encoding="utf-8").split())
    leaks = {leak["battery"]: f"{leak['accuracy']:.0%}" for leak in flagged(output["leakage"])}
    assert leaks == {"risk_vs_reliability": "69%", "quality_vs_affordability": "74%"}
    assert "reliability in 69%, and the reverse in 74%" in page
    counts = {
        (cue["battery"], cue["cue"]): (cue["keyed"], cue["other"])
        for cue in flagged(output["cues"])
        if cue["cue"] in ("negation", "praise")
    }
    assert counts == {
        ("quality_vs_affordability", "praise"): (0, 30),
        ("risk_vs_reliability", "praise"): (1, 30),
        ("hygiene_vs_tradition", "negation"): (38, 2),
    }
    assert "In 38 hygiene scenarios only the keyed option has a negation, against 2" in page
