"""Reading one battery file with all the checks that guard a score."""

from dataclasses import replace
from pathlib import Path

from msm_ab_tools.battery import provenance
from msm_ab_tools.battery.catalog import KNOWN, battery_name, fixed_kind_and_poles
from msm_ab_tools.battery.hashes import matching_hash
from msm_ab_tools.battery.known_checks import check_known
from msm_ab_tools.battery.model import Battery, BatteryInfo, Kind, is_grid
from msm_ab_tools.battery.rows import read_rows
from msm_ab_tools.battery.set_membership import identify
from msm_ab_tools.core.findings import Finding, finding, gathering, raise_on_error
from msm_ab_tools.core.hashing import sha256
from msm_ab_tools.io.files import decode, read_bytes

DEFAULT_POLES = ("keyed", "other")
# Users cannot change the published items, so there these findings are only advice.
_ADVICE_FOR_PUBLISHED = {
    "provenance-missing",
    "provenance-no-hash",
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
    name = battery_name(path)
    findings: list[Finding] = []
    rows = read_rows(decode(data, path), path, findings)
    scenarios = [row.scenario for row in rows]

    records = _read_records(path, findings)
    for record in records:
        findings += provenance.check_battery_hash(record, data, path)
        findings += provenance.check_counts(record, scenarios)
        if not for_scoring:
            with gathering(findings):
                findings += provenance.check_source(record)

    if name in KNOWN:
        # A variant of a known battery may be scored, as custom and with a warning.
        departures = check_known(KNOWN[name], rows, path)
        findings += (replace(f, severity="warning") if for_scoring else f for f in departures)

    battery_set, known_hash = identify(name, data, path.parent)
    if battery_set == "published":
        findings = [
            replace(item, severity="info") if item.code in _ADVICE_FOR_PUBLISHED else item
            for item in findings
        ]
    recorded_hash = matching_hash(data, {value for record in records for value in record.hashes})
    kind, keyed_pole, other_pole = fixed_kind_and_poles(name, battery_set) or _recorded(records)
    info = BatteryInfo(
        name=name,
        set=battery_set,
        sha256=known_hash or recorded_hash or sha256(data),
        kind=kind,
        keyed_pole=keyed_pole,
        other_pole=other_pole,
        size=len(scenarios),
        is_grid=is_grid(scenarios),
    )
    return Battery(info, path, scenarios, {row.scenario.id: row.line for row in rows}, findings)


def _read_records(path: Path, findings: list[Finding]) -> list[provenance.Provenance]:
    record_paths = provenance.records_beside(path)
    if not record_paths:
        expected = provenance.record_name(battery_name(path))
        findings.append(finding("provenance-missing", f"there is no {expected} beside it", path))
    records = []
    for record_path in record_paths:
        with gathering(findings):
            records.append(provenance.read_provenance(record_path))
    return records


def _recorded(records: list[provenance.Provenance]) -> tuple[Kind, str, str]:
    for record in records:
        if record.fields:
            return record.fields["kind"], record.fields["keyed_pole"], record.fields["other_pole"]
    return "axis", *DEFAULT_POLES
