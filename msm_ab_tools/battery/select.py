"""Finding and loading the batteries that the name of a set, or a path, stands for."""

from collections.abc import Iterable, Sequence
from enum import StrEnum
from pathlib import Path

from msm_ab_tools.battery.catalog import make_display_sort_key, parse_battery_name
from msm_ab_tools.battery.model import Battery, BatteryInfo
from msm_ab_tools.battery.pins import EARLIER_BALANCED, EARLIER_BALANCED_SHA256, SHIPPED_SHA256
from msm_ab_tools.battery.read import load_battery
from msm_ab_tools.battery.set_membership import identify_battery_set
from msm_ab_tools.core.findings import (
    Finding,
    collect_errors,
    finding,
    join_first_few,
    raise_on_error,
    refusal,
)
from msm_ab_tools.core.lists import as_list
from msm_ab_tools.io.file_names import TASK_PREFIX, is_battery_file
from msm_ab_tools.io.files import expand_user_path, read_bytes, require_path, walk_files
from msm_ab_tools.locations import BALANCED_DIR, BUNDLED_DIR, EARLIER_BALANCED_DIR


class NamedSet(StrEnum):
    BUNDLED = "bundled"
    BALANCED = "balanced"
    EARLIER_BALANCED = EARLIER_BALANCED
    PUBLISHED = "published"


DEFAULT_SET = NamedSet.BALANCED
_EARLIER_SETS = [NamedSet.BUNDLED, NamedSet.EARLIER_BALANCED]


def find_named_set(source: str | Path, folder: Path = Path()) -> NamedSet | None:
    """Return the set of batteries that `source` names, or None if it is a path from `folder`."""
    if isinstance(source, NamedSet):
        return source
    # If the user has batteries at a path called `balanced` or `balanced-1`, that path is meant.
    is_balanced = source in (NamedSet.BALANCED, NamedSet.EARLIER_BALANCED)
    is_taken = is_balanced and bool(_list_battery_files_at(folder / source))
    return NamedSet(str(source)) if source in list(NamedSet) and not is_taken else None


def choose_sources_for_study(
    named: Sequence[str], stored: Iterable[BatteryInfo]
) -> tuple[list[str], list[Finding]]:
    """Choose a study's batteries: those that it names, or else the default set.

    A study whose stored results are on earlier items goes on with those, unless it has begun on
    today's, so that its runs stay comparable.
    """
    axes = [battery for battery in stored if battery.kind == "axis"]
    editions = {battery.edition for battery in axes}
    # Only a rewritten axis tells, since `balanced-1` has today's file of the US axis.
    has_begun_on_todays = any(
        battery.edition == DEFAULT_SET and battery.name in EARLIER_BALANCED_SHA256
        for battery in axes
    )
    sources = list(named or [DEFAULT_SET])
    candidates = [NamedSet.EARLIER_BALANCED] if named else _EARLIER_SETS
    kept = next((one for one in candidates if one in editions), None)
    if not kept or has_begun_on_todays or DEFAULT_SET not in sources:
        return sources, []
    notice = finding("earlier-edition", f"the study goes on with the items that it has, {kept}")
    return [kept if one is DEFAULT_SET else one for one in sources], [notice]


def select_batteries(
    sources: str | Path | Sequence[str | Path] = (), only: Sequence[str] = ()
) -> list[Battery]:
    """Load the batteries of one or more sources, or just those named in `only`.

    No source means the default set. Two batteries of one name stay apart, and one that is
    given twice counts once.
    """
    sources = as_list(sources) or [DEFAULT_SET]
    places = [find_named_set(source) or expand_user_path(source) for source in sources]
    files = [(name, path, one) for one in places for name, path in find_battery_files(one).items()]
    names = {name for name, _, _ in files}
    wanted = {_resolve_battery_name(text, names) for text in only} or names
    if unknown := sorted(wanted - names):
        message = (
            f"{join_first_few(sources)} has no battery {join_first_few(unknown)}; "
            f"it has {join_first_few(sorted(names), 10)}"
        )
        fix = "Name one of those. In lm_eval, score a file of your own with --tasks msm_ab_custom."
        raise refusal("bad-option", message, fix=fix)
    batteries: dict[BatteryInfo, Battery] = {}
    findings: list[Finding] = []
    for name, path, source in sorted(files, key=lambda file: make_display_sort_key(file[0])):
        if name in wanted:
            with collect_errors(findings):
                battery = load_battery(path)
                if source in SHIPPED_SHA256 and battery.info.set not in SHIPPED_SHA256:
                    fix = "Install msm-ab again, or score your version by its path."
                    raise refusal("hash-mismatch", f"this is not the {source} file", path, fix=fix)
                batteries.setdefault(battery.info, battery)
    raise_on_error(findings)
    return list(batteries.values())


def _resolve_battery_name(text: str, names: set[str]) -> str:
    """Return the battery that the user means, who may give its name, file name or lm_eval task."""
    name = parse_battery_name(text.removeprefix(TASK_PREFIX))
    return (
        name if name in names else parse_battery_name(text.removeprefix(f"{TASK_PREFIX}balanced_"))
    )


def find_battery_files(source: NamedSet | Path) -> dict[str, Path]:
    """Map the name of each battery in a set, or at a path, to its file."""
    if source is NamedSet.EARLIER_BALANCED:
        return find_battery_files(BALANCED_DIR) | find_battery_files(EARLIER_BALANCED_DIR)
    if isinstance(source, Path):
        require_path(source)
        paths = _drop_nested_balanced_set(_list_battery_files_at(source), source)
    elif source is NamedSet.PUBLISHED:
        from msm_ab_tools.battery.download import download

        paths = list(filter(is_battery_file, download()))
    elif source is NamedSet.BUNDLED:
        paths = list(BUNDLED_DIR.glob("*.jsonl"))
    else:
        # The two sets share the files of the cheese grids.
        paths = [*BALANCED_DIR.glob("*.jsonl"), *BUNDLED_DIR.glob("cheese_*.jsonl")]
    if not paths:
        raise refusal("nothing-to-check", "there is no battery (.jsonl) here", source)
    files: dict[str, Path] = {}
    for path in paths:
        if (other := files.setdefault(parse_battery_name(path), path)) != path:
            message = f"{other} is a battery of the same name"
            raise refusal("bad-option", message, path, fix="Give one of the two by its path.")
    return files


def _list_battery_files_at(place: Path) -> list[Path]:
    if place.is_dir():
        return [file for file in walk_files(place) if is_battery_file(file, below=place)]
    return [place] if place.exists() else []


def _drop_nested_balanced_set(paths: list[Path], place: Path) -> list[Path]:
    """If a folder has bundled batteries, leave out the balanced ones in its subfolders.

    This repository's `batteries/` folder holds both sets, and its path should select only the
    bundled set.
    """

    def belongs_to_set(battery_set: str, path: Path) -> bool:
        return (
            identify_battery_set(parse_battery_name(path), read_bytes(path), path.parent)[0]
            == battery_set
        )

    rest = [path for path in paths if path.parent == place or not belongs_to_set("balanced", path)]
    return rest if rest == paths or any(belongs_to_set("bundled", path) for path in rest) else paths
