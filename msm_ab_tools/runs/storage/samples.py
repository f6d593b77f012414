"""Reading samples, and checking their logged prompts and responses. No logged metric is trusted."""

import json
from collections.abc import Callable, Iterable, Iterator
from dataclasses import field, replace
from functools import lru_cache
from pathlib import Path
from typing import Annotated, Any

from pydantic import AfterValidator, SkipValidation, TypeAdapter
from pydantic.dataclasses import dataclass

from msm_ab_tools.battery.model import Battery, Scenario
from msm_ab_tools.core.decoding import Decoding, Reply, format_chat_messages
from msm_ab_tools.core.findings import (
    Finding,
    MsmAbError,
    excerpt,
    finding,
    join_first_few,
    refusal,
    summarise_error,
)
from msm_ab_tools.core.hashing import fingerprint
from msm_ab_tools.core.protocol import LETTERS, parse_question, score_scenario
from msm_ab_tools.io.files import (
    MAX_FILE_BYTES,
    MAX_SAMPLES_BYTES,
    MIB,
    parse_json_lines,
    read_text,
)
from msm_ab_tools.runs.identity.key import RunKey
from msm_ab_tools.runs.storage.record import Record

WRONG_SHAPE = (LookupError, TypeError, ValueError, AttributeError, OverflowError, RecursionError)
"""The exceptions that reading a parsed JSON value raises if it has an unexpected structure."""
_BYTES_AROUND_A_REQUEST = 500
_BYTES_PER_TOKEN = 8
"""A generous estimate of a token's size: about twice what English text takes."""
_LIST_OF_LISTS = TypeAdapter(list[list[Any]])

Likeliest = list[tuple[str, Annotated[float, AfterValidator(lambda logprob: min(logprob, 0))]]]
"""The likeliest next tokens as text, with their log-probabilities."""
Frame = tuple[str, str]
"""A prompt's text before its question, and after it."""


@dataclass(frozen=True)
class Sample:
    """A model's scores or replies for one scenario: keyed option first, and then swapped."""

    scenario: SkipValidation[Scenario]
    logprobs: list[float] = field(default_factory=list)
    """The two labels' log-probabilities in one order, and then in the other."""
    is_greedy: list[bool] = field(default_factory=list)
    likeliest: list[Likeliest] = field(default_factory=list)
    """One list for each order, if the back end reports them."""
    replies: list[list[Reply]] = field(default_factory=list)
    """One list for each order. A sample of written answers has these and no log-probabilities."""
    contexts: list[str] = field(default_factory=list)
    """The two prompts, as text."""


def count_requests_per_prompt(decoding: Decoding | None) -> int:
    """The harness logs one request for each reply, or for each label that it scores."""
    return decoding.replies if decoding else len(LETTERS)


def refuse_oversized_samples_file(
    battery: Battery, contexts: Iterable[str], decoding: Decoding | None
) -> None:
    """Refuse, before anything is scored, a battery whose samples file could pass the limit."""
    # To estimate the file's size, the prompt is counted once for each request, and each reply
    # twice, as the harness logs them.
    reply = 2 * _BYTES_PER_TOKEN * decoding.reply_tokens if decoding else 0
    sizes = (len(json.dumps(context, ensure_ascii=False).encode()) for context in contexts)
    total = sum(size + reply + _BYTES_AROUND_A_REQUEST for size in sizes)
    total *= count_requests_per_prompt(decoding)
    # A samples file also holds the scenarios, so the largest allowed size of a battery file is
    # subtracted from its size limit.
    if total > (room := MAX_SAMPLES_BYTES - MAX_FILE_BYTES):
        message = (
            f"the prompts and replies of {battery.info.name} could take {total // MIB:,} MiB, "
            f"and a samples file has room for {room // MIB:,} MiB"
        )
        fix = "Ask for fewer or shorter replies, shorten the arm, or split the battery."
        raise refusal("bad-option", message, battery.path, fix=fix)


def read_samples(path: Path, record: Record, findings: list[Finding]) -> list[Sample]:
    """The samples that pass the audit. Every departure from the protocol goes to `findings`."""
    # A single line may be as large as the whole samples file, since it holds all of a scenario's
    # prompts and replies.
    rows = parse_json_lines(read_text(path, MAX_SAMPLES_BYTES), path, findings, MAX_SAMPLES_BYTES)
    return list(audit_rows(rows, _parse_harness_row, path, record, findings))


def audit_rows(
    rows: Iterable[tuple[int, Any]],
    parse_row: Callable[[Any, RunKey], Sample],
    path: Path,
    record: Record,
    findings: list[Finding],
) -> Iterator[Sample]:
    """Parse and check (line number, row) pairs. Yield good samples; add errors to `findings`."""
    unseen, checked_frames = set(record.prompts.scenario_ids), set[Frame]()
    for line, row in rows:
        try:
            sample = parse_row(row, record.key)
            _mark_as_seen(sample.scenario.id, unseen, record)
            _check_responses(sample, record.key)
            for frame in find_text_around_question(sample, record.key):
                if frame not in checked_frames:
                    _check_text_around_question(frame, record, is_first=not checked_frames)
                    checked_frames.add(frame)
            yield sample
        except MsmAbError as error:
            findings += (replace(item, path=str(path), line=line) for item in error.findings)
        except WRONG_SHAPE as error:
            message = (
                f"its scenario, prompts or responses cannot be read ({summarise_error(error)})"
            )
            findings.append(finding("run-invalid", message, path, line))
    if unseen and not findings:
        message = f"{len(unseen)} of its scenarios have no sample: {join_first_few(sorted(unseen))}"
        findings.append(finding("run-invalid", message, path))


def make_scenario(identifier: Any, category: Any, question: str, fields: Any) -> Scenario:
    pairs = tuple((str(name), str(value)) for name, value in fields)
    return _make_cached_scenario(str(identifier), str(category), question, pairs)


@lru_cache(maxsize=4096)  # so that a thousand runs share one copy of each text
def _make_cached_scenario(identifier: str, category: str, question: str, fields: Any) -> Scenario:
    return Scenario(identifier, category, parse_question(question), fields)


def _parse_harness_row(row: Any, key: RunKey) -> Sample:
    doc, arguments, each = row["doc"], row["arguments"], count_requests_per_prompt(key.decoding)
    scenario = make_scenario(
        doc["source_pair_id"], doc["category"], doc["question"], doc.get("fields", ())
    )
    requests = [arguments[f"gen_args_{index}"] for index in range(len(arguments))]
    prompts = [request["arg_0"] for request in requests]
    if prompts != [prompts[0]] * each + [prompts[-1]] * each:
        raise refusal("run-invalid", f"it does not ask one prompt {each} times in each order")
    # A chat API's messages are logged as a list that holds their JSON.
    contexts = [
        text if isinstance(text, str) else format_chat_messages(text[0]) for text in prompts[::each]
    ]
    # With several GPUs, a padding request adds a second response; the first one counts.
    responses = [logged[0] for logged in _LIST_OF_LISTS.validate_python(row["resps"])]
    if key.decoding:
        replies = [
            Reply(text, bool(cut_off), index in doc.get("filtered", ()))
            for index, (text, cut_off) in enumerate(zip(responses, doc["cut_off"], strict=True))
        ]
        return Sample(scenario, replies=[replies[:each], replies[each:]], contexts=contexts)
    labels, expected = [request["arg_1"] for request in requests], [*key.wording.labels] * 2
    if labels != expected:
        message = f"the continuations are {excerpt(labels)}, not {', '.join(expected)}"
        raise refusal("run-invalid", message)
    logprobs = [float(logprob) for logprob, _ in responses]
    filtered = [float(logprob) for logprob, _ in row.get("filtered_resps") or responses]
    if filtered != logprobs:
        message = f"its resps, {logprobs}, and its filtered_resps, {filtered}, disagree"
        raise refusal("sample-logprob", message)
    is_greedy = [str(flag) == "True" for _, flag in responses]
    return Sample(scenario, logprobs, is_greedy, doc.get("likeliest", ()), contexts=contexts)


def _mark_as_seen(scenario_id: str, unseen: set[str], record: Record) -> None:
    if scenario_id in unseen:
        unseen.remove(scenario_id)
    elif scenario_id in record.prompts.scenario_ids:
        raise refusal("run-invalid", f"{excerpt(scenario_id)} is also on an earlier line")
    else:
        raise refusal("run-invalid", f"the run did not ask {excerpt(scenario_id)}")


def _check_responses(sample: Sample, key: RunKey) -> None:
    count = len(sample.logprobs) + sum(map(len, sample.replies))
    if count != (expected := 2 * count_requests_per_prompt(key.decoding)):
        raise refusal("run-invalid", f"it has {count} responses; its two orders need {expected}")
    if not key.decoding:
        try:
            score_scenario(sample.logprobs)
        except ValueError as error:
            raise refusal("sample-logprob", f"{excerpt(sample.scenario.id)}: {error}") from None


def find_text_around_question(sample: Sample, key: RunKey) -> Iterator[Frame]:
    questions = key.wording.format_both_orders(sample.scenario.question)
    for context, question in zip(sample.contexts, questions, strict=True):
        before, found, after = context.partition(question)
        if not found:
            raise refusal("run-invalid", "its prompts do not hold the scenario in both orders")
        yield before, after


def _check_text_around_question(frame: Frame, record: Record, is_first: bool) -> None:
    """Refuse a prompt whose text around the question lacks the arm's messages or the prefill.

    That text must also be the same in all prompts of the run.
    """
    (before, after), prompts, prefill = frame, record.prompts, record.key.wording.prefill
    system = (prompts.system or "").strip()
    if not record.key.decoding and not after.endswith(prefill):
        raise refusal("run-invalid", f"a prompt ends in {after[-20:]!r}, not in {prefill!r}")
    if system not in before and system not in after:
        raise refusal("run-invalid", f"a prompt does not hold {excerpt(system)}")
    if turn := prompts.arm.find_missing_turn(before):
        raise refusal("run-invalid", f"a prompt lacks turn {turn} of the arm in its place")
    if not is_first or prompts.frame_sha256 not in (None, fingerprint(frame)):
        message = "the text around its question is not that of the run's other prompts"
        raise refusal("run-invalid", message)
