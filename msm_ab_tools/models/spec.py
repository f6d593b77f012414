"""Which model the user means, parsed once: its source, its adapters and how it is loaded."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

from msm_ab_tools.core.findings import refusal
from msm_ab_tools.core.naming import NameAndTags
from msm_ab_tools.models.source import HubAccess, ModelSource, is_folder, parse_source


@dataclass(frozen=True)
class LoadArguments:
    """The --model_args of lm_eval. A few are read here, and all are passed on to the loader."""

    given: Mapping[str, Any] = field(default_factory=dict, repr=False)

    def __post_init__(self) -> None:
        if not isinstance(self.max_length or 0, int):
            raise refusal("bad-option", "max_length is not a whole number")

    @property
    def access(self) -> HubAccess:
        is_trusted = self.given.get("trust_remote_code") is True
        token = self.given.get("token")
        token = token if isinstance(token, bool) else self.get_as_text("token")
        return HubAccess(token, self.get_as_text("cache_dir"), is_trusted)

    @property
    def max_length(self) -> int | None:
        return self.given.get("max_length")

    @property
    def add_bos_token(self) -> bool | None:
        return self.given.get("add_bos_token")

    @property
    def gguf_file(self) -> str | None:
        return self.get_as_text("gguf_file")

    def get_as_text(self, name: str) -> str | None:
        return str(self.given[name]) if self.given.get(name) else None

    def apply_revision_and_subfolder(self, source: ModelSource) -> ModelSource:
        """Return the source with the `revision` and `subfolder` that these arguments give."""
        return _fill_in_revision_and_subfolder(
            source, self.get_as_text("revision"), self.get_as_text("subfolder")
        )


@dataclass(frozen=True)
class ModelSpec:
    """A base model, alone or under a stack of adapters."""

    source: ModelSource
    adapters: tuple[ModelSource, ...] = ()
    """The adapters are listed from the bottom of the stack."""
    arguments: LoadArguments = field(default_factory=LoadArguments)
    chat_template: str | None = None
    naming: NameAndTags = field(default_factory=NameAndTags)
    adapter_naming: NameAndTags = field(default_factory=NameAndTags)

    def with_adapters(
        self, sources: Sequence[str], naming: NameAndTags | None = None
    ) -> "ModelSpec":
        if sources and self.arguments.get_as_text("delta"):
            raise refusal("bad-option", "peft and delta cannot be used together")
        stack = parse_adapters(sources, self.arguments.get_as_text("adapter_revision"))
        return replace(self, adapters=stack, adapter_naming=naming or self.adapter_naming)


def parse_model(text: str, arguments: LoadArguments) -> ModelSpec:
    return ModelSpec(
        arguments.apply_revision_and_subfolder(parse_source(text)), arguments=arguments
    )


def parse_adapters(texts: Sequence[str], revision: str | None) -> tuple[ModelSource, ...]:
    """Parse the sources. `revision` applies to those on the hub that name no revision."""
    sources = (parse_source(text, "adapter-unavailable") for text in texts)
    return tuple(
        s if s.revision else _fill_in_revision_and_subfolder(s, revision, None) for s in sources
    )


def split_adapter_stack(text: str, exists: Callable[[str], bool] = is_folder) -> list[str]:
    """Split a stack of adapters, written FIRST+SECOND, into their sources.

    A + that is part of an existing folder's name, as in runs/lr=1e+4, does not split.
    """
    parts, sources = text.split("+"), []
    while parts:
        ends = (end for end in range(len(parts), 1, -1) if exists("+".join(parts[:end])))
        end = next(ends, 1)
        sources.append("+".join(parts[:end]))
        parts = parts[end:]
    if not all(sources):
        raise refusal("bad-option", f"{text!r} has an empty part", fix="Write SOURCE+SOURCE.")
    return sources


def _fill_in_revision_and_subfolder(
    source: ModelSource, revision: str | None, subfolder: str | None
) -> ModelSource:
    revision = None if source.folder or revision == "main" else revision
    for name, in_source, given in (
        ("revision", source.revision, revision),
        ("subfolder", source.subfolder, subfolder),
    ):
        if in_source and given and in_source != given:
            message = f"{source} and the model argument {name}={given} disagree"
            raise refusal("bad-option", message, fix="Give it in one place.")
    return ModelSource(
        source.location, source.subfolder or subfolder or "", source.revision or revision
    )
