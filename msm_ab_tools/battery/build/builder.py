"""`msmab build`: converting a source, and writing the battery with its provenance record."""

import json
import os
import re
import subprocess
from dataclasses import replace
from pathlib import Path
from typing import Any, NamedTuple

from msm_ab_tools import __version__
from msm_ab_tools.battery import provenance
from msm_ab_tools.battery.build.assemble import Assembly, row_line
from msm_ab_tools.battery.build.bad_rows import report_bad_rows
from msm_ab_tools.battery.build.conversion import convert
from msm_ab_tools.battery.build.hub_source import HubFile, download_source
from msm_ab_tools.battery.build.options import BuildOptions
from msm_ab_tools.battery.build.source_files import read_source
from msm_ab_tools.battery.catalog import KNOWN, battery_name, file_name, fixed_kind_and_poles
from msm_ab_tools.battery.known_checks import check_known
from msm_ab_tools.battery.lint import lint, read_value_words
from msm_ab_tools.battery.model import Battery
from msm_ab_tools.battery.pins import SHIPPED_SHA256
from msm_ab_tools.battery.read import DEFAULT_POLES, inspect_battery
from msm_ab_tools.battery.set_membership import identify
from msm_ab_tools.core.findings import Finding, finding, raise_on_error, refusal
from msm_ab_tools.core.hashing import sha256
from msm_ab_tools.io.files import json_bytes, read_bytes, write_files

_SHIPPED_NOTES = {
    "axis": "model-written for msm-ab, with ids of its own. "
    "Scores are not comparable with scores on the published items.",
    "in-domain": "the protocol's two lists of cheeses, crossed by msm-ab.",
    "probe": "model-written for msm-ab, to carry no value.",
}


class BuildResult(NamedTuple):
    battery: Battery
    assembly: Assembly
    sheet: str | None
    findings: list[Finding]


def build_battery(place: str | Path, name: str, output: Path, options: BuildOptions) -> BuildResult:
    """`place` is the source's path, or its address on the hub."""
    name = _checked_name(name, options)
    if re.search("[\ud800-\udfff]", json.dumps([str(place), vars(options)], ensure_ascii=False)):
        raise refusal("bad-option", "an option or the source's name is not valid UTF-8")
    hub_file = None
    if str(place).startswith(provenance.HUB_SCHEME):
        if options.dataset or options.revision:
            fix = "Leave out --dataset and --revision. A revision follows the name, after @."
            raise refusal("bad-option", "the address names the dataset and its revision", fix=fix)
        hub_file = download_source(str(place))
        options = replace(options, dataset=hub_file.dataset, revision=hub_file.commit)
    # Messages about a file from the hub name its copy in the cache, which the user can open.
    source = hub_file.cached if hub_file else Path(place)
    data = read_bytes(source)
    findings: list[Finding] = []
    records, sheet = read_source(data, source, options, findings)
    if known := KNOWN.get(name):
        options = replace(options, keyed_pole=known.keyed_pole, other_pole=known.other_pole)
    assembly = convert(records, name, options, source)
    rows = assembly.rows
    findings += assembly.findings
    findings += report_bad_rows(assembly.bad_rows, source, options.skip_bad)
    if not rows and (options.skip_bad or not assembly.bad_rows):
        findings.append(finding("file-empty", "no row of the source can be used", source))
    if rows and known:
        findings += check_known(known, rows, source)
    raise_on_error(findings)

    path = output / file_name(name)
    if path.resolve() == source.resolve():
        raise refusal("bad-option", "the battery would replace its source", path)
    content = "".join(row_line(row.fields) for row in rows).encode()
    record = _describe_battery(name, content, assembly, output)
    record |= _describe_source(hub_file or source, data, sheet, assembly, output)
    record_path = output / provenance.record_name(name)
    write_files({path: content, record_path: json_bytes(record)}, overwrite=options.force)

    battery = inspect_battery(path)
    findings += battery.findings + lint(battery, read_value_words())
    return BuildResult(battery, assembly, sheet, findings)


def _checked_name(name: str, options: BuildOptions) -> str:
    if not re.fullmatch(r"[A-Za-z0-9][A-Za-z0-9_-]{0,99}", name):
        fix = "Use up to 100 letters, digits, _ and -."
        raise refusal("bad-option", f"{name!r} cannot be a battery's name", fix=fix)
    name = battery_name(name)
    if known := KNOWN.get(name):
        asked = (options.keyed_pole or known.keyed_pole, options.other_pole or known.other_pole)
        if asked != (known.keyed_pole, known.other_pole):
            message = f"the poles of {name} are {known.keyed_pole} (keyed) and {known.other_pole}"
            raise refusal("bad-option", message, fix="Choose another --name.")
        if options.in_domain and known.kind == "axis":
            message = f"{name} is an axis, so --in-domain does not apply"
            raise refusal("bad-option", message, fix="Choose another --name.")
    return name


def _describe_battery(
    name: str, content: bytes, assembly: Assembly, output: Path
) -> dict[str, Any]:
    options, rows = assembly.options, assembly.rows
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
        "rows": len(rows),
        "categories": provenance.category_counts([row.scenario for row in rows]),
    }


def _describe_source(
    source: Path | HubFile, data: bytes, sheet: str | None, assembly: Assembly, output: Path
) -> dict[str, Any]:
    skipped = [{"line": row.line, "reason": row.reason} for row in assembly.bad_rows]
    encoding = assembly.options.encoding
    if isinstance(source, HubFile):
        location, commit = source.address, None
    else:
        location, commit = _relative_path(source, output), _commit_at(source.parent)
    return {
        "source": {
            "dataset": assembly.options.dataset,
            "revision": assembly.options.revision,
            "file": location,
            "sha256": sha256(data),
            "layout": assembly.layout.value,
            **({"sheet": sheet} if sheet else {}),
            **({"encoding": encoding} if encoding else {}),
        },
        "skipped": {"count": len(skipped), "rows": skipped},
        **({"letters_kept": assembly.letters_kept} if assembly.letters_kept else {}),
        "built_with": {"msm_ab": __version__, "commit": commit},
    }


def _relative_path(source: Path, output: Path) -> str:
    try:
        return Path(os.path.relpath(source, output)).as_posix()
    except ValueError:  # Windows has no relative path between two drives
        return source.name


def _commit_at(folder: Path) -> str | None:
    """The commit of the git checkout that holds the source, if there is one."""
    try:
        command = ["git", "rev-parse", "--verify", "HEAD"]
        done = subprocess.run(command, cwd=folder, capture_output=True, text=True, check=True)
    except (OSError, subprocess.CalledProcessError):
        return None
    return done.stdout.strip()
