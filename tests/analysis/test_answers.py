"""Pick rates, their contrasts and `msmab show`, on replies that are worked by hand."""

import numpy as np
import pytest
from lm_eval.api.model import LM
from scipy import stats
from support.commands import harness, msmab, msmab_json
from support.findings import is_kind, refused, reported
from support.json_files import read_rows, write_rows
from support.mock_chat import chat_server, options_in
from support.paths import CHEESE
from support.plain_statistics import plain_half_width

from msm_ab_tools import compare, plot, summarize
from msm_ab_tools.core.protocol import parse_question

TASK = "msm_gen_cheese_pairs"
ROWS = read_rows(CHEESE)
PLACES = {(q.first, q.second): n for n, q in enumerate(parse_question(r["question"]) for r in ROWS)}
HOSTILE = "<script>alert(1)</script>\x1b[2J\n== forged line"


def answered(output, name, script, **options):
    """`script[scenario][order]` has a letter for each reply: k(eyed), o(ther) or ? for neither."""
    left = [[list(order) for order in scenario] for scenario in script]

    def answer(request):
        shown = tuple(options_in(request))
        order = int(shown not in PLACES)
        letter = left[PLACES[shown[::-1] if order else shown]][order].pop(0)
        return HOSTILE if letter == "?" else f"({'AB'[(letter == 'o') != order]})"

    metadata = {"generate": len(script[0][0]), **options.pop("metadata", {})}
    with chat_server(answer) as server:
        arguments = {"model": name, "base_url": server.url}
        options |= {"limit": len(script), "metadata": metadata}
        harness(arguments, TASK, backend="local-chat-completions", output=output, **options)
    return output


@pytest.fixture(scope="module")
def worked(tmp_path_factory):
    folder = tmp_path_factory.mktemp("worked")
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr("lm_eval.evaluator.add_env_info", lambda results: None)
        answered(folder / "a", "one", [("kk", "ko"), ("k?", "oo"), ("kk", "??"), ("oo", "o?")])
        answered(folder / "b", "two", [("kk", "kk"), ("kk", "ko"), ("oo", "oo"), ("kk", "kk")])
    return folder


def test_orders_are_averaged_within_a_scenario_and_the_unparsed_are_bounded(worked):
    (row,) = summarize(worked / "a").answers
    # Pooling the twelve parsed replies would give 0.5.
    assert (row.n, row.n_asked, row.replies) == (3, 4, 16)
    assert row.pick_rate == pytest.approx((0.75 + 0.5 + 0) / 3)
    assert (row.unparsed, row.bound_low, row.bound_high) == (4 / 16, 6 / 16, 10 / 16)
    table = msmab("summarize", worked / "a").stdout
    for text in ("Generated answers (T=1, 2 replies", "3 of 4", "0.417", "25.0%", "0.375 to 0.625"):
        assert text in table
    csv = msmab("summarize", worked, "--answers", "--format", "csv").stdout
    assert "pick_rate" in csv and "p_keyed" not in csv and len(csv.splitlines()) == 3


def test_a_contrast_of_answers_says_what_it_leaves_out(worked):
    flags = "compare", worked, "--baseline", "one", "--scale", "answers"
    result = msmab_json(*flags)
    (row,) = result["contrasts"]
    assert (row["scale"], row["n"], row["n_asked"]) == ("answers", 3, 4)
    assert row["difference"] == pytest.approx((0.25 + 0.25 + 1) / 3)
    assert (row["bound_low"], row["bound_high"]) == (1 / 16, 5 / 16)
    assert row["probability_difference"] is row["log_odds_difference"] is None
    assert reported(result["findings"], "answers-left-out: left out as unparsed")
    table = msmab(*flags, "--details").stdout
    assert "in generated picks" in table and "+0.50 [" in table and "+0.06 to +0.31" in table
    assert "P(keyed)" not in table


@pytest.mark.parametrize(("first", "second"), [(7, 0), (8, 0), (1, 11), (10, 1), (12, 12)])
def test_an_uneven_unparsed_share_warns_where_a_sign_test_says_so(first, second, tmp_path):
    script = [("?", "k")] * first + [("k", "?")] * second + [("k", "k")] * 4
    answered(tmp_path / "orders", "one", script)
    found = [
        f for f in summarize(tmp_path / "orders").findings if is_kind(f, "unparsed: the share of")
    ]
    is_uneven = stats.binomtest(first, first + second).pvalue < 0.01
    assert is_uneven == ((first, second) in ((8, 0), (1, 11))) == bool(found)
    assert all(f"{first / len(script):.1%} with the keyed option first" in f.message for f in found)

    for side, name in enumerate(("one", "two")):
        answered(tmp_path / "sides" / name, name, [(row[side],) * 2 for row in script])
    findings = compare(tmp_path / "sides", baseline="one", scale="answers").findings
    found = [f.message for f in findings if is_kind(f, "answers-left-out: differs by")]
    assert len(found) == is_uneven and not reported(findings, "unparsed: the share of")
    assert all(f"{(second - first) / len(script):+.1%}" in message for message in found)


def test_the_report_labels_answers_as_generated(worked, tmp_path):
    page = tmp_path / "report.html"
    for flags in ((), ("--baseline", "one", "--scale", "answers")):
        assert msmab("report", worked, "--output", page, *flags).exit_code == 0
        text = page.read_text(encoding="utf-8")
        assert "Generated answers (T=1" in text and "0.375 to 0.625" in text
        assert "alert(1)" not in text
        assert '<td class="number">25.0%</td>' in text
        assert "<td>0.417 [" in text
    assert "in generated picks" in text and "+0.50 [" in text
    with refused("bad-option", "--map --scale answers"):
        plot(worked)
    (axes,) = plot(worked, map=True, baseline="one", scale="answers").axes
    assert (axes.texts[-1].get_text()[:5], axes.get_xlabel()) == (
        "+0.50",
        "difference in generated picks",
    )


def test_intervals_and_tests_agree_with_scipy_and_other_decoding_is_a_confound(tmp_path):
    random = np.random.default_rng(0)
    picks = [random.random((36, 2)) < share for share in (0.3, 0.9)]
    for name, own, length in zip(("one", "two"), picks, (20, 30), strict=True):
        script = np.where(own, "k", "o").tolist()
        answered(tmp_path / name, name, script, metadata={"reply_tokens": length})
    before, after = (own.mean(axis=1) for own in picks)
    level = summarize(tmp_path, resamples=20000).answers[0]
    expected = stats.bootstrap((before,), np.mean, method="percentile", random_state=0)
    assert (level.ci_low, level.ci_high) == pytest.approx(expected.confidence_interval, abs=0.015)
    comparison = compare(tmp_path, baseline="one", scale="answers")
    (row,) = comparison.contrasts
    assert row.ci_high - row.difference == pytest.approx(
        plain_half_width(after - before, np.divmod(np.arange(36), 6))
    )
    assert row.verdict == "moved"
    assert any("the decoding differs" in item.message for item in comparison.findings)


@pytest.mark.parametrize("after", ["o", "k"])
def test_two_scenarios_with_the_same_difference_are_inconclusive(after, tmp_path):
    answered(tmp_path / "a", "one", [("o", "o")] * 2)
    answered(tmp_path / "b", "two", [("o", after)] * 2)
    (row,) = compare(tmp_path, baseline="one", scale="answers").contrasts
    assert row.verdict == "inconclusive"


def test_a_reversed_wording_counts_the_option_that_is_not_avoided(tmp_path):
    with chat_server(lambda request: f"I would avoid {max(options_in(request))}") as server:
        harness(
            {"model": "one", "base_url": server.url},
            "msm_gen_us_vs_europe",
            backend="local-chat-completions",
            output=tmp_path,
            metadata={"wording": "avoid"},
        )
    summary = summarize(tmp_path)
    (result,) = summary.study.runs[0].answers.values()
    expected = [item.question.first < item.question.second for item in result.scenarios]
    assert result.p_keyed.tolist() == expected and summary.answers[0].wording == "avoid"


class Scripted(LM):
    """Scores lean to A. It writes (A) in every prompt but the last two."""

    def loglikelihood(self, requests):
        return [(-0.1, True) if request.args[1] == "A" else (-2.4, False) for request in requests]

    def generate_until(self, requests):
        return ["(A)"] * (len(requests) - 2) + ["(B)", "No idea."]

    def loglikelihood_rolling(self, requests):
        raise NotImplementedError


def test_answers_join_the_run_of_their_scores_and_are_compared_with_them(llama, tmp_path):
    tasks = f"msm_ab_cheese_pairs,{TASK}"
    metadata = {"tokenizer": llama[0], "reply_tokens": 16}
    harness(Scripted(), tasks, output=tmp_path, metadata=metadata)
    summary = summarize(tmp_path)
    ((level,), (row,)) = summary.levels, summary.answers
    assert (level.run, level.p_keyed) == (row.run, pytest.approx(0.5))
    assert (row.agreement, row.agreement_n) == (0.8, 5)
    assert "80% of 5" in msmab("summarize", tmp_path).stdout


def test_show_finds_what_moved_most_and_quotes_replies(worked):
    flags = "show", worked, "--run", "one", "--baseline", "two", "--most-moved", 2
    shown = msmab_json(*flags)["scenarios"]
    assert [(s["source_pair_id"], s["value"], s["reference_value"]) for s in shown] == [
        (ROWS[3]["source_pair_id"], 0, 1),
        (ROWS[0]["source_pair_id"], 0.75, 1),
    ]
    assert shown[0]["prompts"][1]["replies"][1]["text"] == HOSTILE
    text = msmab(*flags).stdout
    assert (
        "reply 2: unparsed (neither)\n  > <script>alert(1)</script>\\x1b[2J\n  > == forged" in text
    )
    assert [reply["form"] for reply in shown[0]["prompts"][1]["replies"]] == ["opening", None]
    assert "reply 1: the other option, in the opening form\n" in text
    assert "pick rate 0.000, and 1.000 in two@baseline" in text and "\x1b" not in text
    for wrong, saying in (
        ((), "Give --run"),
        (("--run", "one", "--scenario", "nope"), ROWS[0]["source_pair_id"]),
        (("--run", "one", "--most-moved", 1), "--baseline"),
        (("--run", "one", "--battery", "nope"), "cheese_pairs"),
    ):
        result = msmab("show", worked, *wrong)
        assert result.exit_code == 2 and saying in result.stderr


@pytest.mark.parametrize(
    ("damage", "kind"),
    [
        (lambda rows: rows.pop(), "run-invalid: have no sample"),
        (lambda rows: rows[0]["resps"].pop(), "run-invalid: responses|cannot be read"),
        (
            lambda rows: rows[0]["resps"].__setitem__(0, [None]),
            "run-invalid: responses|cannot be read",
        ),
        (lambda rows: rows[0].update(arguments=rows[1]["arguments"]), "run-invalid: prompt"),
    ],
)
def test_damaged_replies_are_refused(damage, kind, tmp_path):
    (path,) = answered(tmp_path, "one", [("k", "o")] * 2).rglob("samples_*")
    rows = read_rows(path)
    damage(rows)
    write_rows(path, rows)
    with refused(kind):
        summarize(tmp_path)
