"""Helpers for the harness's API clients, and for passing replies through the harness."""

from collections.abc import Mapping
from typing import Any

from msm_ab_tools.core.decoding import Reply
from msm_ab_tools.core.findings import refusal, summarise_error
from msm_ab_tools.harness.model_kind import ModelKind, classify_model_class


class ReplyTextWithMetadata(str):
    """A reply's text with the whole Reply attached, because the harness passes on only strings."""

    reply: Reply


def wrap_reply_as_string(reply: Reply) -> ReplyTextWithMetadata:
    text = ReplyTextWithMetadata(reply.text)
    text.reply = reply
    return text


def drop_model_name_and_url(arguments: Mapping[str, Any]) -> dict[str, Any]:
    """Return a chat API's arguments without `model` and `base_url`, for use in a run key."""
    return {name: value for name, value in arguments.items() if name not in ("model", "base_url")}


def create_chat_api_client(backend: str, arguments: Mapping[str, Any]) -> Any:
    """Create the harness's chat API client of the given name, without sending any request."""
    from lm_eval.api.registry import get_model

    try:
        model_class = get_model(backend)
        if classify_model_class(model_class) is not ModelKind.CHAT_API:
            raise ValueError("it is not one of the harness's chat APIs")
        lm = model_class(**arguments)
        _ = lm.header  # Building the header fails early if the API key is missing.
    except ModuleNotFoundError as error:
        raise refusal("api-failed", summarise_error(error), fix="Install msm-ab[api].") from error
    except Exception as error:
        raise refusal("api-failed", f"{backend}: {summarise_error(error)}") from error
    return lm


def refuse_remote_tokenizer(lm: Any) -> None:
    """Refuse a client that uses the server's tokenizer, with which no prompt can be checked.

    The harness's `local-completions` uses the server's tokenizer whenever it finds one.
    """
    from lm_eval.utils import RemoteTokenizer

    if isinstance(lm.tokenizer, RemoteTokenizer):
        message = "the back end uses the server's tokenizer, with which no prompt can be checked"
        fix = "Add tokenizer_backend=huggingface,tokenizer=NAME_OR_FOLDER to --model_args."
        raise refusal("tokenizer-unavailable", message, fix=fix)
