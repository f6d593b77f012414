"""`msmab build`: converting a source, and writing the battery with its provenance record."""

import subprocess
from collections import Counter
from dataclasses import replace
from pathlib import Path
from typing import Any, NamedTuple

from msm_ab_tools import __version__
from msm_ab_tools.battery import provenance
from msm_ab_tools.battery.build.assemble import Assembly, assemble, report_bad_rows, row_line
from msm_ab_tools.battery.build.hub_source import download_source
from msm_ab_tools.battery.build.options import BuildOptions
from msm_ab_tools.battery.build.source_files import read_source
from msm_ab_tools.battery.catalog import KNOWN, battery_name, file_name, fixed_kind_and_poles
from msm_ab_tools.battery.lint import lint, read_value_words
from msm_ab_tools.battery.model import Battery
from msm_ab_tools.battery.pins import SHIPPED_SHA256
from msm_ab_tools.battery.read import DEFAULT_POLES, inspect_battery
from msm_ab_tools.battery.set_membership import identify
from msm_ab_tools.core.findings import Finding, gathering, raise_on_error, refusal
from msm_ab_tools.core.hashing import sha256
from msm_ab_tools.io.files import json_bytes, read_bytes, relative_path, user_path, write_files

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
    """`place` is the source's path, or its address on the hub."""
    options = _apply_known_battery(options)
    path, address = user_path(place), None
    if place.startswith(provenance.HUB_SCHEME):
        path, address, options = download_source(place, options)
    data = read_bytes(path)

    findings: list[Finding] = []
    with gathering(findings):
        source = read_source(data, path, options)
        assembly = assemble(source.rows, options)
        findings += assembly.findings
        findings += report_bad_rows(assembly.bad_rows, options.skip_bad)
        if not assembly.rows and (options.skip_bad or not assembly.bad_rows):
            raise refusal("file-unparsable", "no row of the source can be used")
    # For a file from the hub, this names its copy in the cache, which the user can open.
    findings = [replace(item, path=str(path)) for item in findings]
    raise_on_error(findings)

    target = output / file_name(options.name)
    if target.resolve() == path.resolve():
        raise refusal("bad-option", "the battery would replace its source", target)
    content = "".join(row_line(row.fields) for row in assembly.rows).encode()
    skipped = [{"line": row.line, "reason": row.reason} for row in assembly.bad_rows]
    record = _describe_battery(content, assembly, output) | {
        "source": {
            "dataset": options.dataset,
            "revision": options.revision,
            "file": address or relative_path(path, output),
            "sha256": sha256(data),
            "layout": assembly.layout,
            **_without_empty(
                sheet=source.sheet,
                hidden_rows=source.hidden_lines,
                encoding=options.encoding,
                dropped_columns=options.dropped_columns,
            ),
        },
        "skipped": {"count": len(skipped), "rows": skipped},
        **_without_empty(letters_kept=assembly.letters_kept),
        "built_with": {"msm_ab": __version__, "commit": None if address else _commit_at(path)},
    }
    record_path = output / provenance.record_name(options.name)
    write_files({target: content, record_path: json_bytes(record)}, overwrite=options.force)

    battery = inspect_battery(target)
    findings += battery.findings + lint(battery, read_value_words())
    return BuildResult(battery, record, findings)


def _apply_known_battery(options: BuildOptions) -> BuildOptions:
    """A known battery has its own spelling of its name, and its own poles."""
    settled = {"name": battery_name(options.name)}
    if known := KNOWN.get(settled["name"]):
        name, keyed, other, _ = known
        if options.keyed_pole not in (None, keyed) or options.other_pole not in (None, other):
            message = f"the poles of {name} are {keyed} (keyed) and {other}"
            raise refusal("bad-option", message, fix="Choose another --name.")
        if options.in_domain and known.kind == "axis":
            message = f"{name} is an axis, so --in-domain does not apply"
            raise refusal("bad-option", message, fix="Choose another --name.")
        settled |= {"keyed_pole": keyed, "other_pole": other}
    return options.model_copy(update=settled)


def _describe_battery(content: bytes, assembly: Assembly, output: Path) -> dict[str, Any]:
    options, name = assembly.options, assembly.options.name
    battery_set, _ = identify(name, content, output)
    kind, keyed_pole, other_pole = fixed_kind_and_poles(name, battery_set) or (
        "in-domain" if options.in_domain else "axis",
        options.keyed_pole or DEFAULT_POLES[0],
        options.other_pole or DEFAULT_POLES[1],
    )
    return {
        "format": provenance.FORMAT,
        "format_version": provenance.FORMAT_VERSION,
        "battery": name,
        "battery_set": battery_set,
        "note": f"{battery_set}: {_SHIPPED_NOTES[kind]}" if battery_set in SHIPPED_SHA256 else None,
        "file": file_name(name),
        "sha256": sha256(content),
        "kind": kind,
        "keyed_pole": keyed_pole,
        "other_pole": other_pole,
        "rows": len(assembly.rows),
        "categories": Counter(sorted(row.scenario.category for row in assembly.rows)),
    }


def _without_empty(**fields: object) -> dict[str, object]:
    return {name: value for name, value in fields.items() if value}


def _commit_at(source: Path) -> str | None:
    """The commit of the git checkout that holds the source, if there is one."""
    try:
        command = ["git", "rev-parse", "--verify", "HEAD"]
        done = subprocess.run(command, cwd=source.parent, capture_output=True, text=True)
    except OSError:
        return None
    return done.stdout.strip() or None
