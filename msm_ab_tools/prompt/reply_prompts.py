"""Prompts with no prefill, which a model answers in its own words."""

import json
from collections.abc import Sequence

from msm_ab_tools.battery.model import Battery, Scenario
from msm_ab_tools.core.arm import Arm
from msm_ab_tools.core.decoding import Decoding, format_chat_messages
from msm_ab_tools.core.findings import Finding, finding, refusal
from msm_ab_tools.core.hashing import fingerprint
from msm_ab_tools.core.reasoning import find_unclosed_reasoning_tag
from msm_ab_tools.core.wording import Wording
from msm_ab_tools.prompt.end_of_turn import find_end_of_turn_token
from msm_ab_tools.prompt.prompts import (
    Prompt,
    Prompter,
    PromptSet,
    require_battery_fits_arm_and_wording,
)
from msm_ab_tools.prompt.template import PLAIN, ChatTemplate, make_chat_messages
from msm_ab_tools.prompt.template_checks import PROBE_QUESTION, require_arm_messages_in_context

SERVER = "server"
"""This placeholder names a chat API's template and tokenizer, which the server does not reveal."""


class ReplyPrompter(Prompter):
    """Makes prompts that have no prefill, so that the model writes its whole reply.

    It takes its tokenizer, template, arm and wording from the prompter for log-probability scores.
    """

    decoding: Decoding

    def __init__(self, logprob_prompter: Prompter, decoding: Decoding) -> None:
        self.logprob_prompter, self.decoding = logprob_prompter, decoding
        super().__init__(
            logprob_prompter.encoder,
            logprob_prompter.template,
            logprob_prompter.arm,
            logprob_prompter.wording,
        )
        self._end_of_turn = find_end_of_turn_token(self.template, self._tokenizer)
        require_arm_messages_in_context(
            self.render_context(PROBE_QUESTION), self.arm, self.template
        )
        if decoding.reasoning and not self._template_supports_reasoning():
            message = "the template has no switch for reasoning, so asking for it changes nothing"
            fix = "Leave out --reasoning, or ask for reasoning in a system prompt."
            self.findings.append(
                finding("template-note", message, self.template.source, fix=fix, severity="warning")
            )

    @property
    def run_key_hashes(self) -> tuple[str, str, str]:
        """The same hashes as for log-probability scores, so that replies get the same run key."""
        return self.logprob_prompter.run_key_hashes

    def render_context(self, question: str) -> str:
        return self._render_generation_prompt(question, self.decoding.reasoning)

    def _render_generation_prompt(self, question: str, reasoning: bool) -> str:
        template = self.template
        text = template.render_generation_prompt(self._tokenizer, question, self.arm, reasoning)
        if text.count(question) != 1:
            message = "the prompt for generating does not hold the question once"
            raise refusal("template-error", message, template.source)
        return text + "\n\n" if template.source == PLAIN else text

    def _template_supports_reasoning(self) -> bool:
        on, off = (
            self._render_generation_prompt(PROBE_QUESTION, switch) for switch in (True, False)
        )
        return on != off or find_unclosed_reasoning_tag(self.text_around_question[1]) is not None


class ChatApiPrompter:
    """Makes prompts for a chat API. A prompt is the list of messages, as JSON.

    The server's tokenizer is unknown, so the JSON's UTF-8 bytes stand in for token ids.
    """

    template = ChatTemplate("", SERVER)

    def __init__(self, arm: Arm, wording: Wording, decoding: Decoding | None) -> None:
        self.arm, self.wording, self.decoding = arm, wording, decoding
        message = "the server chooses the template, any further sampling settings, and whether "
        self.findings: list[Finding] = [finding("template-note", message + "the model reasons")]
        before, _, after = format_chat_messages(self.render_context(PROBE_QUESTION)).partition(
            PROBE_QUESTION
        )
        self.text_around_question = before, after
        self.run_key_hashes = SERVER, SERVER, fingerprint(self.text_around_question)

    def render_context(self, question: str) -> str:
        return json.dumps(make_chat_messages(question, self.arm), ensure_ascii=False)

    def make_prompts(self, battery: Battery, scenarios: Sequence[Scenario]) -> PromptSet:
        require_battery_fits_arm_and_wording(self.arm, self.wording, battery)
        texts = (
            text for item in scenarios for text in self.wording.format_both_orders(item.question)
        )
        prompts = [
            Prompt(text, tuple(text.encode()), ()) for text in map(self.render_context, texts)
        ]
        return PromptSet([scenario.id for scenario in scenarios], prompts)


AnyPrompter = Prompter | ChatApiPrompter
