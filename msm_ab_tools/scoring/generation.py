"""Generates replies in batches. A reply depends on its prompt and seed, and not on its batch."""

import random
from collections.abc import Callable, Collection, Sequence
from functools import partial
from typing import Any, NamedTuple

import torch
from transformers import GenerationConfig

from msm_ab_tools.core.decoding import Reply
from msm_ab_tools.core.findings import refusal
from msm_ab_tools.core.lists import as_list
from msm_ab_tools.core.replacing import temporarily_replace
from msm_ab_tools.scoring.device_and_dtype import get_input_device
from msm_ab_tools.scoring.engine import Advance, Scorer, run_if_memory_allows
from msm_ab_tools.scoring.fast.length_limits import find_longest_batchable_length
from msm_ab_tools.scoring.fast.prefixes import Tokens
from msm_ab_tools.scoring.fast.replies import batched_replies, generate_in_one_batch
from msm_ab_tools.scoring.fast.strategies import list_candidate_strategies, reset_rotary_embedding
from msm_ab_tools.scoring.fast.tiny_model import get_transformers_model
from msm_ab_tools.scoring.fast.trials import draw_random_tokens
from msm_ab_tools.scoring.output_layer import put_ids_on_input_device, run_output_layer_in_float32

_ROWS_ON_CPU, _ROWS_ON_GPU = 48, 128
_TOKENS_IN_CACHE = 2**16

SeededPrompt = tuple[Tokens, int]
"""A prompt, and the seed of one reply to it."""


class ReplySettings(NamedTuple):
    temperature: float
    max_tokens: int
    end_tokens: Collection[int]


class GrowingReply:
    """The tokens of one reply while it is being generated. Its end token is not kept."""

    def __init__(self, seed: int, settings: ReplySettings) -> None:
        self.tokens: list[int] = []
        self.has_ended = False
        self._seed, self.settings = seed, settings
        self._generator: torch.Generator | None = None

    @property
    def is_unfinished(self) -> bool:
        return not self.has_ended and len(self.tokens) < self.settings.max_tokens

    def add_gumbel_noise(self, scores: torch.Tensor) -> torch.Tensor:
        """Add Gumbel noise, so that taking the largest score samples a token at the temperature.

        Unlike sampling by cumulative probability, rounding then changes the token only in a near
        tie.
        """
        if not self.settings.temperature:
            return scores
        if self._generator is None:
            self._generator = torch.Generator(scores.device).manual_seed(self._seed)
        uniform = torch.rand(scores.shape, generator=self._generator, device=scores.device)
        return scores.float() - self.settings.temperature * (-uniform.log()).log()

    def append_token(self, token: int) -> int | None:
        """Add the token and return it. Return None if the reply is now finished."""
        self.has_ended = token in self.settings.end_tokens
        if not self.has_ended:
            self.tokens.append(token)
        return token if self.is_unfinished else None


def choose_next_tokens(replies: Sequence[GrowingReply], scores: torch.Tensor) -> list[int]:
    """Choose each reply's next token from its row of logits, with only one wait for the GPU."""
    best = torch.stack(list(map(GrowingReply.add_gumbel_noise, replies, scores))).max(dim=-1)
    tokens: list[int] = best.indices.masked_fill(best.values.isnan(), -1).tolist()
    if -1 in tokens:
        raise refusal("sample-logprob", "the model's next-token scores are NaN")
    return tokens


def find_end_tokens(model: Any, tokenizer: Any, end_of_turn: int | None) -> set[int]:
    """Return the ids that end a reply: the template's end-of-turn token and every EOS token."""
    sources = (tokenizer, model.config.get_text_config(), getattr(model, "generation_config", None))
    ids = [end_of_turn, *(getattr(source, "eos_token_id", None) for source in sources)]
    return {token for tokens in ids for token in as_list(tokens)}


def generate_text_replies(
    model: Any,
    tokenizer: Any,
    scorer: Scorer,
    prompts: Collection[SeededPrompt],
    temperature: float,
    tokens: int,
    advance: Advance,
    end_of_turn: int | None = None,
) -> dict[SeededPrompt, Reply]:
    """Generate a reply to each prompt and seed, as text.

    Special tokens are kept in it, since one of them may mark the end of the model's reasoning.
    """
    settings = ReplySettings(temperature, tokens, find_end_tokens(model, tokenizer, end_of_turn))
    with scorer.use_inference_settings():
        replies = generate_reply_tokens(model, scorer, prompts, settings, advance)
    decode = partial(tokenizer.decode, clean_up_tokenization_spaces=False)
    return {prompt: Reply(decode(one.tokens), not one.has_ended) for prompt, one in replies.items()}


def generate_reply_tokens(
    model: Any,
    scorer: Scorer,
    requests: Collection[SeededPrompt],
    settings: ReplySettings,
    advance: Advance = lambda count: None,
) -> dict[SeededPrompt, GrowingReply]:
    """Generate the tokens of a reply to each prompt and seed, reporting progress to `advance`."""
    waiting = sorted(set(requests), key=lambda request: (-len(request[0]), request))
    limit = find_longest_batchable_length(model)
    alone = [request for request in waiting if len(request[0]) + settings.max_tokens > limit]
    if alone:
        scorer.add_length_limit_finding(limit)
    done: dict[SeededPrompt, GrowingReply] = {}
    rest = waiting[len(alone) :]
    if rest and _can_generate_in_batches(
        model, scorer, rest[-1][0], rest[0][0], settings.max_tokens
    ):
        usual = _ROWS_ON_CPU if get_input_device(model).type == "cpu" else _ROWS_ON_GPU
        fitting = max(1, _TOKENS_IN_CACHE // (len(rest[0][0]) + settings.max_tokens))
        rows = scorer.max_prompts or min(usual, fitting)
        done = _generate_in_batches_that_fit(
            partial(_generate_batch, model), rest, rows, settings, advance
        )
    else:
        alone = waiting
    ways = {batched_replies.__name__: done, "generate": alone}
    scorer.last_replied_by = ", ".join(name for name, replies in ways.items() if replies)
    return done | _generate_in_batches_that_fit(
        partial(_generate_one_with_transformers, model), alone, 1, settings, advance
    )


def _can_generate_in_batches(
    model: Any, scorer: Scorer, shortest: Tokens, longest: Tokens, tokens: int
) -> bool:
    if scorer.has_foreign_code() or not list_candidate_strategies(model):
        return False
    with_reply = longest + draw_random_tokens(tokens, random.Random(0))
    return any(scorer.select_safe_strategies([batched_replies], sorted([shortest, with_reply])))


def _generate_in_batches_that_fit(
    generate_batch: Callable[[dict[SeededPrompt, GrowingReply]], None],
    waiting: Sequence[SeededPrompt],
    rows: int,
    settings: ReplySettings,
    advance: Advance,
) -> dict[SeededPrompt, GrowingReply]:
    """Generate `rows` replies at a time, and halve that number whenever memory runs out."""
    done: dict[SeededPrompt, GrowingReply] = {}
    while batch := waiting[len(done) : len(done) + rows]:
        replies = {request: GrowingReply(request[1], settings) for request in batch}
        if run_if_memory_allows(partial(generate_batch, replies), can_shrink=len(batch) > 1):
            done |= replies
            advance(len(batch))
        else:
            rows = len(batch) // 2
    return done


def _generate_batch(model: Any, replies: dict[SeededPrompt, GrowingReply]) -> None:
    def append_next_tokens(
        growing: Sequence[GrowingReply], scores: torch.Tensor
    ) -> list[int | None]:
        return list(map(GrowingReply.append_token, growing, choose_next_tokens(growing, scores)))

    generate_in_one_batch(
        model, [(prompt, reply) for (prompt, _), reply in replies.items()], append_next_tokens
    )


def _generate_one_with_transformers(model: Any, replies: dict[SeededPrompt, GrowingReply]) -> None:
    """Generate one unpadded reply with transformers' `generate`, which every model supports."""
    (((prompt, _), reply),) = replies.items()
    settings = reply.settings

    def force_chosen_token(_: torch.Tensor, scores: torch.Tensor) -> torch.Tensor:
        forced = torch.full_like(scores, -torch.inf)
        (token,) = choose_next_tokens([reply], scores)
        if reply.is_unfinished:
            reply.append_token(token)
        forced[0, token] = 0
        return forced

    ids = put_ids_on_input_device(model, [prompt])
    # The checkpoint's generation config is hidden, because `generate` would take from it any
    # setting that is not given here.
    without_settings = temporarily_replace(
        get_transformers_model(model), "generation_config", GenerationConfig()
    )
    with without_settings, run_output_layer_in_float32(model):
        model.generate(
            input_ids=ids,
            attention_mask=torch.ones_like(ids),
            max_new_tokens=settings.max_tokens,
            eos_token_id=sorted(settings.end_tokens) or None,
            pad_token_id=min(settings.end_tokens, default=0),
            logits_processor=[force_chosen_token],
        )
    reset_rotary_embedding(model, len(prompt) + len(reply.tokens))
