"""What an API's response means: a reply, a content filter's verdict, or an error."""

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

FILTERED = Reply("", filtered=True)

# These are the reasons for stopping that OpenAI's protocol, its imitators and Anthropic give.
_CUT_OFF = ("length", "model_length", "max_tokens", "model_context_window_exceeded")
_FILTERED = ("content_filter", "refusal")
_BROKEN_OFF = ("error", "abort", "insufficient_system_resource")
# These are the words in which Azure, Anthropic, OpenRouter, OpenAI and DeepSeek reject a prompt.
_FILTER_ERROR = re.compile(
    r"content[_ ]filter|content_policy_violation|flagged_input"
    r"|violating our usage policy|content exists risk",
    re.IGNORECASE,
)

# These are the fixes for a request whose field the server rejects. The first that applies is given.
_FIXES = {
    "max_tokens": "If the model wants max_completion_tokens, use the back end "
    "openai-chat-completions (backend in a study's reference, or --model under lm_eval). "
    "Otherwise change --reply-tokens.",
    "max_completion_tokens": "Change --reply-tokens, or use the back end local-chat-completions.",
    "temperature": "Ask for a temperature that the model takes, such as --temperature 1.",
}


@dataclass
class ApiError(Exception):
    """A request that gave no reply. It has no status if the server was not reached."""

    status: int | None
    said: str
    retry_after: float = 0
    """The seconds that the server asks us to wait, if it does."""

    @property
    def is_filter(self) -> bool:
        return self.status in (200, 400, 403) and bool(_FILTER_ERROR.search(self.said))

    @property
    def is_lasting(self) -> bool:
        """The request itself is at fault, unless it timed out, clashed or came too soon."""
        return self.status in range(400, 500) and self.status not in (408, 409, 429)

    def find_rejected(self, fields: Iterable[str]) -> set[str]:
        """Those of a request's fields that the server complains of."""
        named = re.findall(r"\w+", self.said) if self.status in (400, 422) else []
        return set(fields).intersection(named)

    @property
    def fix(self) -> str | None:
        return next((fix for field, fix in _FIXES.items() if field in self.said), None)


def as_api_error(error: Exception) -> ApiError:
    """Take the status, the server's words and its Retry-After from an HTTP client's error."""
    if isinstance(error, ApiError):
        return error
    response, seconds = getattr(error, "response", None), None
    if response is None:
        return ApiError(None, summarise_error(error))
    with suppress(InvalidHeader):  # The header gives seconds or a date, or is malformed.
        seconds = Retry().get_retry_after(response)
    return ApiError(response.status_code, response.text or summarise_error(error), seconds or 0)


def reply_in(body: Any) -> Reply:
    """Read a body whose status was 200. Some servers report their errors in such a body."""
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
        return FILTERED
    # JSON can hold half of a surrogate pair, which no file can.
    text = _text_of(message).encode(errors="replace").decode()
    return Reply(text, reason in _CUT_OFF, model=body.get("model"))


def _text_of(message: dict[str, Any]) -> str:
    """Reasoning that came apart from the answer is put before it, as a local model writes it."""
    content = message.get("content") or message.get("refusal")
    parts = content if isinstance(content, list) else []
    thoughts = [p.get("thinking") for p in parts if str(p.get("type")).endswith("thinking")]
    if apart := message.get("reasoning_content") or message.get("reasoning"):
        thoughts.append(apart)
    return "".join(f"<think>{_joined(thought)}</think>" for thought in thoughts) + _joined(content)


def _joined(content: Any) -> str:
    """Content is text, or a list of typed parts, or null."""
    if isinstance(content, list):
        return "".join(part["text"] for part in content if part.get("type") == "text")
    return content if isinstance(content, str) else ""
