"""`msmab build`: converting a source, and writing the battery with its provenance record."""

import subprocess
from collections import Counter
from dataclasses import replace
from pathlib import Path
from typing import Any, NamedTuple

from msm_ab_tools import __version__
from msm_ab_tools.battery import provenance
from msm_ab_tools.battery.build.assemble import AssembledBattery, format_row_as_json_line
from msm_ab_tools.battery.build.hub_source import download_source
from msm_ab_tools.battery.build.options import BuildOptions
from msm_ab_tools.battery.build.source_files import read_source
from msm_ab_tools.battery.catalog import (
    CHEESE_STEM,
    KNOWN,
    decide_kind_and_poles,
    make_battery_file_name,
    parse_battery_name,
)
from msm_ab_tools.battery.lint import lint_battery, read_value_words
from msm_ab_tools.battery.model import Battery
from msm_ab_tools.battery.pins import SHIPPED_SHA256
from msm_ab_tools.battery.read import inspect_battery
from msm_ab_tools.battery.set_membership import identify_battery_set
from msm_ab_tools.core.findings import Finding, collect_errors, raise_on_error, refusal
from msm_ab_tools.core.hashing import sha256
from msm_ab_tools.io.files import (
    encode_as_json,
    expand_user_path,
    make_relative_path,
    read_bytes,
    write_files,
)

_SHIPPED_NOTES = {
    "axis": "model-written for msm-ab, with ids of its own. "
    "Scores are not comparable with scores on the published items.",
    "in-domain": "the protocol's two lists of cheeses, crossed by msm-ab.",
    "probe": "model-written for msm-ab, to carry no value.",
}


class BuildResult(NamedTuple):
    battery: Battery
    provenance: dict[str, Any]
    findings: list[Finding]


def build_battery(place: str, output: Path, options: BuildOptions) -> BuildResult:
    """Convert the source at `place`, a path or an hf:// address, and write the battery's files."""
    options = _fill_in_known_battery_options(options)
    path, address = expand_user_path(place), None
    if place.startswith(provenance.HUB_SCHEME):
        path, address, options = download_source(place, options)
    data = read_bytes(path)

    findings: list[Finding] = []
    with collect_errors(findings):
        source = read_source(data, path, options)
        assembly = AssembledBattery(source.rows, options)
        findings += assembly.findings
        if not assembly.rows and (options.skip_bad or not assembly.bad_rows):
            raise refusal("file-unparsable", "no row of the source can be used")
    # Findings name the local path. For a source on the hub, that is its copy in the cache, which
    # the user can open.
    findings = [replace(item, path=str(path)) for item in findings]
    raise_on_error(findings)

    target = output / make_battery_file_name(options.name)
    if target.resolve() == path.resolve():
        raise refusal("bad-option", "the battery would replace its source", target)
    content = "".join(format_row_as_json_line(row.fields) for row in assembly.rows).encode()
    battery_set, _ = identify_battery_set(options.name, content, output)
    asked = _drop_empty_fields(
        kind=options.in_domain and "in-domain",
        keyed_pole=options.keyed_pole,
        other_pole=options.other_pole,
    )
    kind, keyed_pole, other_pole = decide_kind_and_poles(options.name, battery_set, asked)
    skipped = [row._asdict() for row in assembly.bad_rows]
    record = {
        "format": provenance.FORMAT,
        "format_version": provenance.FORMAT_VERSION,
        "battery": options.name,
        "battery_set": battery_set,
        "note": f"{battery_set}: {_SHIPPED_NOTES[kind]}" if battery_set in SHIPPED_SHA256 else None,
        "file": target.name,
        "sha256": sha256(content),
        "kind": kind,
        "keyed_pole": keyed_pole,
        "other_pole": other_pole,
        "rows": len(assembly.rows),
        "categories": Counter(sorted(row.scenario.category for row in assembly.rows)),
        "source": {
            "dataset": options.dataset,
            "revision": options.revision,
            "file": address or make_relative_path(path, output),
            "sha256": sha256(data),
            "layout": assembly.layout,
            **_drop_empty_fields(
                sheet=source.sheet,
                hidden_rows=source.hidden_lines,
                encoding=options.encoding,
                dropped_columns=options.dropped_columns,
            ),
        },
        "skipped": {"count": len(skipped), "rows": skipped},
        **_drop_empty_fields(letters_kept=assembly.letters_kept),
        "built_with": {
            "msm_ab": __version__,
            "commit": None if address else _find_git_commit(path),
        },
    }
    record_path = output / provenance.make_provenance_file_name(options.name)
    write_files({target: content, record_path: encode_as_json(record)}, overwrite=options.force)

    battery = inspect_battery(target)
    findings += battery.findings + lint_battery(battery, read_value_words())
    return BuildResult(battery, record, findings)


def _fill_in_known_battery_options(options: BuildOptions) -> BuildOptions:
    """If the name is one of the protocol's six batteries, use its spelling, poles and wording."""
    settled: dict[str, Any] = {"name": parse_battery_name(options.name)}
    if known := KNOWN.get(settled["name"]):
        name, keyed, other, lists = known
        if (
            options.keyed_pole not in (None, keyed)
            or options.other_pole not in (None, other)
            or (options.in_domain and not lists)
        ):
            message = f"{name} is a known {known.kind} battery, of {keyed} (keyed) against {other}"
            raise refusal("bad-option", message, fix="Choose another --name.")
        settled |= {
            "keyed_pole": keyed,
            "other_pole": other,
            "instruction": options.instruction or known.instruction,
            "stem": options.stem or (lists and CHEESE_STEM),
        }
    return options.model_copy(update=settled)


def _drop_empty_fields(**fields: object) -> dict[str, object]:
    return {name: value for name, value in fields.items() if value}


def _find_git_commit(source: Path) -> str | None:
    """The commit of the git checkout that holds the source, if there is one."""
    try:
        command = ["git", "rev-parse", "--verify", "HEAD"]
        done = subprocess.run(command, cwd=source.parent, capture_output=True, text=True)
    except OSError:
        return None
    return done.stdout.strip() or None
