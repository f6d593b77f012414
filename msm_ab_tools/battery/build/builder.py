"""`msmab build`: source in; battery and provenance record out."""

import json
import os
import re
import subprocess
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from msm_ab_tools import __version__
from msm_ab_tools.battery import provenance
from msm_ab_tools.battery.build.assemble import assemble
from msm_ab_tools.battery.build.columns import detect_layout, find_roles, require_layout
from msm_ab_tools.battery.build.layouts import BadRow, Converter
from msm_ab_tools.battery.build.options import BuildOptions, Layout
from msm_ab_tools.battery.build.tables import read_records
from msm_ab_tools.battery.catalog import KNOWN, battery_name, file_name
from msm_ab_tools.battery.known import check_known
from msm_ab_tools.battery.lint import lint, read_value_words
from msm_ab_tools.battery.model import Battery
from msm_ab_tools.battery.origin import identify
from msm_ab_tools.battery.read import DEFAULT_POLES, inspect_battery
from msm_ab_tools.battery.rows import Row
from msm_ab_tools.files import json_bytes, read_bytes, sha256, write_files
from msm_ab_tools.findings import Finding, finding, raise_on_error, refusal

_BUNDLED_NOTES = {
    "axis": "bundled: model-written for msm-ab, with ids of its own. "
    "Scores are not comparable with scores on the published items.",
    "in-domain": "bundled: the protocol's two lists of cheeses, crossed by msm-ab.",
}


@dataclass(frozen=True)
class Built:
    battery: Battery
    layout: Layout
    skipped: int
    findings: list[Finding]


def build_battery(source: Path, name: str, output: Path, options: BuildOptions) -> Built:
    name = _checked_name(name, options)
    if re.search("[\ud800-\udfff]", json.dumps([str(source), vars(options)], ensure_ascii=False)):
        raise refusal("bad-option", "an option or the source's name is not valid UTF-8")
    data = read_bytes(source)
    findings: list[Finding] = []

    def is_header(names: list[str]) -> bool:
        return detect_layout(find_roles(names, options), options) is not None

    records = read_records(data, source, is_header, findings)
    columns = list(dict.fromkeys(column for record in records for column in record.cells))
    if not columns:
        raise refusal("source-layout", f"no row can be read: {records[0].problem}", source)
    layout, roles = require_layout(columns, options, source)
    converter = Converter(roles)
    rows, unusable = assemble(converter.convert(records, layout), name, layout, options, source)
    bad_rows = sorted(converter.bad_rows + unusable)
    code = "source-row-skipped" if options.skip_bad else "source-row"
    findings += [finding(code, row.reason, source, row.line) for row in bad_rows]
    if not rows:
        findings.append(finding("file-empty", "no row of the source can be used", source))
    if name in KNOWN:
        findings += check_known(KNOWN[name], rows, source)
    raise_on_error(findings)

    path = output / file_name(name)
    if path.resolve() == source.resolve():
        raise refusal("bad-option", "the battery would replace its source", path)
    content = "".join(json.dumps(row.fields, ensure_ascii=False) + "\n" for row in rows).encode()
    record = _describe_battery(name, content, rows, output, options)
    record |= _describe_source(source, data, layout, bad_rows, output, options)
    record_path = output / provenance.record_name(name)
    write_files({path: content, record_path: json_bytes(record)}, overwrite=options.force)

    battery = inspect_battery(path)
    findings += battery.findings + lint(battery, read_value_words())
    return Built(battery, layout, len(bad_rows), findings)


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
    return name


def _describe_battery(
    name: str, content: bytes, rows: list[Row], output: Path, options: BuildOptions
) -> dict[str, Any]:
    known = KNOWN.get(name)
    poles = (known.keyed_pole, known.other_pole) if known else DEFAULT_POLES
    kind = known.kind if known else "in-domain" if options.in_domain else "axis"
    battery_set, _ = identify(name, content, output)
    return {
        "format": provenance.FORMAT,
        "format_version": provenance.FORMAT_VERSION,
        "battery": name,
        "battery_set": battery_set,
        "note": _BUNDLED_NOTES[kind] if battery_set == "bundled" else None,
        "file": file_name(name),
        "sha256": sha256(content),
        "kind": kind,
        "keyed_pole": options.keyed_pole or poles[0],
        "other_pole": options.other_pole or poles[1],
        "rows": len(rows),
        "categories": provenance.category_counts([row.scenario for row in rows]),
    }


def _describe_source(
    source: Path,
    data: bytes,
    layout: Layout,
    bad_rows: list[BadRow],
    output: Path,
    options: BuildOptions,
) -> dict[str, Any]:
    try:
        location = Path(os.path.relpath(source, output)).as_posix()
    except ValueError:  # another drive on Windows
        location = source.name
    return {
        "source": {
            "dataset": options.dataset,
            "revision": options.revision,
            "file": location,
            "sha256": sha256(data),
            "layout": layout.value,
        },
        "skipped": {"count": len(bad_rows), "rows": [row._asdict() for row in bad_rows]},
        "built_with": {"msm_ab": __version__, "commit": _commit_at(source.parent)},
    }


def _commit_at(folder: Path) -> str | None:
    """The commit of the git checkout that holds the source, if there is one."""
    try:
        command = ["git", "rev-parse", "--verify", "HEAD"]
        done = subprocess.run(command, cwd=folder, capture_output=True, text=True, check=True)
    except (OSError, subprocess.CalledProcessError):
        return None
    return done.stdout.strip()
