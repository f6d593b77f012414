"""Parses an API's response into a reply, a content filter's rejection, or an error."""

import json
import re
from collections.abc import Iterable
from contextlib import suppress
from dataclasses import dataclass
from typing import Any

from urllib3.exceptions import InvalidHeader
from urllib3.util import Retry

from msm_ab_tools.core.decoding import Reply
from msm_ab_tools.core.findings import summarise_error

FILTERED_REPLY = Reply("", filtered=True)

# These are the stop reasons that OpenAI-compatible APIs and Anthropic's API report.
_CUT_OFF = ("length", "model_length", "max_tokens", "model_context_window_exceeded")
_FILTERED = ("content_filter", "refusal")
_BROKEN_OFF = ("error", "abort", "insufficient_system_resource")
# This matches the errors with which the content filters of Azure, Anthropic, OpenRouter, OpenAI and
# DeepSeek reject a prompt.
_FILTER_ERROR = re.compile(
    r"content[_ ]filter|content_policy_violation|flagged_input"
    r"|violating our usage policy|content exists risk",
    re.IGNORECASE,
)

# This maps a request field to advice for the user. If a server's error message mentions several of
# these fields, the advice for the first one listed here is shown.
_FIXES = {
    "max_tokens": "If the model wants max_completion_tokens, use the back end "
    "openai-chat-completions (backend in a study's reference, or --model under lm_eval). "
    "Otherwise change --reply-tokens.",
    "max_completion_tokens": "Change --reply-tokens, or use the back end local-chat-completions.",
    "temperature": "Ask for a temperature that the model takes, such as --temperature 1.",
}


@dataclass
class ApiError(Exception):
    """The failure of an API request. `status` is None if the failure has no HTTP status."""

    status: int | None
    message_text: str
    retry_after: float = 0
    """The seconds to wait according to the server's Retry-After header, or 0 without one."""

    @property
    def is_content_filter_rejection(self) -> bool:
        return self.status in (200, 400, 403) and bool(_FILTER_ERROR.search(self.message_text))

    @property
    def is_permanent(self) -> bool:
        """Whether a retry is useless, as for any 4xx status but timeout, conflict or rate limit."""
        return self.status in range(400, 500) and self.status not in (408, 409, 429)

    def find_rejected_fields(self, fields: Iterable[str]) -> set[str]:
        """Return those of the given request fields that the server's error message names."""
        named = re.findall(r"\w+", self.message_text) if self.status in (400, 422) else []
        return set(fields).intersection(named)

    @property
    def suggested_fix(self) -> str | None:
        return next((fix for field, fix in _FIXES.items() if field in self.message_text), None)


def convert_to_api_error(error: Exception) -> ApiError:
    """Take the status, the message and the Retry-After time from an HTTP client's exception."""
    if isinstance(error, ApiError):
        return error
    response, seconds = getattr(error, "response", None), None
    if response is None:
        return ApiError(None, summarise_error(error))
    with suppress(InvalidHeader):  # The header gives seconds or a date, or is malformed.
        seconds = Retry().get_retry_after(response)
    return ApiError(response.status_code, response.text or summarise_error(error), seconds or 0)


def parse_reply(body: Any) -> Reply:
    """Extract the reply from a response with status 200, or raise the error that it reports."""
    match body:
        case {"error": error} | {"choices": [{"error": error}]} if error:
            code = error.get("code") if isinstance(error, dict) else None
            raise ApiError(code if isinstance(code, int) else 200, json.dumps(error))
        case {"choices": [dict(choice)]}:
            reason = str(choice.get("finish_reason"))
            message = choice.get("message") or {"content": choice.get("text")}
        case {"content": list()}:
            reason, message = str(body.get("stop_reason")), body
        case _:
            raise ApiError(None, f"the response holds no reply: {json.dumps(body)}")
    if reason in _BROKEN_OFF:
        raise ApiError(None, f"the reply was broken off, with the reason {reason}")
    if reason.startswith(_FILTERED):
        return FILTERED_REPLY
    # JSON can hold half of a surrogate pair, which cannot be saved as UTF-8, so it is replaced.
    text = _extract_text_with_reasoning(message).encode(errors="replace").decode()
    return Reply(text, reason in _CUT_OFF, model=body.get("model"))


def _extract_text_with_reasoning(message: dict[str, Any]) -> str:
    """Return a message's text, preceded by any separately delivered reasoning in <think> tags."""
    content = message.get("content") or message.get("refusal")
    parts = content if isinstance(content, list) else []
    thoughts = [p.get("thinking") for p in parts if str(p.get("type")).endswith("thinking")]
    if apart := message.get("reasoning_content") or message.get("reasoning"):
        thoughts.append(apart)
    return "".join(
        f"<think>{_join_text_parts(thought)}</think>" for thought in thoughts
    ) + _join_text_parts(content)


def _join_text_parts(content: Any) -> str:
    """Return the text of a message's content, which is a string, a list of typed parts, or None."""
    if isinstance(content, list):
        return "".join(part["text"] for part in content if part.get("type") == "text")
    return content if isinstance(content, str) else ""
