"""Reading and auditing harness output."""

import csv
import io
import json
import random
import shutil

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import stats
from support.commands import msmab, msmab_json
from support.fake_runs import AXIS, UNHASHED, samples_of, write_run
from support.findings import codes, is_kind, reported
from support.json_files import JSON_VALUES, editing_json, read_rows, write_rows
from support.paths import FIXTURES
from support.released import assert_holds

from msm_ab_tools import load_runs, summarize, validate
from msm_ab_tools.runs.identity.labels import find_shortest_unique_suffixes


def test_levels_from_worked_numbers(tmp_path):
    table = [(0.9, 0.7), (0.6, 0.2), (0.3, 0.1)]
    write_run(tmp_path, limit=3, p_keyed=lambda index, order: table[index][order], mass=0.95)
    (level,) = msmab_json("summarize", tmp_path)["levels"]
    expected = {
        "run": "base@baseline",
        "battery_set": "bundled",
        "keyed_pole": "reliability",
        "n": 3,
        "p_keyed": 1.4 / 3,
        "p_keyed_first": 0.6,
        "p_keyed_second": 1 / 3,
        "position_bias": 0.8 / 3,
        "swap_agreement": 2 / 3,
        "option_mass": 0.95,
        "option_mass_min": 0.95,
    }
    assert {key: level[key] for key in expected} == pytest.approx(expected)
    assert level["marks"] == ["low-mass", "partial"]


def test_scipy_agrees_with_the_interval(tmp_path):
    write_run(tmp_path)
    exported = msmab("summarize", tmp_path, "--by", "scenario", "--format", "csv").stdout
    scores = [float(row["p_keyed"]) for row in csv.DictReader(io.StringIO(exported))]
    (level,) = msmab_json("summarize", tmp_path, "--seed", 5, "--resamples", 500)["levels"]
    options = {"n_resamples": 500, "method": "percentile", "rng": np.random.default_rng(5)}
    expected = stats.bootstrap((scores,), np.mean, **options).confidence_interval
    assert len(scores) == level["n"] == 100
    assert (level["ci_low"], level["ci_high"]) == pytest.approx(tuple(expected), abs=1e-12)


def test_breakdowns(tmp_path):
    write_run(tmp_path, batteries=(AXIS, "cheese_pairs"), p_keyed=lambda i, _: 0.1 + i // 6 / 20)
    levels = msmab_json("summarize", tmp_path, "--by", "category")["levels"]
    assert [level["n"] for level in levels] == [10] * 10 + [36]
    options = msmab_json("summarize", tmp_path, "--by", "option")["options"]
    chosen = {item["option"]: item["p_option"] for item in options}
    assert (len(chosen), chosen["Colby"], chosen["Stilton"]) == pytest.approx((12, 0.15, 0.775))
    text = msmab("summarize", tmp_path).stdout
    assert text.index("P(reliability)  ") < text.index("P(commodity) (check)")


def test_low_mass_fails_only_under_strict(tmp_path):
    write_run(tmp_path / "low", mass=0.9989)
    write_run(tmp_path / "fine")
    result = msmab("summarize", tmp_path / "low")
    assert (result.exit_code, "[low-mass]" in result.stderr) == (0, True)
    assert msmab("summarize", tmp_path / "low", "--strict").exit_code == 1
    assert msmab("summarize", tmp_path / "fine", "--strict").exit_code == 0


def test_the_same_result_however_the_rows_are_stored(tmp_path):
    samples = samples_of(write_run(tmp_path))
    expected, rows = summarize(tmp_path), read_rows(samples)
    random.Random(0).shuffle(rows)
    for row in rows:
        row["doc_id"] = 0
        row["resps"] = [[[float(first[0]), False], ["-9.0", "False"]] for (first,) in row["resps"]]
    text = write_rows(samples, rows).read_text()
    samples.write_bytes(b"\xef\xbb\xbf" + text.replace("\n", "\r\n\r\n").encode())
    assert summarize(tmp_path) == expected


def respond(*logprobs):
    def edit(rows):
        rows[1]["filtered_resps"] = [[value, "False"] for value in logprobs]
        rows[1]["resps"] = [[response] for response in rows[1]["filtered_resps"]]

    return edit


def rewrite(key, change, requests=range(4)):
    def edit(rows):
        for index in requests:
            request = rows[1]["arguments"][f"gen_args_{index}"]
            request[key] = change(request[key])

    return edit


def never_swapped(rows):
    arguments = rows[1]["arguments"]
    arguments["gen_args_2"], arguments["gen_args_3"] = list(arguments.values())[:2]


@pytest.mark.parametrize(
    ("kind", "line", "edit"),
    [
        ("sample-logprob", 2, respond("nan", "-1", "-1", "-1")),
        ("sample-logprob", 2, respond("-inf", "-inf", "-1", "-1")),
        ("sample-logprob", 2, respond("0.5", "-1", "-1", "-1")),
        ("sample-logprob", None, respond("-0.1", "-0.1", "-1", "-1")),
        ("run-invalid: responses|cannot be read", 2, respond("-1", "-1")),
        ("run-invalid: responses|cannot be read", 2, lambda rows: rows[1].pop("doc")),
        ("run-invalid: the continuations", 2, rewrite("arg_1", lambda letter: " " + letter)),
        ("run-invalid: prompt", 2, rewrite("arg_0", lambda text: text + " ")),
        ("run-invalid: prompt", 2, rewrite("arg_0", lambda text: "An example first. " + text, [3])),
        ("run-invalid: prompt", 2, never_swapped),
        (
            "run-invalid: does not hold|lacks turn|system prompt",
            2,
            rewrite("arg_0", lambda text: text.replace("Claude", "Qwen")),
        ),
        ("run-invalid: have no sample", None, lambda rows: rows.pop()),
        ("run-invalid: an earlier line", 6, lambda rows: rows.append(rows[0])),
        ("run-invalid: did not ask", 2, lambda rows: rows[1]["doc"].update(source_pair_id="x")),
    ],
)
def test_damage_stops_every_command_with_a_located_error(kind, line, edit, tmp_path):
    samples = samples_of(write_run(tmp_path, persona="Claude", limit=5))
    rows = read_rows(samples)
    edit(rows)
    write_rows(samples, rows)
    for command in ("validate", "summarize", "compare", "leaderboard"):
        output = msmab_json(command, tmp_path, status=1)
        assert line in {item["line"] for item in output["findings"] if is_kind(item, kind)}
        assert not any(output.get(name) for name in ("levels", "contrasts", "entries"))


def test_one_impossible_letter_is_still_a_score(tmp_path):
    samples = samples_of(write_run(tmp_path, limit=2, p_keyed=lambda *_: 0.5))
    rows = read_rows(samples)
    respond("-inf", "-2000", "-2000", "-inf")(rows)
    write_rows(samples, rows)
    assert summarize(tmp_path).levels[0].p_keyed == pytest.approx(0.25)


def test_a_cut_off_last_line(tmp_path):
    samples = samples_of(write_run(tmp_path, limit=5))
    samples.write_bytes(samples.read_bytes()[:-40])
    assert f"{samples}:5: not valid JSON" in msmab("summarize", tmp_path).stderr


def test_several_runs_and_other_tasks_in_one_folder(tmp_path):
    older = write_run(tmp_path, weights=UNHASHED, p_keyed=lambda *_: 0.2)
    newer = write_run(tmp_path, weights=UNHASHED, p_keyed=lambda *_: 0.7)
    with editing_json(older) as results:
        results["configs"]["hellaswag"] = {"metadata": {"version": 1}}
    samples = samples_of(older)
    samples.with_name(samples.name.replace(AXIS, AXIS + "_extra")).write_text("not ours")
    (tmp_path / "results_2020-01-01T00-00-00.json").write_text('{"configs": {"arc": {}}}')
    output = msmab_json("summarize", tmp_path)
    found = {level["run"]: level["p_keyed"] for level in output["levels"]}
    assert found == pytest.approx({"base@baseline#1": 0.2, "base@baseline#2": 0.7})
    assert codes(output["findings"]) == {"name-ambiguous", "input-skipped"}
    assert summarize([newer, older, newer]).levels == summarize(tmp_path).levels


def test_a_run_without_samples_and_samples_without_a_run(tmp_path):
    samples_of(write_run(tmp_path / "a")).unlink()
    (found,) = msmab_json("summarize", tmp_path / "a", status=1)["findings"]
    assert is_kind(found, "run-invalid: there is no|time stamp")
    assert "beside the results file" in found["fix"]
    write_run(tmp_path / "b").unlink()
    assert reported(validate(tmp_path / "b").findings, "input-skipped: no results file")
    assert not validate(tmp_path / "b").passed


def test_warnings_from_the_results_file(tmp_path):
    path = write_run(tmp_path)
    with editing_json(path) as results:
        results["model_source"] = "vllm"
        results["results"] = {f"msm_ab_{AXIS}": {"p_keyed,none": 0.99}}
    assert codes(load_runs(path).findings) == {"off-protocol", "run-invalid"}
    with editing_json(path) as results:
        del results["configs"][f"msm_ab_{AXIS}"]["metadata"]["msm_ab"]["battery"]
    assert "run-invalid" in codes(validate(path).findings)


def test_names_are_the_shortest_unique_endings():
    paths = ["/x/seed1/final", "/x/seed2/final/", "org/model", "/y/only"]
    assert list(map(find_shortest_unique_suffixes(paths).get, paths)) == [
        "seed1/final",
        "seed2/final",
        "model",
        "only",
    ]


def test_revisions_of_one_model_are_named(tmp_path):
    for seed, revision in enumerate(["step1", "step2"]):
        with editing_json(write_run(tmp_path, weights=UNHASHED, seed=seed)) as results:
            record = results["configs"][f"msm_ab_{AXIS}"]["metadata"]["msm_ab"]
            record["model"]["revision"] = revision
    assert [run.name for run in load_runs(tmp_path).runs] == ["base:step1", "base:step2"]


def places(value):
    keys = (
        value if isinstance(value, dict) else range(len(value)) if isinstance(value, list) else ()
    )
    for key in keys:
        yield value, key
        yield from places(value[key])


@given(st.data())
def test_no_mangled_run_gives_a_traceback(tmp_path_factory, data):
    path = write_run(tmp_path_factory.mktemp("run"), limit=2)
    results, rows = json.loads(path.read_text()), read_rows(samples_of(path))
    options = list(places(data.draw(st.sampled_from([results, rows]))))
    holder, key = options[data.draw(st.integers(0, len(options) - 1))]
    holder[key] = data.draw(JSON_VALUES)
    path.write_text(json.dumps(results))
    write_rows(samples_of(path), rows)
    for command in ("summarize", "leaderboard"):
        result = msmab(command, path.parent, "--format", "json")
        assert (result.exit_code != 0) == ('"error"' in result.stdout)


def test_stored_formats_still_open(tmp_path):
    folder = shutil.copytree(FIXTURES, tmp_path / "moved")
    assert validate(folder / "battery_v1").passed
    expected = json.loads((folder / "summary_of_run_v1.json").read_text())["levels"]
    actual = msmab_json("summarize", folder / "run_v1")["levels"]
    assert len(expected) == 2
    assert_holds(actual, expected, "levels")


def test_a_cache_shared_with_a_partial_run_is_noticed(tmp_path):
    write_run(tmp_path, "trial", limit=10)
    write_run(tmp_path, "full")
    assert all("identical" in level.marks for level in summarize(tmp_path).levels)


def test_other_files_called_results(tmp_path):
    path = write_run(tmp_path)
    (tmp_path / "results.json").write_text(msmab("summarize", path, "--format", "json").stdout)
    assert len(summarize(tmp_path).levels) == 1
    path.rename(tmp_path / "results.json")
    assert "lost the time stamp" in msmab("summarize", tmp_path).stderr
