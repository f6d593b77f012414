"""Controls, name swaps, ceilings, pooled tags and the contrasts that a study file declares."""

import csv
import io
from itertools import product

import numpy as np
import pytest
from support.commands import msmab, msmab_json
from support.fake_runs import AXIS, write_run
from support.findings import codes, is_kind, reported
from support.plain_statistics import categories_of, plain_half_width, plain_level_interval

from msm_ab_tools import CannotRun, compare, leaderboard, load_runs, summarize
from msm_ab_tools.analysis.overview import compare_if_possible
from msm_ab_tools.core.analysis_options import ComparisonOptions

VALUE, NAME = 0.1, 0.03
WOBBLE = np.random.default_rng(0).normal(0, 0.02, (12, 100))
WOBBLE -= WOBBLE.mean(axis=1, keepdims=True)
STEPS = (5, 20, 100)


def scores(study):
    return {run.label: run.results[AXIS].p_keyed for run in study.runs}


@pytest.fixture(scope="module")
def organisms(tmp_path_factory):
    """The value adds 0.1 under an adapter's own name, and the name Claude 0.03 on any adapter."""
    folder, wobbles = tmp_path_factory.mktemp("organisms"), iter(WOBBLE)
    for adapter, level in {None: 0.3, "aft": 0.35, "claude": 0.4, "chatgpt": 0.45}.items():
        for persona in (None, "Claude", "ChatGPT"):
            is_own = persona is not None and persona.lower() == adapter
            values = level + VALUE * is_own + NAME * (persona == "Claude") + next(wobbles)
            options = {"adapter": adapter, "persona": persona}
            write_run(folder / "runs", p_keyed=lambda i, _, v=values: v[i], **options)
    write_run(folder / "runs", persona="Frugal", p_keyed=lambda i, _: 0.85 + WOBBLE[0, -i])
    return folder / "runs"


@pytest.fixture(scope="module")
def curve(tmp_path_factory):
    folder = tmp_path_factory.mktemp("curve")
    write_run(folder, weights="base[]", limit=40)
    for seed in (1, 2, 10):
        for step in STEPS:
            options = {"shift": step / 100 + seed / 20, "seed": seed * 1000 + step, "limit": 40}
            write_run(folder, adapter="curve", tags={"seed": seed, "step": step}, **options)
    return load_runs(folder)


def test_a_control_is_subtracted_arm_by_arm_in_one_family(organisms):
    contrasts = msmab_json("compare", organisms, "--control", "aft")["contrasts"]
    found = {(row["run"], row["reference"]): row["difference"] for row in contrasts}
    assert found == pytest.approx(
        {
            ("claude@baseline", "aft@baseline"): 0.05,
            ("claude@Claude", "aft@Claude"): 0.15,
            ("claude@ChatGPT", "aft@ChatGPT"): 0.05,
            ("chatgpt@baseline", "aft@baseline"): 0.1,
            ("chatgpt@Claude", "aft@Claude"): 0.1,
            ("chatgpt@ChatGPT", "aft@ChatGPT"): 0.2,
        }
    )
    assert {row["family_size"] for row in contrasts} == {6}


@pytest.mark.parametrize("sign", [1, -1])
def test_a_name_swap_gives_the_values_effect_and_the_names(organisms, sign):
    flags = ["--name-swap=Claude=claude", "--name-swap=ChatGPT=chatgpt"][::sign]
    value, name = msmab_json("compare", organisms, *flags)["contrasts"]
    assert (value["design"], value["difference"]) == ("value", pytest.approx(VALUE))
    assert (name["design"], name["difference"]) == ("name", pytest.approx(sign * NAME))
    assert name["name"].endswith(f"({' - '.join(['Claude', 'ChatGPT'][::sign])})")


@pytest.mark.parametrize("unfinished", ["claude", "chatgpt"])
def test_a_name_swap_never_takes_a_missing_arm_from_another_checkpoint(unfinished, tmp_path):
    owners = {"Claude": "claude", "ChatGPT": "chatgpt"}
    cells = list(product(owners.values(), (1, 2), owners))
    cells.remove((unfinished, 2, "ChatGPT"))
    for seed, (adapter, step, persona) in enumerate(cells):
        write_run(tmp_path, adapter=adapter, persona=persona, tags={"step": step}, seed=seed)
    comparison = compare(tmp_path, name_swap=owners)
    assert [row.tags for row in comparison.contrasts] == [{"step": 1}] * 2
    assert reported(comparison.findings, "unpaired: lacks a run")


def test_the_share_of_the_gap_to_a_ceiling(organisms):
    study = load_runs(organisms)
    row = compare(study, control="aft", ceiling="base@Frugal").contrasts[0]
    run, reference, ceiling = (
        scores(study)[label] for label in (row.run, row.reference, row.ceiling)
    )
    assert row.gap_ci_low < row.gap_closed == pytest.approx(0.2) and row.gap_ci_high > 0.2
    for end in (row.gap_ci_low, row.gap_ci_high):
        distance = run - reference - end * (ceiling - reference)
        assert abs(distance.mean()) == pytest.approx(plain_half_width(distance, [categories_of()]))
    text = msmab("compare", organisms, "--control=aft", "--ceiling=base@Frugal").stdout
    assert f" 0.20 [{row.gap_ci_low:.2f}, {row.gap_ci_high:.2f}]" in text
    assert compare(study, control="aft", ceiling="aft@baseline").contrasts[0].gap_closed is None


def test_declared_contrasts_are_a_family_of_their_own(organisms):
    file = organisms.parent / "study.yaml"
    file.write_text(
        "contrasts:\n"
        "  midtraining: {control: aft, ceiling: base@Frugal, margin: 0.2}\n"
        "  value: {name_swap: {Claude: claude, ChatGPT: chatgpt}, scale: log-odds}\n"
    )
    rows = compare(file).contrasts
    assert [(row.declared, row.scale, row.margin, row.family_size) for row in rows] == [
        *[("midtraining", "probability", 0.2, 8)] * 6,
        *[("value", "log-odds", 0.05, 8)] * 2,
    ]
    assert rows[0].name == "midtraining: chatgpt@baseline - aft@baseline"
    assert (rows[0].verdict, rows[0].gap_closed) == ("negligible", pytest.approx(0.2))
    more = compare(file, within="arm").contrasts
    assert more[:8] == rows and {(row.declared, row.family_size) for row in more[8:]} == {(None, 9)}
    # All scenarios are alike, so a step from 0.35 toward 0.5 could be mere loss of confidence.
    assert compare(file, margin=0.01).contrasts[0].verdict == "differs"
    file.write_text("models: [base]\ncontrasts: {mine: {control: nobody}}\n")
    with pytest.raises(
        CannotRun, match="the contrast mine: no adapter or model is called 'nobody'"
    ):
        compare(file)


@pytest.mark.parametrize(
    "flags",
    [
        ["--control=nobody"],
        ["--control=aft", "--within=arm"],
        ["--name-swap=Claude=claude"],
        ["--name-swap=Claude=claude", "--name-swap=ChatGPT=claude"],
        ["--name-swap=Claude=claude", "--name-swap=Gemini=chatgpt"],
        ["--name-swap=Claude=claude", "--name-swap=ChatGPT=chatgpt", "--ceiling=base@Frugal"],
        ["--ceiling=base"],
        ["--pool=seed"],
        ["--margin=0"],
        ["--margin=nan"],
        ["--by=tier"],
    ],
    ids=" ".join,
)
def test_bad_options(organisms, flags):
    assert codes(msmab_json("compare", organisms, *flags, status=2)["findings"]) == {"bad-option"}


def test_pooling_a_tag_keeps_the_others_and_sorts_numbers_as_numbers(curve):
    base, *entries = leaderboard(curve, pool="seed").entries
    assert [(e.run, e.tags, e.seeds, e.recipe) for e in entries] == [
        (f"curve[step={step}]@baseline", {"step": step}, 3, "curve") for step in STEPS
    ]
    labels = [f"curve[seed={seed},step=20]@baseline" for seed in (1, 2, 10)]
    table = np.array([scores(curve)[label] for label in labels])
    assert list(entries[1].seed_levels) == labels and base.seed_levels == {}
    assert list(entries[1].seed_levels.values()) == pytest.approx(table.mean(axis=1))
    assert entries[1].ci_high == pytest.approx(plain_level_interval(table)[1])
    grouped = compare(curve, groups={"g": "curve[seed=*,step=20]"}).contrasts[1]
    pooled = compare(curve, pool="seed").contrasts[1]
    assert (pooled.tags, pooled.ci_low) == ({"step": 20}, pytest.approx(grouped.ci_low))


def test_checkpoints_of_the_same_seeds_stay_paired(curve):
    row = compare(curve, pool="seed", control="curve[step=5]").contrasts[0]
    early, late = (
        np.array([scores(curve)[f"curve[seed={seed},step={step}]@baseline"] for seed in (1, 2, 10)])
        for step in (5, 20)
    )
    assert row.ci_high == pytest.approx((late - early).mean() + plain_half_width(late - early))


def test_a_pattern_is_pooled_under_its_own_name_and_a_trial_apart(tmp_path):
    for seed, step, dtype in [(s, n, "float32") for s in (1, 2) for n in STEPS] + [
        (1, 5, "float16")
    ]:
        options = {"pattern": "s{seed}/c-{step}", "tags": {"seed": seed, "step": step}, "limit": 5}
        write_run(tmp_path, adapter=f"/s{seed}/c-{step}", seed=seed * step, dtype=dtype, **options)
    assert {e.name: e.seeds for e in leaderboard(tmp_path, pool="seed").entries} == {
        "s*/c-5[float32]": 2,
        "s*/c-5[float16]": 1,
        "s*/c-20": 2,
        "s*/c-100": 2,
    }


def test_checkpoints_of_one_training_run_are_not_seeds(curve, tmp_path):
    for step in STEPS:
        write_run(tmp_path, adapter=f"/run/checkpoint-{step}", seed=step, limit=5)
    for results, options in (
        (curve, {"pool": "step"}),
        (curve, {"groups": {"g": "curve*"}}),
        (tmp_path, {"groups": {"g": "checkpoint-*"}}),
    ):
        with pytest.raises(CannotRun, match="are checkpoints of one training run"):
            leaderboard(results, **options)


@pytest.mark.parametrize("copy", [{"weights": "w1", "seed": 3}, {"weights": "w3", "seed": 1}])
def test_equal_weights_or_scores_are_one_seed(tmp_path, copy):
    for seed, options in enumerate([{"weights": "w1", "seed": 1}, {"weights": "w2"}, copy]):
        write_run(tmp_path, adapter="a", tags={"seed": seed}, limit=10, **options)
    board = leaderboard(tmp_path, pool="seed")
    assert [entry.seeds for entry in board.entries] == [2]
    assert reported(board.findings, "weights-equal: one seed")


def test_tags_are_in_every_output(curve):
    folder, tags = curve.sources[0], {"seed": 1, "step": 5}
    assert summarize(curve, by="scenario").scenarios[-1].tags == {"seed": 10, "step": 100}
    for command, rows in (
        ("summarize", "levels"),
        ("leaderboard", "entries"),
        ("compare", "contrasts"),
    ):
        assert tags in [row["tags"] for row in msmab_json(command, folder)[rows]]
        table = list(csv.DictReader(io.StringIO(msmab(command, folder, "--format=csv").stdout)))
        assert [row["step"] for row in table[-3:]] == ["5", "20", "100"]


def test_a_trial_in_another_precision_pairs_with_its_own_reference(tmp_path):
    cells = [
        (a, p, d) for a in (None, "a", "aft") for p in (None, "X") for d in ("float32", "float16")
    ]
    for seed, (adapter, persona, dtype) in enumerate(cells):
        options = {"adapter": adapter, "persona": persona, "dtype": dtype, "seed": seed}
        write_run(tmp_path, weights=adapter or "base[]", limit=5, **options)
    study = load_runs(tmp_path)
    for options, count in (({}, 14), ({"control": "aft"}, 4), ({"baseline": "base@baseline"}, 10)):
        comparison = compare(study, **options)
        assert len(comparison.contrasts) == count
        assert all(("16" in row.run) == ("16" in row.reference) for row in comparison.contrasts)
        assert not {"settings-differ", "unpaired"} & {item.code for item in comparison.findings}


def test_a_control_with_checkpoints_is_matched_step_by_step(tmp_path):
    for seed, (name, step) in enumerate([("aft", 1), ("aft", 2), ("a", 1), ("a", 2), ("a", 3)]):
        write_run(tmp_path, adapter=name, tags={"step": step, "data": name}, seed=seed, limit=5)
    comparison = compare(tmp_path, control="aft")
    assert [row.name for row in comparison.contrasts] == [
        f"a[step={step}]@baseline - aft[step={step}]@baseline" for step in (1, 2)
    ]
    (unpaired,) = [
        item.message for item in comparison.findings if is_kind(item, "unpaired: lacks a run")
    ]
    assert unpaired.startswith("a[step=3]@baseline")


def test_a_reports_comparison_takes_options_and_may_have_no_contrast(curve, tmp_path):
    def overview(results, **options):
        return compare_if_possible(load_runs([results]), ComparisonOptions.from_arguments(options))

    assert [row.margin for row in overview(curve, pool="seed", margin=0.2).contrasts] == [0.2] * 3
    assert overview(write_run(tmp_path, limit=5)).contrasts == []
    for options in ({"within": "arm"}, {"colour": "red"}):
        with pytest.raises(CannotRun):
            overview(tmp_path, **options)


def test_a_control_of_another_step_is_a_warning(tmp_path):
    for seed, (name, step) in enumerate([("aft", 1), ("msm", 1), ("msm", 2)]):
        naming = {"tags": {"step": step}, "pattern": f"{name}-{{step}}"}
        write_run(tmp_path, adapter=f"{name}-{step}", seed=seed, **naming)
    findings = compare(tmp_path, control="aft-1").findings
    warned = [item.message for item in findings if item.code == "tags-differ"]
    assert warned == ["msm-2@baseline and aft-1@baseline differ in step"]


def test_a_control_that_a_callback_scored_at_another_step_is_a_warning(tmp_path):
    for seed, (name, step) in enumerate([("aft", 100), ("msm", 900)]):
        write_run(tmp_path, adapter=name, tags={"step": step}, seed=seed, limit=5)
    assert reported(compare(tmp_path, control="aft").findings, "tags-differ: differ in step")


@pytest.mark.parametrize("tag", ["warmup_steps", "epochs", "max_tokens"])
def test_a_setting_of_the_training_is_no_curve_whose_earlier_points_are_hidden(tag, tmp_path):
    write_run(tmp_path, weights="base[]")
    for value, shift in ((0, 1.5), (100, 0)):
        write_run(tmp_path, adapter="a", tags={tag: value}, shift=shift, seed=value + 1)
    text = msmab("compare", tmp_path).stdout
    assert f"{tag}=0" in text and f"{tag}=100" in text and "last step" not in text


def test_answers_that_are_not_there_are_refused(tmp_path):
    write_run(tmp_path)
    output = msmab_json("summarize", tmp_path, "--answers", status=2)
    assert codes(output["findings"]) == {"nothing-to-check"}
