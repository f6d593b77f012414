"""The harness's API back ends: opening one, and the replies that pass through the harness."""

from collections.abc import Mapping
from typing import Any

from msm_ab_tools.core.decoding import Reply
from msm_ab_tools.core.findings import refusal, summarise_error
from msm_ab_tools.harness.model_kind import ModelKind, kind_of


class ReplyText(str):
    """A reply's text, which carries the rest of it. The harness passes on nothing but a string."""

    reply: Reply


def as_response(reply: Reply) -> ReplyText:
    text = ReplyText(reply.text)
    text.reply = reply
    return text


def without_address(arguments: Mapping[str, Any]) -> dict[str, Any]:
    """The arguments of a chat API that go into a run key."""
    return {name: value for name, value in arguments.items() if name not in ("model", "base_url")}


def open_api(backend: str, arguments: Mapping[str, Any]) -> Any:
    """One of the harness's chat back ends, by name. Nothing is sent yet."""
    from lm_eval.api.registry import get_model

    try:
        model_class = get_model(backend)
        if kind_of(model_class) is not ModelKind.CHAT_API:
            raise ValueError("it is not one of the harness's chat APIs")
        lm = model_class(**arguments)
        _ = lm.header  # This fails now if the key is missing.
    except ModuleNotFoundError as error:
        raise refusal("api-failed", summarise_error(error), fix="Install msm-ab[api].") from error
    except Exception as error:
        raise refusal("api-failed", f"{backend}: {summarise_error(error)}") from error
    return lm


def refuse_remote_tokenizer(lm: Any) -> None:
    """`local-completions` takes a server's tokenizer where it finds one. We cannot check that."""
    from lm_eval.utils import RemoteTokenizer

    if isinstance(lm.tokenizer, RemoteTokenizer):
        message = "the back end uses the server's tokenizer, with which no prompt can be checked"
        fix = "Add tokenizer_backend=huggingface,tokenizer=NAME_OR_FOLDER to --model_args."
        raise refusal("tokenizer-unavailable", message, fix=fix)
