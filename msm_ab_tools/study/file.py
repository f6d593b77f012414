"""From a study file to the settings of its sweep. Here its sources are looked for on disk."""

from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

from msm_ab_tools.core.arm import study_arms
from msm_ab_tools.core.findings import listing
from msm_ab_tools.core.study_config import LoadOptions, TemplateOptions
from msm_ab_tools.models.patterns import has_local_match
from msm_ab_tools.models.prompting import is_template_file
from msm_ab_tools.models.spec import split_stack
from msm_ab_tools.prompt.template import PLAIN
from msm_ab_tools.runs.study_file import ARM_SECTIONS, Entry, StudyFile
from msm_ab_tools.study.references import Reference
from msm_ab_tools.study.settings import Choice, Settings, model_arguments


def read_study(path: Path) -> Settings:
    file = StudyFile.read(path)
    config, at = file.config, file.yaml.at
    models, references = [], []
    for entry, keys, place in file.entries("models"):
        with at(*place):
            stack = [_locate(file, keys.source)]
            models.append(Choice(stack, entry, _arguments(file, keys), _template(file, keys)))
    for entry, keys, place in file.entries("references"):
        with at(*place):
            references.append(Reference(entry, keys, model_arguments(keys)))
    systems, conversations = (
        [file.arm(section, name) for name in getattr(config, section)] for section in ARM_SECTIONS
    )
    # An error about the arms gets the line of the first of these sections that the file has.
    with at("personas", *ARM_SECTIONS):
        study_arms(config.personas, [*systems, *conversations])
    with at("model_args"):
        arguments = _arguments(file, config)
    return Settings(
        config,
        file.output,
        file,
        models,
        list(_adapters(file, [model.entry for model in models])),
        references,
        systems,
        conversations,
        file.battery_sources(),
        file.subset(),
        file.wordings(),
        _template(file, config),
        arguments,
    )


def _adapters(file: StudyFile, models: Sequence[Entry]) -> Iterator[Choice]:
    for entry, keys, place in file.entries("adapters"):
        for name in entry.models:
            if not any(model.is_called(name) for model in models):
                fix = f"Use one of {listing([model.name or model.source for model in models])}."
                raise file.yaml.mistake([*place, "models"], f"the study has no model {name!r}", fix)
        with file.yaml.at(*place):
            stack = [
                _locate(file, source)
                for text in keys.source
                for source in split_stack(text, lambda x: has_local_match(str(file.full_path(x))))
            ]
        arguments = {"tokenizer": _locate(file, keys.tokenizer)} if keys.tokenizer else {}
        yield Choice(stack, entry, arguments, _template(file, keys))


def _arguments(file: StudyFile, keys: LoadOptions) -> dict[str, Any]:
    arguments = model_arguments(keys)
    for name in filter(arguments.get, ("tokenizer", "delta")):
        arguments[name] = _locate(file, str(arguments[name]))
    for name in filter(arguments.get, ("cache_dir", "offload_folder")):
        arguments[name] = str(file.full_path(str(arguments[name])))
    return arguments


def _template(file: StudyFile, keys: TemplateOptions) -> str | None:
    text = keys.chat_template
    if text is None or text == PLAIN:
        return text
    path = file.full_path(text)
    return str(path) if is_template_file(text) or path.is_file() else _locate(file, text)


def _locate(file: StudyFile, source: str) -> str:
    """The source as a path beside the study file, or else as a place on the hub."""
    if has_local_match(path := str(file.full_path(source))) or source.startswith((".", "/", "~")):
        return path
    # It is on the hub, even if the working directory has a folder of that name.
    return f"{source}@main" if has_local_match(source) else source
