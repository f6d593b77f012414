"""Taking the author's folders out of a record, without changing what its run is called."""

import re
from collections.abc import Iterable, Sequence
from fnmatch import fnmatchcase
from pathlib import PureWindowsPath
from typing import Any

from msm_ab_tools.core.naming import pattern_regex
from msm_ab_tools.runs.run import Study

_SEPARATOR = re.compile(r"[/\\]+")
# It matches "/home/ada/model" and "C:\\runs\\a", but not "org/model" or "/tmp".
_PATH_IN_TEXT = (
    r"(?<![^\s'\"=(+,])"  # the start of a word
    r"(?:~|[A-Za-z]:)?"  # the home folder, or a drive
    r"(?:[/\\][^\s/\\'\",;<>]+){2,}"  # two names or more, each after a slash
)


class PathHider:
    """Gives each folder on a local path a number, unless a label or a contrast needs its name.

    Equal folders get equal numbers, so paths are still told apart, and grouped, as before.
    """

    def __init__(self, study: Study) -> None:
        infos = [result.record.model for result in study.stored]
        paths = {place.path for info in infos for place in info.places}
        paths.update(result.record.prompts.template_source for result in study.stored)
        paths.update(one.declared_base or "" for info in infos for one in info.adapters)
        known = sorted(filter(_is_local, paths), key=lambda path: (-len(path), path))
        self._paths = re.compile("|".join([*map(re.escape, known), _PATH_IN_TEXT]))
        self._numbers: dict[str, str] = {}
        self._names = [
            f"/{name}".replace("+", "/")
            for run in study.runs
            for name in (run.name, run.model, run.family)
        ]
        globs = [glob for one in study.contrasts.values() for glob in (one.groups or {}).values()]
        self._globs = [piece for glob in globs for piece in glob.split("/") if piece.strip("*")]
        self._matched = {
            folder
            for info in infos
            for pattern in (info.pattern, info.adapter_pattern)
            for place in info.places
            for folder in _matched_folders(place.path, pattern or "")
        }

    def hide(self, value: Any) -> Any:
        """A copy of nested values, with every local path in their texts changed."""
        if isinstance(value, dict):
            return {name: self.hide(item) for name, item in value.items()}
        if isinstance(value, list | tuple):
            return list(map(self.hide, value))
        is_text = isinstance(value, str)
        return (
            self._paths.sub(lambda found: self.hide_folders(found[0]), value) if is_text else value
        )

    def hide_folders(self, path: str) -> str:
        *folders, last = _SEPARATOR.split(path.strip("/\\"))
        return "/".join([*map(self._folder, folders), last])

    def _folder(self, name: str) -> str:
        if name not in self._numbers:
            is_shown = any(f"/{name}/" in shown for shown in self._names)
            is_globbed = any(fnmatchcase(name, glob) for glob in self._globs)
            is_kept = is_shown or is_globbed or name in self._matched or name == ".."
            self._numbers[name] = name if is_kept else f"folder{len(self._numbers) + 1}"
        return self._numbers[name]


def _is_local(path: str) -> bool:
    return len(path) > 1 and (bool(PureWindowsPath(path).anchor) or path.startswith(("~", "../")))


def _matched_folders(path: str, pattern: str) -> Iterable[str]:
    """The folders at the end of the path that a stage of the pattern spells out."""
    folders: Sequence[str] = _SEPARATOR.split(path)
    for stage in pattern.split("+"):
        end = folders[-stage.count("/") - 1 :]
        if re.fullmatch(pattern_regex(stage), "/".join(end)):
            yield from end
