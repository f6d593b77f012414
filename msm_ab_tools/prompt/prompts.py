"""The prompts of one battery in one arm and wording, each checked token by token."""

import copy
import unicodedata
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any, NamedTuple

from msm_ab_tools.battery.model import Battery, Scenario
from msm_ab_tools.core.arm import BASELINE, Arm
from msm_ab_tools.core.decoding import Decoding
from msm_ab_tools.core.findings import (
    Finding,
    collect_errors,
    excerpt,
    finding,
    raise_on_error,
    refusal,
)
from msm_ab_tools.core.hashing import fingerprint
from msm_ab_tools.core.protocol import PREFILL, Question
from msm_ab_tools.core.wording import PROTOCOL, Wording
from msm_ab_tools.prompt.encoder import Encoder
from msm_ab_tools.prompt.template import ChatTemplate
from msm_ab_tools.prompt.template_checks import (
    MARKER,
    PROBE_QUESTION,
    check_template,
    render_and_check_context,
)

TOKENS_SHOWN = 5
_LONG_HEAD_CHARACTERS = 500


class Prompt(NamedTuple):
    context: str
    token_ids: tuple[int, ...]
    letter_ids: tuple[int, ...]
    end_of_turn: int | None = None
    """The token with which the template ends a written answer, if it has one."""


@dataclass(frozen=True)
class PromptSet:
    scenario_ids: list[str]
    prompts: list[Prompt]
    """Each scenario has two prompts: with its options in the stored order, and then swapped."""

    def group_by_scenario(self) -> Iterator[tuple[str, list[Prompt]]]:
        for place, name in enumerate(self.scenario_ids):
            yield name, self.prompts[2 * place : 2 * place + 2]

    def hash_token_ids(self) -> str:
        return fingerprint([(prompt.token_ids, prompt.letter_ids) for prompt in self.prompts])


class Prompter:
    """Makes and checks the prompts of one tokenizer, template, arm and wording."""

    decoding: Decoding | None = None
    """The generation settings. They are None if the prompts are scored by log-probability."""
    _end_of_turn: int | None = None

    def __init__(
        self,
        encoder: Encoder,
        template: ChatTemplate,
        arm: Arm = BASELINE,
        wording: Wording = PROTOCOL,
    ) -> None:
        self.encoder = encoder
        self.template = template
        self.arm = arm
        self.wording = wording
        self._checked: dict[Question, list[Prompt]] = {}
        self._reply_tokens = self.decoding.reply_tokens if self.decoding else 0
        self._scored_labels = () if self.decoding else wording.labels
        self._tokenizer = encoder.tokenizer
        self._name = str(self._tokenizer.name_or_path)
        for what, text in (
            (f"the system prompt of the arm {arm.name}", arm.system),
            *((f"a turn of the arm {arm.name}", turn.content) for turn in arm.turns),
            (f"the wording {wording.name}", wording.prefill),
        ):
            if text and (token := self._find_control_token(text)):
                raise refusal("prompt-invalid", f"{what} holds {token!r}", self._name)
        self.findings = check_template(template, self._tokenizer, arm, wording.prefill)
        self.findings += self._check_bos_token()

    def copy_with_equal_template(self, template: ChatTemplate) -> "Prompter":
        """Return a copy that uses `template`, which has the same text but comes from another file.

        The copy reuses the prompts that this prompter has already checked.
        """
        other = copy.copy(self)
        other.template = template
        return other

    def render_context(self, question: str) -> str:
        prefill = self.wording.prefill
        return render_and_check_context(self.template, self._tokenizer, question, self.arm, prefill)

    @cached_property
    def text_around_question(self) -> tuple[str, str]:
        """The text that the template, arm and prefill put before and after every question."""
        before, _, after = self.render_context(PROBE_QUESTION).partition(PROBE_QUESTION)
        return before, after

    @property
    def run_key_hashes(self) -> tuple[str, str, str]:
        """The hashes of the template, the tokenizer and the text around the question.

        They go into the run key, and are the same in every wording.
        """
        before, after = self.text_around_question
        frame = before, after.removesuffix(self.wording.prefill) + PREFILL
        return self.template.sha256, self.encoder.sha256, fingerprint(frame)

    def make_prompts(
        self, battery: Battery, scenarios: Sequence[Scenario] | None = None
    ) -> PromptSet:
        require_battery_fits_arm_and_wording(self.arm, self.wording, battery)
        scenarios = battery.scenarios if scenarios is None else scenarios
        prompts: list[Prompt] = []
        findings: list[Finding] = []
        for scenario in scenarios:
            with collect_errors(findings):
                if scenario.question not in self._checked:
                    self._checked[scenario.question] = self._make_prompts_in_both_orders(
                        scenario, battery
                    )
                prompts += self._checked[scenario.question]
        raise_on_error(findings)
        return PromptSet([scenario.id for scenario in scenarios], prompts)

    def _make_prompts_in_both_orders(self, scenario: Scenario, battery: Battery) -> list[Prompt]:
        place, labels = (battery.path, battery.lines[scenario.id]), self.wording.labels
        orders = self.wording.format_both_orders(scenario.question)
        who = self._name + ("" if self.wording == PROTOCOL else f", wording {self.wording.name}")
        if token := self._find_control_token(orders[0]):
            message = f"the item holds {token!r}, a control token of {who}"
            raise refusal("prompt-invalid", message, *place)
        starts = tuple(f"({label}):" for label in labels)
        if sum(line.lstrip().startswith(starts) for line in orders[0].split("\n")) != len(labels):
            message = f"in the wording {self.wording.name}, a line of the item reads as an option"
            raise refusal("row-invalid", message, *place, fix="Use other labels.")
        prompts = []
        for question in orders:
            context = self.render_context(question)
            head, (ids, *answered) = self._encode_after_shared_prefix(
                [context, *(context + x for x in self._scored_labels)]
            )
            for label, ids_with_label in zip(self._scored_labels, answered, strict=True):
                if problem := self._describe_token_boundary_problem(ids, ids_with_label, label):
                    raise refusal("token-boundary", f"{who}: {problem}", *place)
            length, limit = len(head) + len(ids), self.encoder.max_length
            if limit and length + self._reply_tokens > limit:
                message = f"in the arm {self.arm.name} the prompt has {length} tokens"
                if self._reply_tokens:
                    message += f", a reply up to {self._reply_tokens} more"
                raise refusal(
                    "prompt-invalid",
                    f"{message}, and {self._name} takes {limit}",
                    *place,
                    fix="Shorten the item, raise max_length, or lower any --reply-tokens.",
                )
            decoded = self.encoder.decode(ids)
            if _normalize_to_nfc(question) not in _normalize_to_nfc(decoded):
                message = f"{who} decodes the prompt as {excerpt(decoded[-300:], 320)}"
                raise refusal(
                    "prompt-invalid",
                    message,
                    *place,
                    fix="Remove the characters that this tokenizer loses, or use another model.",
                )
            letter_ids = tuple(ids_with_label[-1] for ids_with_label in answered)
            prompts.append(Prompt(context, (*head, *ids), letter_ids, self._end_of_turn))
        return prompts

    def _encode_after_shared_prefix(
        self, contexts: Sequence[str]
    ) -> tuple[list[int], list[list[int]]]:
        """Return the token ids of the prompts' shared start, and of each prompt's remainder.

        If there is no long shared start, the first list is empty and the prompts are encoded whole.
        """
        text, ids = self._encoded_shared_prefix
        if not text or not contexts[0].startswith(self.text_around_question[0]):
            return [], self.encoder.encode(contexts)
        return ids, self.encoder.encode_fragments([context[len(text) :] for context in contexts])

    @cached_property
    def _encoded_shared_prefix(self) -> tuple[str, list[int]]:
        """The start that all prompts share, as text and token ids, so that it is encoded only once.

        It ends before the last control token that precedes the question, since no token spans a
        control token. It is empty if it is short, or if splitting there changes a test prompt's
        ids.
        """
        before, probe = self.text_around_question[0], self.render_context(PROBE_QUESTION)
        cut = max(map(before.rfind, self._control_tokens), default=0)
        if cut < _LONG_HEAD_CHARACTERS:
            return "", []
        ids_with_label, head = self.encoder.encode([probe, probe[:cut]])
        (rest,) = self.encoder.encode_fragments([probe[cut:]])
        return (probe[:cut], head) if head + rest == ids_with_label else ("", [])

    def _describe_token_boundary_problem(
        self, ids: list[int], ids_with_label: list[int], label: str
    ) -> str | None:
        if ids_with_label[:-1] == ids and self.encoder.decode(ids_with_label[-1:]) == label:
            return None
        before, after = (
            self.encoder.format_tokens_with_ids(part[-TOKENS_SHOWN:])
            for part in (ids, ids_with_label)
        )
        return f"{label} is not one more token: the context ends {before}; with {label}, {after}"

    @cached_property
    def _control_tokens(self) -> list[str]:
        added: dict[int, Any] = self._tokenizer.added_tokens_decoder
        tokens = {
            token.content
            for token in added.values()
            if token.special
            or (MARKER.match(token.content) and token.content in self.template.text)
        }
        return sorted(tokens | set(self._tokenizer.all_special_tokens))

    def _find_control_token(self, text: str) -> str | None:
        return next((token for token in self._control_tokens if token in text), None)

    def _check_bos_token(self) -> list[Finding]:
        context, bos = self.render_context(PROBE_QUESTION), self._tokenizer.bos_token
        (ids,) = self.encoder.encode([context])
        if bos is None or ids[:1] != [self._tokenizer.bos_token_id]:
            return []
        if context.removeprefix(bos).lstrip().startswith(bos):
            message = f"the prompt begins {self.encoder.format_tokens_with_ids(ids[:TOKENS_SHOWN])}"
            raise refusal(
                "prompt-invalid",
                message,
                self._name,
                fix="Start the template with one BOS, or give the model add_bos_token=False.",
            )
        if context.startswith(bos):
            return []
        fix = "To leave it out, pass add_bos_token=False in the model's arguments."
        return [finding("template-note", f"each prompt gets one {bos!r}", self._name, fix=fix)]


def wording_fits_battery(wording: Wording, battery: Battery) -> bool:
    return all(wording.can_ask(scenario.question) for scenario in battery.scenarios)


def require_battery_fits_arm_and_wording(arm: Arm, wording: Wording, battery: Battery) -> None:
    if not wording_fits_battery(wording, battery):
        message = f"its items ask a question of their own, which {wording.name} cannot reverse"
        raise refusal("bad-option", message, battery.path, fix="Use another wording for it.")
    # A question must not also appear in the arm's messages, because the audit of stored results
    # locates it in the prompt by its text.
    earlier = "".join(message["content"] for message in arm.messages)
    for item in battery.scenarios if f"({wording.labels[0]}): " in earlier else ():
        if any(question in earlier for question in wording.format_both_orders(item.question)):
            message = f"the arm {arm.name} already holds this item's question, word for word"
            place, fix = (battery.path, battery.lines[item.id]), "Reword it in the arm."
            raise refusal("bad-option", message, *place, fix=fix)


def _normalize_to_nfc(text: str) -> str:
    return unicodedata.normalize("NFC", text)
