"""Turning a `--wordings` value, which is `all`, some names or a file, into Wording objects."""

import re
from collections.abc import Sequence
from functools import cache
from pathlib import Path

from msm_ab_tools.core.findings import join_first_few, refusal
from msm_ab_tools.core.lists import as_list
from msm_ab_tools.core.wording import PROTOCOL, Wording
from msm_ab_tools.io.files import expand_user_path

WordingChoice = str | Path | Sequence[str | Path] | None


@cache
def load_bundled_wordings() -> dict[str, Wording]:
    from msm_ab_tools.io.wordings_file import read_wordings

    others = read_wordings(Path(__file__).with_name("wordings.yaml"))
    return {wording.name: wording for wording in (PROTOCOL, *others)}


def select_wordings(choice: WordingChoice, folder: Path = Path()) -> list[Wording]:
    """Return the protocol's wording and then the chosen ones. Paths are relative to `folder`."""
    if isinstance(choice, str) and not (folder / expand_user_path(choice)).is_file():
        choice = [part.strip() for part in choice.split(",")]
    chosen = {PROTOCOL.name: PROTOCOL}
    for text in as_list(choice):
        for wording in find_wordings_by_name_or_path(str(text), folder):
            if chosen.setdefault(wording.name, wording) != wording:
                fix = "Give each wording its own name."
                raise refusal("bad-option", f"two wordings are called {wording.name}", fix=fix)
    return list(chosen.values())


def find_wordings_by_name_or_path(text: str, folder: Path = Path()) -> list[Wording]:
    from msm_ab_tools.io.wordings_file import read_wordings

    bundled, path = load_bundled_wordings(), folder / expand_user_path(text)
    if text == "all":
        return list(bundled.values())
    if text in bundled:
        return [bundled[text]]
    if not re.search(r"[/.]", text) and not path.is_file():
        fix = f"Use all, a wordings file, or some of {join_first_few(list(bundled), 10)}."
        raise refusal("bad-option", f"there is no wording {text!r}", fix=fix)
    return read_wordings(path)
