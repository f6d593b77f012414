"""Chooses the tokenizer and chat template with which a model is prompted.

The user's choice comes first, then the topmost adapter that has one, and then the base.
"""

import re
from collections.abc import Sequence
from typing import Any

from msm_ab_tools.io.files import expand_user_path, make_absolute_path, require_path
from msm_ab_tools.models.adapter import Adapter
from msm_ab_tools.models.loading import load_tokenizer
from msm_ab_tools.models.source import HubAccess, ModelSource, parse_source
from msm_ab_tools.models.spec import LoadArguments
from msm_ab_tools.prompt.template import (
    PLAIN,
    PLAIN_TEMPLATE,
    ChatTemplate,
    get_tokenizer_template,
    read_template_file,
    require_template,
)


def choose_tokenizer(
    base: ModelSource, arguments: LoadArguments, adapters: Sequence[Adapter], config: Any
) -> Any:
    """Load the user's tokenizer, or else that of the last adapter with one, or else the base's.

    `config` is the base model's. An adapter's tokenizer is read with it, so that a copy of the
    base's tokenizer files gives the same ids.
    """
    if asked := arguments.given.get("tokenizer"):
        if not isinstance(asked, str):
            return asked
        source = arguments.apply_revision_and_subfolder(
            parse_source(asked, "tokenizer-unavailable")
        )
        return load_tokenizer(source, arguments)
    if owner := find_top_adapter_with_tokenizer(adapters):
        # The adapter's tokenizer gets only these two model arguments. Others, such as subfolder and
        # gguf_file, say where the base model's files are.
        kept = {name: arguments.given.get(name) for name in ("add_bos_token", "trust_remote_code")}
        return load_tokenizer(
            ModelSource(str(make_absolute_path(owner.folder))), LoadArguments(kept), config
        )
    return load_tokenizer(base, arguments)


def find_top_adapter_with_tokenizer(adapters: Sequence[Adapter]) -> Adapter | None:
    return next((adapter for adapter in reversed(adapters) if adapter.has_tokenizer), None)


def choose_template(
    tokenizer: Any,
    request: str | None,
    access: HubAccess,
    adapters: Sequence[Adapter] = (),
    fallback: ChatTemplate | None = None,
) -> ChatTemplate:
    """Choose the template. `fallback` is used if neither an adapter nor the tokenizer has one."""
    if request:
        return load_requested_template(request, access)
    template = read_top_adapter_template(adapters) or get_tokenizer_template(tokenizer) or fallback
    return require_template(template, str(tokenizer.name_or_path))


def read_top_adapter_template(adapters: Sequence[Adapter]) -> ChatTemplate | None:
    return next(filter(None, (adapter.read_template() for adapter in reversed(adapters))), None)


def is_template_file(request: str) -> bool:
    return bool(re.search(r"\.(jinja2?|j2|txt|json)$", request))


def load_requested_template(request: str, access: HubAccess) -> ChatTemplate:
    """Load the template of the file or model that --chat-template names. `plain` is bare text."""
    if request == PLAIN:
        return PLAIN_TEMPLATE
    path = expand_user_path(request)
    if is_template_file(request) or path.is_file():
        require_path(path)
        return require_template(read_template_file(path), request)
    source = parse_source(request, "tokenizer-unavailable")
    tokenizer = load_tokenizer(source, LoadArguments(vars(access)))
    return require_template(get_tokenizer_template(tokenizer), request)
