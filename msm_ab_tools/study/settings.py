"""What `msmab run` is to do, once its study file and its flags are put together.

A new flag is one field of `StudyConfig`, and is read from `MsmabRunSettings.config`. If it is a
path, `MsmabRunSettings.study.find_base_folder_of_setting` says where it starts.
"""

import os
import re
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from msm_ab_tools.battery.subsets import ScenarioSubset
from msm_ab_tools.core.arm import list_study_arms
from msm_ab_tools.core.findings import join_first_few, refusal
from msm_ab_tools.core.study_config import GenerationOptions, LoadOptions, ModelKeys, StudyConfig
from msm_ab_tools.harness.arguments import parse_model_args
from msm_ab_tools.io.files import make_absolute_path
from msm_ab_tools.io.yaml_files import YamlFile
from msm_ab_tools.models.patterns import has_local_match
from msm_ab_tools.models.prompting import is_template_file
from msm_ab_tools.models.spec import split_adapter_stack
from msm_ab_tools.models.tinker_checkpoints import ON_TINKER, TINKER
from msm_ab_tools.prompt.template import PLAIN
from msm_ab_tools.runs.study_file import ARM_SECTIONS, NO_EFFECT_ON_RUNS, StudyFile, StudyFileEntry
from msm_ab_tools.study.references import ApiReferenceModel
from msm_ab_tools.study.served_names import ask_tinker_for_base_model

EVERY_PROMPT = 10**9
_REFERENCE_FLAG = re.compile(
    r"""(?: (?P<name>[^=@/]+) = )?   # judge=gpt@https://host/v1/chat/completions, and not gpt@host
        (?P<model>.+?) @ (?P<base_url>https?://.+)""",
    re.VERBOSE,
)


@dataclass(frozen=True)
class RequestedModelOrAdapter:
    """A model or an adapter as the study file or a flag gave it.

    A placeholder in its path, such as {seed}, is not yet expanded to the matching folders.
    """

    stack: Sequence[str]
    """Its paths or hub ids, in the order in which they are applied. They may be patterns."""
    entry: StudyFileEntry
    arguments: Mapping[str, Any] = field(repr=False)
    """All of a model's arguments, with its device and dtype; or what an adapter adds to them."""
    chat_template: str | None


def read_study(path: Path | None, flags: Mapping[str, Any] = {}) -> "MsmabRunSettings":
    """Read a study file, if there is one, and apply the command line's flags to it.

    A flag replaces the study file's setting of the same name, even where a model sets its own. The
    exception is --model-args, which is merged into `model_args`.
    """
    file = StudyFile.read(path) if path else StudyFile(YamlFile(Path()), StudyConfig())
    entries = {
        section: dict(enumerate(map(parse, flags[section])))
        for section, parse in (
            ("adapters", _parse_adapter_flag),
            ("references", _parse_reference_flag),
        )
        if section in flags
    }
    return MsmabRunSettings(file, StudyConfig.from_arguments({**flags, **entries}))


class MsmabRunSettings:
    """All that `msmab run` needs: the study file's settings with the flags applied.

    The models, arms and paths that they name are already read and resolved.
    """

    def __init__(self, file: StudyFile, given: StudyConfig) -> None:
        values = {name: getattr(given, name) for name in given.model_fields_set}
        self.study = study = file.with_flags(values)
        self.config = config = study.config
        self.output = study.output
        self.file = None
        """The study file as later commands read it, if there is one."""
        if file.yaml.content is not None:
            self.file = file.with_flags({k: v for k, v in values.items() if k in NO_EFFECT_ON_RUNS})

        self.models = list(_read_models(study, file, given))
        self.adapters = list(_read_adapters(study, [model.entry for model in self.models]))
        is_on_tinker = any(ON_TINKER.search(adapter.entry.source) for adapter in self.adapters)
        self.server = config.server or (TINKER if is_on_tinker else None)
        """vLLM's address, or `tinker`. It is None if the models are loaded here."""
        if self.server and config.generate:
            fix = "For a server's written answers, use --reference MODEL@URL in a run of its own."
            raise refusal("bad-option", "a server only scores, and takes no --generate", fix=fix)
        if is_on_tinker and self.server == TINKER and not self.models:
            last = self.adapters[-1]
            base = ask_tinker_for_base_model(
                last.entry, last.stack[0], read_model_arguments(config)
            )
            with_base = study.with_flags({"models": {0: ModelKeys(source=base)}})
            self.models = list(_read_models(with_base, file, given))
        self.references = []
        for entry, keys, place in study.read_entries("references"):
            with study.add_yaml_line_to_errors(*place):
                self.references.append(ApiReferenceModel(entry, keys, read_model_arguments(keys)))
        named = [study.read_arm(one, name) for one in ARM_SECTIONS for name in getattr(config, one)]
        # An error about the arms cites the study file's line for `personas`, `systems` or
        # `conversations`, whichever of these is the first that it has.
        with study.add_yaml_line_to_errors("personas", *ARM_SECTIONS):
            self.arms = list_study_arms(config.personas, named)
        self.batteries, self.wordings = study.find_batteries(), study.read_wordings()
        # --limit or --sample overrides both keys in the study file, since they exclude each other.
        subset = ScenarioSubset(given.limit, given.sample)
        self.subset = subset if subset.kind else file.read_scenario_subset()
        self.verify = EVERY_PROMPT if config.verify == "all" else config.verify or 0
        """How many prompts of each cell are scored again by the plain definition."""

        about_answers = config.dump_non_defaults(GenerationOptions)
        if not config.generate and (self.references or about_answers):
            flag = next(iter(about_answers), "reference").replace("_", "-")
            fix = "Add --generate N, or generate to the study."
            raise refusal("bad-option", f"--{flag} is about written answers", fix=fix)
        self.decoding = config.make_decoding() if config.generate else None


def read_model_arguments(keys: Any) -> dict[str, Any]:
    """Parse the `model_args` of a study file or an entry, and add its `dtype` and `device`."""
    given = keys.model_args
    arguments = parse_model_args(given) if isinstance(given, str) else dict(given)
    for name in ("dtype", "device"):
        if (value := getattr(keys, name, None)) and arguments.setdefault(name, value) != value:
            raise refusal("bad-option", f"--{name} and --model-args disagree")
    return arguments


def _parse_adapter_flag(text: str) -> dict[str, str]:
    """Read [NAME=]SOURCE[+SOURCE...]. A folder such as runs/lr=1e-4 holds an '=' of its own."""
    name, _, rest = text.partition("=")
    is_named = name and rest and "/" not in name
    if is_named and not has_local_match(split_adapter_stack(text, has_local_match)[0]):
        return {"name": name, "source": rest}
    return {"source": text}


def _parse_reference_flag(text: str) -> dict[str, str]:
    if not (match := _REFERENCE_FLAG.fullmatch(text)):
        fix = "Write [NAME=]MODEL@URL, where the URL ends in /chat/completions."
        raise refusal("bad-option", "a --reference has no model or no URL", fix=fix)
    return match.groupdict()


def _read_models(
    study: StudyFile, file: StudyFile, given: StudyConfig
) -> Iterator[RequestedModelOrAdapter]:
    """Yield the study's models. A model's own keys override the study's; flags override both."""
    beside_file = file.yaml.path.parent
    with file.add_yaml_line_to_errors("model_args"):
        shared = _resolve_paths_in_model_arguments(file.config, beside_file)
    flagged = _resolve_paths_in_model_arguments(given, Path())
    for entry, keys, place in study.read_entries("models"):
        with study.add_yaml_line_to_errors(*place):
            arguments = shared | _resolve_paths_in_model_arguments(keys, beside_file) | flagged
        template = _resolve_chat_template_path(
            keys.chat_template or file.config.chat_template, beside_file
        )
        source = _resolve_path_or_hub_id(keys.source, study.find_base_folder_of_setting("models"))
        yield RequestedModelOrAdapter([source], entry, arguments, given.chat_template or template)


def _read_adapters(
    study: StudyFile, models: Sequence[StudyFileEntry]
) -> Iterator[RequestedModelOrAdapter]:
    folder = study.find_base_folder_of_setting("adapters")
    for entry, keys, place in study.read_entries("adapters"):
        unknown = [
            name for name in entry.models if not any(m.has_name_or_source(name) for m in models)
        ]
        # An adapter may list the base models that it is for. If --model replaced the study's
        # models, it is enough that one of those remains.
        if unknown and ("models" not in study.flags or unknown == entry.models):
            message = f"it is only for models that the study lacks: {join_first_few(unknown)}"
            fix = f"Use one of {join_first_few([model.name or model.source for model in models])}."
            raise study.yaml.make_error_at([*place, "models"], message, fix)
        with study.add_yaml_line_to_errors(*place):
            stack = [
                _resolve_path_or_hub_id(source, folder)
                for text in keys.source
                for source in split_adapter_stack(
                    text, lambda x: has_local_match(str(make_absolute_path(x, folder)))
                )
            ]
        arguments = (
            {"tokenizer": _resolve_path_or_hub_id(keys.tokenizer, folder)} if keys.tokenizer else {}
        )
        template = None if "chat_template" in study.flags else keys.chat_template
        yield RequestedModelOrAdapter(
            stack, entry, arguments, _resolve_chat_template_path(template, folder)
        )


def _resolve_paths_in_model_arguments(keys: LoadOptions, folder: Path) -> dict[str, Any]:
    arguments = read_model_arguments(keys)
    for name in filter(arguments.get, ("tokenizer", "delta")):
        arguments[name] = _resolve_path_or_hub_id(str(arguments[name]), folder)
    for name in filter(arguments.get, ("cache_dir", "offload_folder")):
        arguments[name] = str(make_absolute_path(str(arguments[name]), folder))
    return arguments


def _resolve_chat_template_path(text: str | None, folder: Path) -> str | None:
    return text if text is None or text == PLAIN else _resolve_path_or_hub_id(text, folder)


def _resolve_path_or_hub_id(source: str, folder: Path) -> str:
    """Resolve a source that was written relative to `folder` to a full path, or to a hub id.

    If `folder` is the working directory, the source is returned unchanged.
    """
    if folder == Path():
        return source
    path = str(make_absolute_path(source, folder))
    looks_local = source.startswith((".", "/", "~")) or is_template_file(source)
    if looks_local or os.path.isfile(path) or has_local_match(path):  # noqa: PTH113 (Path.is_file raises on long text)
        return path
    # The source is a hub id. `@main` is added if a folder in the working directory has the same
    # name, so that this folder is not loaded by mistake.
    return f"{source}@main" if has_local_match(source) else source
