"""Reading a user's YAML file into a pydantic model, with a line for every mistake.

Every value is read as text, and the model decides what it is. So a name such as `no` stays a name.
"""

import re
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

import yaml
from pydantic import TypeAdapter, ValidationError

from msm_ab_tools.core.findings import CheckFailed, MsmAbError, finding, refusal
from msm_ab_tools.core.options import UnquotedYamlText, explain_validation_error
from msm_ab_tools.io.files import MIB, read_text

MAX_YAML_BYTES = MIB
MAX_YAML_DEPTH = 16
MAX_YAML_VALUES = 20_000
"""The most values that a YAML file may have, counted after its aliases are expanded."""

KeyPath = tuple[str | int, ...]
"""The keys and list positions that lead to a value."""

_LOADER = getattr(yaml, "CBaseLoader", yaml.BaseLoader)
_REPAIR_SYNTAX = "Repair that line. Indent with spaces, and quote text that holds ': ', '#' or '{'."
_PLAIN_TAGS = [f"tag:yaml.org,2002:{kind}" for kind in ("str", "seq", "map")]
# This finds no-break spaces, which come with text pasted from a web page, in the places where YAML
# needs an ordinary space.
_NO_BREAK_SPACE = re.compile(r"(^ *-?|:)\xa0|\xa0$", re.MULTILINE)


@dataclass
class YamlFile:
    path: Path
    content: Any = None
    """The file's content as lists, dicts and strings, before any is converted to a number."""
    lines: dict[KeyPath, int] = field(default_factory=dict)

    def parse(self, kind: Any) -> Any:
        """Validate the file's content as the type `kind`, and report each mistake's line."""
        try:
            return TypeAdapter(kind).validate_python(self.content)
        except ValidationError as error:
            mistakes = {
                self._keep_keys_present_in_file(one["loc"]): one for one in reversed(error.errors())
            }
        # If a setting accepts several types, such as a string or a mapping, pydantic reports an
        # error for each type. We keep only the most deeply nested errors, since they belong to the
        # type that the user meant.
        outer = {place[:length] for place in mistakes for length in range(len(place))}
        findings = []
        for place, line in self.lines.items():
            if place in mistakes and place not in outer:
                problem, fix = explain_validation_error(mistakes[place], kind)
                message = f"{'.'.join(map(str, place)) or 'the file'} {problem}"
                findings.append(finding("file-invalid", message, self.path, line, fix=fix))
        raise CheckFailed(findings)

    def make_error_at(self, place: Sequence[str | int], message: str, fix: str) -> MsmAbError:
        return refusal("file-invalid", message, self.path, self._find_line(place), fix=fix)

    @contextmanager
    def locate_errors_at(self, *place: str | int) -> Iterator[None]:
        """Add this file and the line of `place` to any error in the block that names no file."""
        try:
            yield
        except MsmAbError as error:
            raise type(error)(
                item
                if item.path
                else replace(item, path=str(self.path), line=self._find_line(place))
                for item in error.findings
            ) from None

    def _find_line(self, place: Sequence[str | int]) -> int:
        return self.lines[self._keep_keys_present_in_file(place)]

    def _keep_keys_present_in_file(self, key_path: Sequence[str | int]) -> KeyPath:
        """Reduce an error's location, such as ("models", 0, "name"), to the keys in the file.

        Only those have a line number. For example, if the file gives one model in place of a list,
        the index 0 is dropped.
        """
        written: KeyPath = ()
        for step in key_path:
            if (*written, step) in self.lines:
                written += (step,)
        return written


def read_yaml(path: Path) -> YamlFile:
    text, file = read_text(path, MAX_YAML_BYTES), YamlFile(path)
    try:
        _check_size_before_loading(text, path)
        root = yaml.compose(text, _LOADER)
    except yaml.MarkedYAMLError as error:
        _refuse_no_break_space(text, path, 1)
        # An unclosed bracket is only noticed after the last line.
        line = min(error.problem_mark.line, text.rstrip().count("\n")) + 1
        raise refusal(
            "file-invalid", f"not valid YAML: {error.problem}", path, line, fix=_REPAIR_SYNTAX
        ) from None
    except yaml.reader.ReaderError as error:
        raise refusal(
            "file-invalid", f"not valid YAML: {error.reason}", path, fix=_REPAIR_SYNTAX
        ) from None
    if root is None:
        raise refusal("file-unparsable", "the file holds only comments", path)
    file.content = _convert_node(root, root, (), file)
    return file


def _refuse_no_break_space(text: str, path: Path, first_line: int) -> None:
    if found := _NO_BREAK_SPACE.search(text):
        message = "this line has a no-break space (U+00A0), which YAML does not take for a space"
        line = first_line + text.count("\n", 0, found.start())
        raise refusal("file-invalid", message, path, line, fix="Type a plain space in its place.")


def _check_size_before_loading(text: str, path: Path) -> None:
    """Check the limits on size and depth while streaming, since deep nesting would crash PyYAML."""
    depth = 0
    for count, event in enumerate(yaml.parse(text, _LOADER)):
        depth += isinstance(event, yaml.CollectionStartEvent)
        depth -= isinstance(event, yaml.CollectionEndEvent)
        # The parser emits at most three events for each value (its key, start and end), so a third
        # of the events is a low estimate of the number of values.
        _check_count_and_depth(count // 3, depth, path, event.start_mark.line + 1)


def _check_count_and_depth(values: int, depth: int, path: Path, line: int) -> None:
    if values > MAX_YAML_VALUES or depth > MAX_YAML_DEPTH:
        limits = f"{MAX_YAML_VALUES:,} values and {MAX_YAML_DEPTH} levels"
        fix = "Use a pattern such as seed{seed} for many sources, and fewer aliases."
        raise refusal(
            "file-invalid", f"the file is past the limit of {limits}", path, line, fix=fix
        )


def _convert_node(node: Any, key: Any, place: KeyPath, file: YamlFile) -> Any:
    """Turn a PyYAML node into lists, dicts and text, and record the line of each value's key."""
    line = file.lines[place] = key.start_mark.line + 1
    _check_count_and_depth(len(file.lines), len(place), file.path, line)
    if node.tag not in _PLAIN_TAGS:
        fix = "Remove it, or put the value in quotes."
        raise refusal("file-invalid", f"the tag {node.tag} is not read", file.path, line, fix=fix)
    if isinstance(node, yaml.SequenceNode):
        return [_convert_node(item, item, (*place, n), file) for n, item in enumerate(node.value)]
    if isinstance(node, yaml.MappingNode):
        return _convert_mapping_node(node, place, file)
    if node.style:
        return node.value
    _refuse_no_break_space(node.value, file.path, node.start_mark.line + 1)
    return None if node.value in ("", "~") else UnquotedYamlText(node.value)


def _convert_mapping_node(node: Any, place: KeyPath, file: YamlFile) -> dict[str, Any]:
    content: dict[str, Any] = {}
    merged: dict[str, Any] = {}
    for key, value in node.value:
        name, line = key.value, key.start_mark.line + 1
        if not isinstance(name, str):
            raise refusal("file-invalid", "a key is not text", file.path, line, fix=_REPAIR_SYNTAX)
        _refuse_no_break_space(name, file.path, line)
        if name in content:
            raise refusal(
                "file-invalid",
                f"the key {name!r} is repeated",
                file.path,
                line,
                fix="Keep one of the two.",
            )
        # YAML's merge key, as in `<<: *shared`, brings in the keys that the mapping lacks.
        if name == "<<" and isinstance(value, yaml.MappingNode):
            merged |= _convert_node(value, key, (*place, f"<<{key.start_mark.index}"), file)
        else:
            content[name] = _convert_node(value, key, (*place, name), file)
    return merged | content
