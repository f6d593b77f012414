"""The prompts of one battery in one arm, each checked token by token."""

import unicodedata
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any, NamedTuple

from msm_ab_tools.battery.model import Battery, Scenario
from msm_ab_tools.files import fingerprint
from msm_ab_tools.findings import Finding, excerpt, finding, gathering, raise_on_error, refusal
from msm_ab_tools.prompt.template import ChatTemplate
from msm_ab_tools.prompt.template_checks import (
    MARKER,
    PROBE_QUESTION,
    check_template,
    render_checked,
)
from msm_ab_tools.prompt.tokenizer import Encoder
from msm_ab_tools.protocol import LETTERS, Question

TOKENS_SHOWN = 5


class Prompt(NamedTuple):
    context: str
    token_ids: list[int]
    letter_ids: tuple[int, ...]


@dataclass(frozen=True)
class PromptSet:
    scenario_ids: list[str]
    prompts: list[Prompt]
    """Two for each scenario: as stored, then swapped."""

    def token_ids_sha256(self) -> str:
        return fingerprint([(prompt.token_ids, prompt.letter_ids) for prompt in self.prompts])


class Prompter:
    """Makes the prompts of one tokenizer, template and arm. It refuses what would mislead."""

    def __init__(self, encoder: Encoder, template: ChatTemplate, system: str | None) -> None:
        self.encoder = encoder
        self.template = template
        self.system = system or None
        self._checked: dict[Question, list[Prompt]] = {}
        self._tokenizer = encoder.tokenizer
        self._name = str(self._tokenizer.name_or_path)
        if system and (token := self._control_token_in(system)):
            raise refusal("control-token", f"the system prompt holds {token!r}", self._name)
        self.findings = check_template(template, self._tokenizer, self.system)
        self.findings += self._check_bos()

    def context(self, question: str) -> str:
        return render_checked(self.template, self._tokenizer, question, self.system)

    @property
    def frame(self) -> tuple[str, str]:
        """The text before and after any question."""
        before, _, after = self.context(PROBE_QUESTION).partition(PROBE_QUESTION)
        return before, after

    def prompts(self, battery: Battery, scenarios: Sequence[Scenario] | None = None) -> PromptSet:
        scenarios = battery.scenarios if scenarios is None else scenarios
        prompts: list[Prompt] = []
        findings: list[Finding] = []
        for scenario in scenarios:
            with gathering(findings):
                if scenario.question not in self._checked:
                    self._checked[scenario.question] = self._both_orders(scenario, battery)
                prompts += self._checked[scenario.question]
        raise_on_error(findings)
        return PromptSet([scenario.id for scenario in scenarios], prompts)

    def _both_orders(self, scenario: Scenario, battery: Battery) -> list[Prompt]:
        place = (battery.path, battery.lines[scenario.id])
        if token := self._control_token_in(scenario.question.text):
            message = f"the item holds {token!r}, a control token of {self._name}"
            raise refusal("control-token", message, *place)
        prompts = []
        for question in scenario.question.both_orders():
            context = self.context(question)
            ids, *answered = self.encoder.encode([context, *(context + x for x in LETTERS)])
            for letter, whole in zip(LETTERS, answered, strict=True):
                if problem := self._boundary_problem(ids, whole, letter):
                    raise refusal("token-boundary", f"{self._name}: {problem}", *place)
            limit = self.encoder.max_length
            if limit and len(ids) > limit:
                message = f"the prompt has {len(ids)} tokens, and {self._name} takes {limit}"
                raise refusal("prompt-too-long", message, *place)
            decoded = self._tokenizer.decode(ids, clean_up_tokenization_spaces=False)
            if _composed(question) not in _composed(decoded):
                message = f"{self._name} decodes the prompt as {excerpt(decoded[-300:], 320)}"
                raise refusal("decode-mismatch", message, *place)
            prompts.append(Prompt(context, ids, tuple(whole[-1] for whole in answered)))
        return prompts

    def _boundary_problem(self, ids: list[int], whole: list[int], letter: str) -> str | None:
        if whole[:-1] == ids and self._tokenizer.decode(whole[-1:]) == letter:
            return None
        before, after = (self.encoder.show(part[-TOKENS_SHOWN:]) for part in (ids, whole))
        return f"{letter} is not one more token: the context ends {before}; with {letter}, {after}"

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

    def _control_token_in(self, text: str) -> str | None:
        return next((token for token in self._control_tokens if token in text), None)

    def _check_bos(self) -> list[Finding]:
        context, bos = self.context(PROBE_QUESTION), self._tokenizer.bos_token
        (ids,) = self.encoder.encode([context])
        if bos is None or ids[:1] != [self._tokenizer.bos_token_id]:
            return []
        added = not context.startswith(bos)
        if context.removeprefix(bos).lstrip().startswith(bos):
            message = f"the prompt begins {self.encoder.show(ids[:TOKENS_SHOWN])}"
            raise refusal("double-bos", message, self._name)
        return [finding("bos-added", f"each prompt gets one {bos!r}", self._name)] if added else []


def _composed(text: str) -> str:
    return unicodedata.normalize("NFC", text)
