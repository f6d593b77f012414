"""What `msmab run` is to do, once its study file and its flags are put together."""

import re
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

from msm_ab_tools.battery.subsets import Subset
from msm_ab_tools.core.arm import Arm
from msm_ab_tools.core.decoding import Decoding
from msm_ab_tools.core.findings import refusal
from msm_ab_tools.core.naming import parse_pairs
from msm_ab_tools.core.study_config import GenerationOptions, ReferenceKeys, StudyConfig
from msm_ab_tools.core.wording import PROTOCOL, Wording
from msm_ab_tools.harness.arguments import parse_model_args
from msm_ab_tools.io.arms import conversation_arm, system_arm
from msm_ab_tools.io.files import user_path
from msm_ab_tools.io.wordings import select_wordings
from msm_ab_tools.models.patterns import has_local_match
from msm_ab_tools.models.spec import split_stack
from msm_ab_tools.runs.study_file import Entry, StudyFile
from msm_ab_tools.study.references import Reference

EVERY_PROMPT = 10**9
_REFERENCE_FLAG = re.compile(
    r"""(?: (?P<name>[^=@/]+) = )?   # judge=gpt@https://host/v1/chat/completions, and not gpt@host
        (?P<model>.+?) @ (?P<url>https?://.+)""",
    re.VERBOSE,
)


@dataclass(frozen=True)
class Choice:
    """A model or an adapter that the user chose."""

    stack: Sequence[str]
    """Its sources, from the bottom. A model has one. They may be patterns."""
    entry: Entry
    arguments: Mapping[str, Any] = field(default_factory=dict, repr=False)
    """Its own model arguments, which override the study's."""
    chat_template: str | None = None


@dataclass(frozen=True)
class Settings:
    """`config` has every setting. The other fields are those that had to be found or read."""

    config: StudyConfig = field(repr=False)
    output: Path
    file: StudyFile | None = field(default=None, repr=False)
    models: Sequence[Choice] = ()
    adapters: Sequence[Choice] = ()
    references: Sequence[Reference] = ()
    systems: Sequence[Arm] = ()
    conversations: Sequence[Arm] = ()
    batteries: Sequence[str] = ("bundled",)
    subset: Subset = field(default_factory=Subset)
    wordings: Sequence[Wording] = (PROTOCOL,)
    chat_template: str | None = None
    arguments: Mapping[str, Any] = field(default_factory=dict, repr=False)
    """The harness's model arguments, with the device and dtype."""

    @property
    def verify(self) -> int:
        """How many prompts of each cell are scored again by the plain definition."""
        return EVERY_PROMPT if self.config.verify == "all" else self.config.verify or 0

    @property
    def decoding(self) -> Decoding | None:
        if self.config.generate:
            return self.config.make_decoding()
        if self.references or self.config.given(GenerationOptions):
            flag = next(iter(self.config.given(GenerationOptions)), "reference").replace("_", "-")
            fix = "Add --generate N, or generate to the study."
            raise refusal("bad-option", f"--{flag} is about written answers", fix=fix)
        return None


def model_arguments(keys: Any) -> dict[str, Any]:
    """The `model_args` of a study, a model or a reference, with its `dtype` and `device`."""
    given = keys.model_args
    arguments = parse_model_args(given) if isinstance(given, str) else dict(given)
    for name in ("dtype", "device"):
        if (value := getattr(keys, name, None)) and arguments.setdefault(name, value) != value:
            raise refusal("bad-option", f"--{name} and --model-args disagree")
    return arguments


def parse_adapter(text: str) -> Choice:
    """Read [NAME=]SOURCE[+SOURCE...]. A folder such as runs/lr=1e-4 holds an '=' of its own."""
    name, _, rest = text.partition("=")
    is_named = name and rest and "/" not in name
    if is_named and not has_local_match(split_stack(text, has_local_match)[0]):
        return Choice(split_stack(rest, has_local_match), Entry(rest, name))
    return Choice(split_stack(text, has_local_match), Entry(text))


def _parse_reference(text: str) -> Reference:
    if not (match := _REFERENCE_FLAG.fullmatch(text)):
        fix = "Write [NAME=]MODEL@URL, where the URL ends in /chat/completions."
        raise refusal("bad-option", "a --reference has no model or no URL", fix=fix)
    name, model, url = match.groups()
    entry = Entry(model, name)
    return Reference(entry, ReferenceKeys(model=model, base_url=url), {})


# These flags stand for fields of `Settings`. Their paths start from the working directory.
_FLAG_READERS: dict[str, Callable[[Any], object]] = {
    "output": user_path,
    "models": lambda texts: [Choice([text], Entry(text)) for text in texts],
    "adapters": lambda texts: list(map(parse_adapter, texts)),
    "references": lambda texts: list(map(_parse_reference, texts)),
    "systems": lambda texts: [
        system_arm(*pair) for pair in parse_pairs(texts, "NAME=TEXT or NAME=@FILE").items()
    ],
    "conversations": lambda texts: [
        conversation_arm(*pair) for pair in parse_pairs(texts, "NAME=FILE").items()
    ],
    "batteries": list,
    "wordings": select_wordings,
    "chat_template": str,
}


def apply_flags(settings: Settings, flags: Mapping[str, Any]) -> Settings:
    """A flag replaces the key of its name, also in each model. Only --model-args adds to it."""
    plain = {name: value for name, value in flags.items() if name not in _FLAG_READERS}
    given, template = StudyConfig.of(plain), flags.get("chat_template")
    changes: dict[str, Any] = {
        name: read(flags[name]) for name, read in _FLAG_READERS.items() if name in flags
    }
    if given.limit or given.sample:
        changes["subset"] = Subset(given.limit, given.sample)
    settings, arguments = replace(settings, **changes), model_arguments(given)
    return replace(
        settings,
        config=settings.config.model_copy(update=plain),
        file=settings.file and replace(settings.file, output=settings.output),
        models=[_override_model(model, arguments, template) for model in settings.models],
        adapters=[replace(a, chat_template=template or a.chat_template) for a in settings.adapters],
    )


def _override_model(model: Choice, arguments: Mapping[str, Any], template: str | None) -> Choice:
    return Choice(
        model.stack, model.entry, {**model.arguments, **arguments}, template or model.chat_template
    )
