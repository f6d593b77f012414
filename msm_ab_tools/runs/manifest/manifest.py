"""The manifest: what `msmab run` found a study file to consist of. It lies in the output folder."""

import json
from collections.abc import Hashable, Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import asdict, dataclass, field, fields, replace
from pathlib import Path

from pydantic import TypeAdapter

from msm_ab_tools.battery.select import NamedSet
from msm_ab_tools.core.findings import MsmAbError, refusal
from msm_ab_tools.core.hashing import fingerprint, sha256
from msm_ab_tools.core.naming import Tag, tags_in
from msm_ab_tools.core.redaction import redact_text
from msm_ab_tools.io.files import read_bytes, read_json, relative_path, write_files
from msm_ab_tools.runs.identity.key import RunKey
from msm_ab_tools.runs.manifest.contents import NOT_AT_HAND, Contents
from msm_ab_tools.runs.manifest.study_file import Entry, StudyFile
from msm_ab_tools.runs.storage.record import ModelInfo
from msm_ab_tools.schemas import refuse_newer_format

FORMAT_VERSION = 1
FOLDER = "manifests"


@dataclass(frozen=True)
class ListedModel:
    """A model or an adapted model that some entries of the study file stood for."""

    entries: tuple[str, ...]
    """The id of the model's entry, and that of the adapter's if there is one."""
    info: ModelInfo
    key: RunKey
    """It has no arm and no wording."""
    frames: Mapping[str, str | None] = field(default_factory=dict)
    """The rest of the key in each arm, by the arm's hash. The baseline's hash is empty."""
    gen_kwargs: Sequence[tuple[str, str]] | None = None
    """The further settings of its replies, if they are known."""
    deleted: bool = False
    """A pattern matched it once, and its folder is gone."""

    @property
    def matched_tags(self) -> dict[str, Tag]:
        """The tags that its patterns gave it, and not its entries."""
        matched = tags_in(f"{self.info.pattern}{self.info.adapter_pattern}")
        return {name: self.info.all_tags[name] for name in matched if name in self.info.all_tags}

    @property
    def slot(self) -> Hashable:
        """Its place in the study, which stays the same when it is trained again."""
        return self.entries, frozenset(self.matched_tags.items())

    def named(self, entries: Sequence[Entry]) -> ModelInfo:
        """Its description, under the names and tags that its entries have today."""

        def tags(entry: Entry) -> dict[str, Tag]:
            matched = self.matched_tags.items()
            return {**entry.tags, **{k: tag for k, tag in matched if k in tags_in(entry.source)}}

        model, adapter = entries[0], entries[-1]
        info = replace(self.info, name=model.name, tags=tags(model))
        if len(entries) == 1:
            return info
        return replace(info, adapter_name=adapter.name, adapter_tags=tags(adapter))


@dataclass(frozen=True)
class Manifest:
    study: str
    """The path of the study file relative to the output folder, which a moved project keeps."""
    written: Contents
    """What the file listed at the time."""
    ran: Contents
    """What was run. It differs where flags replaced the file's keys."""
    battery_keys: str
    """A hash of the keys that chose the batteries, to tell an edit when they are not at hand."""
    models: Sequence[ListedModel]
    """Also those of entries that have left the file, since an entry may be put back."""

    def applied_to(self, file: StudyFile, today: Contents) -> tuple[Contents, list[str]]:
        """What the study consists of, and the sections in which flags still stand for the file."""
        known = {
            name: self.written.arms.get(name, digest) if digest == NOT_AT_HAND else digest
            for name, digest in today.arms.items()
        }
        today, flagged = replace(today, arms=known), []
        if today.wordings is None:
            today = replace(today, wordings=self.written.wordings or self.ran.wordings)
        are_missing = today.batteries is None or self._had_own_balanced_folder(file)
        if are_missing and battery_keys(file) == self.battery_keys:
            today = replace(today, batteries=self.written.batteries or self.ran.batteries)
        for section in (item.name for item in fields(Contents)):
            then, ran = getattr(self.written, section), getattr(self.ran, section)
            is_unedited = getattr(today, section) == then
            was_changed_by_flags = then != ran and (section, then) != ("batteries", None)
            if is_unedited and was_changed_by_flags:
                today = replace(today, **{section: ran})
                flagged.append(section)
        return today, flagged

    def _had_own_balanced_folder(self, file: StudyFile) -> bool:
        """Whether `balanced` was the user's folder when the study ran, and that is gone now."""
        sets = {info.set for info in self.written.batteries or ()}
        return NamedSet.BALANCED in file.battery_sources() and bool(sets) and "balanced" not in sets


def path_from_output(file: StudyFile) -> str:
    return relative_path(file.path.resolve(), file.output.resolve())


def battery_keys(file: StudyFile) -> str:
    # The hash tells `only: a` from `only: [a]`, so those two keys are taken as they are written.
    written, config = file.yaml.content.get, file.config
    return fingerprint([written("batteries"), written("only"), config.limit, config.sample])[:16]


def manifest_path(file: StudyFile) -> Path:
    return (
        file.output
        / FOLDER
        / f"study-{file.path.stem[:60]}-{sha256(path_from_output(file))[:8]}.json"
    )


def write_manifest(file: StudyFile, manifest: Manifest) -> None:
    """The old manifest stays until the new one is whole. An equal one is not written again."""
    parts = {name: getattr(manifest, name).to_json() for name in ("written", "ran")}
    content = json.loads(redact_text(json.dumps(vars(manifest) | parts, default=asdict)))
    stored = {"format_version": FORMAT_VERSION, "sha256": fingerprint(content), **content}
    path, data = manifest_path(file), json.dumps(stored).encode() + b"\n"
    if not path.is_file() or read_bytes(path) != data:
        write_files({path: data}, overwrite=True)


def find_manifest(file: StudyFile, today: Contents) -> Manifest | None:
    """The file's own manifest, or else that of a file from which it was renamed or copied."""
    if (path := manifest_path(file)).exists():
        return _read(path)
    for manifest in other_manifests(file):
        other = file.output / manifest.study
        is_nearby = not other.exists() or other.parent.samefile(file.path.parent)
        if is_nearby and manifest.written.stacks() == today.stacks():
            return manifest
    return None


def other_manifests(file: StudyFile) -> Iterator[Manifest]:
    """Those of the other study files that share the output folder, where they can be read."""
    for path in sorted({*(file.output / FOLDER).glob("study-*.json")} - {manifest_path(file)}):
        with suppress(MsmAbError):
            yield _read(path)


def _read(path: Path) -> Manifest:
    try:
        stored = read_json(path)
    except MsmAbError as error:
        raise refusal("manifest-damaged", error.findings[0].message, path) from None
    refuse_newer_format(stored, FORMAT_VERSION, path)
    content = dict(stored) if isinstance(stored, dict) else {}
    version, digest = content.pop("format_version", None), content.pop("sha256", None)
    if (version, digest) != (FORMAT_VERSION, fingerprint(content)):
        raise refusal("manifest-damaged", "it is not as `msmab run` wrote it", path)
    return TypeAdapter(Manifest).validate_python(content)
