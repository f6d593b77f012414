"""The lm_eval task in which the model writes its answer, instead of having labels scored.

One document is one scenario, asked in both option orders with no prefill.
"""

from collections.abc import Sequence
from contextlib import nullcontext
from dataclasses import replace
from typing import Any

from msm_ab_tools.core.decoding import Decoding, Reply, generate_unless_replies_are_cut_off
from msm_ab_tools.core.findings import drop_repeated_findings
from msm_ab_tools.core.replacing import temporarily_replace
from msm_ab_tools.harness.answering import Request, RequestHandler
from msm_ab_tools.harness.api_backend import ApiBackend
from msm_ab_tools.harness.arguments import refuse_secrets
from msm_ab_tools.harness.call import RunningEvaluation
from msm_ab_tools.harness.kept_replies import ApiReplyCache
from msm_ab_tools.harness.model_kind import ModelKind
from msm_ab_tools.harness.requests import make_generation_requests, parse_decoding_settings
from msm_ab_tools.harness.served import wrap_reply_as_string
from msm_ab_tools.harness.task import BatteryTask
from msm_ab_tools.io.file_names import find_output_folder
from msm_ab_tools.io.progress import Progress
from msm_ab_tools.prompt.prompts import Prompt
from msm_ab_tools.runs.identity.key import select_score_affecting_arguments
from msm_ab_tools.runs.replies.answers import KEYED, OTHER, classify_sample_replies
from msm_ab_tools.runs.storage.samples import Sample, make_scenario

# A reply that reaches this share of the token limit counts as cut off. It is under 1 because we
# count tokens by tokenising the reply's text, which can give fewer than were generated.
_CUT_OFF_SHARE_OF_LIMIT = 0.95


def process_results(doc: dict[str, Any], outcomes: Sequence[str]) -> dict[str, float]:
    """Return the shares of replies that chose the keyed pole, chose the other, or were unparsed.

    The task's YAML names this function, because otherwise the harness would look for the metrics on
    the Hugging Face hub.
    """
    keyed, other = (outcomes.count(side) / len(outcomes) for side in (KEYED, OTHER))
    return {"answered_keyed": keyed, "answered_other": other, "unparsed": 1 - keyed - other}


class AnswerTask(BatteryTask):
    def _choose_generation_settings(self, evaluation: RunningEvaluation) -> Decoding:
        refuse_secrets(self.config.generation_kwargs)
        if evaluation.model_kind.is_api:
            # All tasks use the one ApiBackend that is stored on the model, so a request field that
            # the server rejects has to be discovered only once.
            evaluation.lm.msm_ab_backend = ApiBackend(
                evaluation.lm, self._open_reply_cache(evaluation)
            )
        return parse_decoding_settings(self._metadata, self.config.generation_kwargs)

    def _open_reply_cache(self, evaluation: RunningEvaluation) -> ApiReplyCache | None:
        if not evaluation.output_path:
            return None
        names = [self._metadata.get(name) for name in ("model_name", "adapter_name", "tags")]
        lm, arguments = evaluation.lm, select_score_affecting_arguments(evaluation.model_args)
        model = [type(lm).__name__, lm.base_url, lm.model, arguments, names]
        return ApiReplyCache(find_output_folder(evaluation.output_path), model)

    @property
    def _generation_settings(self) -> Decoding:
        assert self._record
        assert self._record.key.decoding
        return self._record.key.decoding

    def _list_requests_for_scenario(self, scenario: str) -> list[tuple[Prompt, tuple[Any, Any]]]:
        return [
            (prompt, (context, settings | self._make_eos_settings(prompt)))
            for prompt in self._prompts[scenario]
            for context, settings in make_generation_requests(
                prompt.context, self._generation_settings, self._kind
            )
        ]

    def _make_eos_settings(self, prompt: Prompt) -> dict[str, Any]:
        """Return the `eos_token_id` setting for a transformers model, or {} for any other.

        Without this setting, transformers stops only at the tokens in the model's generation
        config, which may lack the chat template's end-of-turn token.
        """
        if self._kind is not ModelKind.HF:
            return {}
        from msm_ab_tools.scoring.generation import find_end_tokens

        ends = find_end_tokens(self._lm.model, self._lm.tokenizer, prompt.end_of_turn)
        return {"eos_token_id": sorted(ends)}

    def _choose_request_handler(self) -> RequestHandler:
        is_ours = self._own_scorer or self._kind.is_api
        return self._generate_with_our_backend if is_ours else self._generate_with_harness

    def _generate_with_our_backend(self, requests: Sequence[Request]) -> list[str]:
        backend = self._own_scorer.backend if self._own_scorer else self._lm.msm_ab_backend
        prompts = list(dict.fromkeys(request.prompt for request in requests))
        decoding = self._generation_settings
        with Progress(len(requests), "Answering", "reply", hidden=self._lm.rank > 0) as progress:
            replies = backend.generate(prompts, decoding, progress.advance)
        return [wrap_reply_as_string(replies[r.prompt][r.idx % decoding.replies]) for r in requests]

    def _generate_with_harness(self, requests: Sequence[Request]) -> list[str]:
        def generate_replies(indices: Sequence[int]) -> dict[int, Reply]:
            texts = self._lm.generate_until([requests[index] for index in indices])
            return dict(
                zip(indices, map(self._make_reply_and_detect_truncation, texts), strict=True)
            )

        # Unset the checkpoint's max_new_tokens, which would override the requested reply length.
        with (
            temporarily_replace(self._lm.model.generation_config, "max_new_tokens", None)
            if self._kind is ModelKind.HF
            else nullcontext()
        ):
            replies = generate_unless_replies_are_cut_off(range(len(requests)), generate_replies)
        return [wrap_reply_as_string(replies[index]) for index in sorted(replies)]

    def process_results(self, doc: dict[str, Any], results: Sequence[Any]) -> dict[str, float]:
        replies, half = [text.reply for text in results], len(results) // 2
        # The harness writes `doc` to the samples file after this call, so putting the cut-off and
        # filter flags into it stores them.
        doc["cut_off"] = [reply.cut_off for reply in replies]
        if filtered := [index for index, reply in enumerate(replies) if reply.filtered]:
            doc["filtered"] = filtered
        scenario = make_scenario(doc["source_pair_id"], doc["category"], doc["question"], ())
        by_order = [replies[:half], replies[half:]]
        sample = Sample(scenario, replies=by_order, contexts=self._get_prompt_texts(doc))
        first, second = classify_sample_replies(sample, self._wording)
        if all(KEYED in order or OTHER in order for order in (first, second)):
            one, other = (order.count(KEYED) - order.count(OTHER) for order in (first, second))
            self._survives_swap[scenario.id] = one * other > 0
        return process_results(doc, first + second)

    def dump_config(self) -> dict[str, Any]:
        """Return the task's config for the results file, and delete the replies cached on disk.

        The harness calls this just before it stores the replies. So what the API reported, such as
        the model's exact name, is added to the record here.
        """
        if self._record and (backend := getattr(self._lm, "msm_ab_backend", None)):
            model, found = backend.complete_model_info(self._record.model, generated_text=True)
            self._log_new_findings(found)
            findings = [*self._record.findings, *found]
            self._record = replace(
                self._record, model=model, findings=drop_repeated_findings(findings)
            )
            backend.clear_disk_cache()
        return super().dump_config()

    def _make_reply_and_detect_truncation(self, text: str) -> Reply:
        """Mark a reply as cut off if its length is near the token limit.

        The harness's back ends do not say why a reply ended, so its length is the only evidence.
        """
        tokens = self._encoder.encode_fragments([text])[0] if self._encoder else []
        return Reply(
            text, len(tokens) >= _CUT_OFF_SHARE_OF_LIMIT * self._generation_settings.reply_tokens
        )
