"""Reading one battery file, and checking its rows, its provenance and which set it belongs to."""

from dataclasses import replace
from pathlib import Path
from typing import Any

from msm_ab_tools.battery import provenance
from msm_ab_tools.battery.catalog import KNOWN, decide_kind_and_poles, parse_battery_name
from msm_ab_tools.battery.known_checks import check_known_battery
from msm_ab_tools.battery.model import Battery, BatteryInfo, is_grid
from msm_ab_tools.battery.rows import read_rows
from msm_ab_tools.battery.set_membership import identify_battery_set
from msm_ab_tools.core.findings import collect_errors, finding, raise_on_error
from msm_ab_tools.core.hashing import sha256
from msm_ab_tools.io.files import decode_utf8_text, read_bytes

# In a published battery, findings with these codes are only infos, since users cannot fix a file
# that they downloaded.
_ADVICE_FOR_PUBLISHED = {
    "provenance-missing",
    "row-repeated",
    "row-system-prompt",
}


def load_battery(path: Path) -> Battery:
    """Read a battery for scoring. Any error in it is raised."""
    battery = inspect_battery(path, for_scoring=True)
    raise_on_error(battery.findings)
    return battery


def inspect_battery(path: Path, *, for_scoring: bool = False) -> Battery:
    """Read a battery, and list its faults in `findings`. Only an unreadable file raises."""
    data = read_bytes(path)
    name = parse_battery_name(path)
    rows, findings = read_rows(decode_utf8_text(data, path), path)
    scenarios = [row.scenario for row in rows]

    record_paths = [
        p for p in path.parent.iterdir() if provenance.parse_provenance_file_name(p) == name
    ]
    if not record_paths:
        message = f"there is no {provenance.make_provenance_file_name(name)} beside it"
        findings.append(finding("provenance-missing", message, path))
    recorded_hashes: set[str] = set()
    recorded: dict[str, Any] = {}
    for record_path in sorted(record_paths):
        with collect_errors(findings):
            record = provenance.read_provenance(record_path)
            recorded_hashes |= record.hashes
            recorded = recorded or record.fields
            findings += provenance.check_battery_against_record(record, data, scenarios, path)
            if not for_scoring:
                findings += provenance.check_source_hash(record)

    if name in KNOWN:
        # An edited copy of one of the protocol's batteries may still be scored. It then counts as
        # custom, and its differences are warnings instead of errors.
        departures = check_known_battery(KNOWN[name], rows, path)
        findings += (replace(f, severity="warning") if for_scoring else f for f in departures)

    battery_set, known_hash = identify_battery_set(name, data, path.parent)
    if battery_set == "published":
        findings = [
            replace(item, severity="info") if item.code in _ADVICE_FOR_PUBLISHED else item
            for item in findings
        ]
    digest = known_hash or provenance.find_matching_hash(data, recorded_hashes) or sha256(data)
    info = BatteryInfo(
        name,
        battery_set,
        digest,
        *decide_kind_and_poles(name, battery_set, recorded),
        len(rows),
        is_grid(scenarios),
    )
    lines = {row.scenario.id: row.line for row in rows}
    letters_kept = {row["id"] for row in recorded.get("letters_kept", [])}
    return Battery(info, path, scenarios, lines, findings, letters_kept)
