"""Reading and checking provenance records. Of another tool's record, only the hashes are used."""

import codecs
import json
import os
import re
from collections import Counter
from collections.abc import Collection, Iterator, Sequence
from pathlib import Path
from typing import Any, NamedTuple

from msm_ab_tools.battery.catalog import battery_name
from msm_ab_tools.battery.model import Scenario
from msm_ab_tools.core.findings import Finding, finding, listing, refusal
from msm_ab_tools.core.hashing import sha256
from msm_ab_tools.io.files import read_bytes, read_json
from msm_ab_tools.schemas import refuse_newer_format, schema_problem

FORMAT = "msm-ab-provenance"
FORMAT_VERSION = 1
HUB_SCHEME = "hf://"
_SHA256 = re.compile(r"(?<![0-9a-f])[0-9a-f]{64}(?![0-9a-f])")


class Provenance(NamedTuple):
    path: Path
    hashes: set[str]
    fields: dict[str, Any]
    """This is empty for another tool's record, since we do not know what its keys mean."""


def record_name(battery: str) -> str:
    return f"provenance_{battery}.json"


def recorded_battery(path: Path | str) -> str | None:
    """The battery that a record's file name stands for, or None for any other file."""
    match = re.fullmatch(r"provenance_(.*\.json)", Path(path).name, re.IGNORECASE)
    return battery_name(match[1]) if match else None


def read_provenance(path: Path) -> Provenance:
    content = read_json(path)
    if not isinstance(content, dict) or content.get("format") != FORMAT:
        return Provenance(path, set(_SHA256.findall(json.dumps(content).lower())), {})
    refuse_newer_format(content, FORMAT_VERSION, path)
    if problem := schema_problem("provenance", content):
        raise refusal("provenance-invalid", problem, path)
    return Provenance(path, {content["sha256"]}, content)


def matching_hash(data: bytes, hashes: Collection[str]) -> str | None:
    """The hash in `hashes` that fits the data, if need be with its BOM or line ends changed."""
    if (exact := sha256(data)) in hashes:
        return exact
    lines = data.removeprefix(codecs.BOM_UTF8).rstrip(b"\r\n").splitlines()
    resaved = (
        sha256(bom + line_end.join(lines) + last)
        for line_end in (b"\n", b"\r\n")
        for last in (line_end, b"")
        for bom in (b"", codecs.BOM_UTF8)
    )
    return next(filter(hashes.__contains__, resaved), None)


def check_battery(
    record: Provenance, data: bytes, scenarios: Sequence[Scenario], path: Path
) -> Iterator[Finding]:
    if record.hashes:
        yield from _check_hash(record, data, path)
    else:
        yield finding(
            "provenance-missing",
            "the record holds no sha256",
            record.path,
            fix="Add the battery's sha256 to the record.",
        )
    if not record.fields:
        return
    if (rows := record.fields["rows"]) != len(scenarios):
        message = f"the record says {rows} rows; the battery has {len(scenarios)}"
        yield finding("provenance-invalid", message, record.path)
    recorded, actual = Counter(record.fields["categories"]), Counter(s.category for s in scenarios)
    differing = [
        f"{name!r} has {actual[name]} rows, not {recorded[name]}"
        for name in sorted({*recorded, *actual})
        if recorded[name] != actual[name]
    ]
    if differing:
        yield finding("provenance-invalid", listing(differing), record.path)


def check_source(record: Provenance) -> Iterator[Finding]:
    source = record.fields.get("source")
    if source and source["file"].startswith(HUB_SCHEME):
        return  # The address names a commit, so the file cannot have changed.
    # Unlike Path.is_file, os.path.isfile does not raise on a name that is too long.
    if source and os.path.isfile(path := record.path.parent / source["file"]):  # noqa: PTH113
        record = record._replace(hashes={source["sha256"]})
        fix = "Run `msmab build --force`, or restore it."
        yield from _check_hash(record, read_bytes(path), path, fix)
    else:
        message = "the source file is not at hand, so its sha256 was not checked"
        yield finding(
            "not-checked", message, record.path, fix="To check it, put it where the record says."
        )


def _check_hash(
    record: Provenance, data: bytes, path: Path, fix: str | None = None
) -> Iterator[Finding]:
    actual, name = sha256(data), record.path.name
    if not matching_hash(data, record.hashes):
        message = f"its sha256 is {actual}, which {name} does not record"
        yield finding("hash-mismatch", message, path, fix=fix)
    elif actual not in record.hashes:
        message = f"only a BOM or line ends make its sha256 differ from the one in {name}"
        yield finding("hash-line-ends", message, path)
