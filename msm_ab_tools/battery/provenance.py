"""Reading and checking the provenance file beside a battery, which records its hash and source.

From a provenance file that another tool wrote, only the hashes are used.
"""

import codecs
import json
import os
import re
from collections import Counter
from collections.abc import Collection, Iterator, Sequence
from pathlib import Path
from typing import Any, NamedTuple

from msm_ab_tools.battery.catalog import parse_battery_name
from msm_ab_tools.battery.model import Scenario
from msm_ab_tools.core.findings import Finding, excerpt, finding, refusal
from msm_ab_tools.core.hashing import sha256
from msm_ab_tools.io.files import read_bytes, read_json
from msm_ab_tools.schemas import find_schema_violation, refuse_newer_format

FORMAT = "msm-ab-provenance"
FORMAT_VERSION = 1
HUB_SCHEME = "hf://"
_SHA256 = re.compile(r"(?<![0-9a-f])[0-9a-f]{64}(?![0-9a-f])")


class Provenance(NamedTuple):
    path: Path
    hashes: set[str]
    fields: dict[str, Any]
    """The file's content. It is empty if another tool wrote the file, whose keys we do not know."""


def make_provenance_file_name(battery: str) -> str:
    return f"provenance_{battery}.json"


def parse_provenance_file_name(path: Path | str) -> str | None:
    """Return the battery's name in a provenance file's name, or None for any other file."""
    match = re.fullmatch(r"provenance_(.*\.json)", Path(path).name, re.IGNORECASE)
    return parse_battery_name(match[1]) if match else None


def read_provenance(path: Path) -> Provenance:
    content = read_json(path)
    if not isinstance(content, dict) or content.get("format") != FORMAT:
        return Provenance(path, set(_SHA256.findall(json.dumps(content).lower())), {})
    refuse_newer_format(content, FORMAT_VERSION, path)
    if problem := find_schema_violation("provenance", content):
        raise refusal("provenance-invalid", problem, path)
    return Provenance(path, {content["sha256"]}, content)


def find_matching_hash(data: bytes, hashes: Collection[str]) -> str | None:
    """Return whichever of `hashes` is the SHA-256 of `data`, or None.

    A file that an editor saved with another byte-order mark or other line endings still matches.
    """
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


def check_battery_against_record(
    record: Provenance, data: bytes, scenarios: Sequence[Scenario], path: Path
) -> Iterator[Finding]:
    if record.hashes:
        yield from _check_hash(data, path, record.hashes, record.path)
    else:
        fix = "Add the battery's sha256 to the record."
        yield finding("provenance-missing", "the record holds no sha256", record.path, fix=fix)
    categories = dict(Counter(scenario.category for scenario in scenarios))
    for key, actual in (("rows", len(scenarios)), ("categories", categories)):
        if (recorded := record.fields.get(key, actual)) != actual:
            message = f"the record says {excerpt(recorded)} of its {key}, not {excerpt(actual)}"
            yield finding("provenance-invalid", message, record.path)


def check_source_hash(record: Provenance) -> Iterator[Finding]:
    source = record.fields.get("source")
    # Unlike Path.is_file, os.path.isfile does not raise on a name that is too long.
    if source and os.path.isfile(path := record.path.parent / source["file"]):  # noqa: PTH113
        yield from _check_hash(read_bytes(path), path, [source["sha256"]], record.path)
    # A source on the Hugging Face hub is recorded with its commit, so it cannot have changed.
    elif not (source and source["file"].startswith(HUB_SCHEME)):
        message = "the source file is not at hand, so its sha256 was not checked"
        fix = "To check it, put it where the record says."
        yield finding("not-checked", message, record.path, fix=fix)


def _check_hash(
    data: bytes, path: Path, hashes: Collection[str], record: Path
) -> Iterator[Finding]:
    actual = sha256(data)
    if not find_matching_hash(data, hashes):
        message = f"its sha256 is {actual}, which {record.name} does not record"
        yield finding("hash-mismatch", message, path)
    elif actual not in hashes:
        message = f"only a BOM or line ends make its sha256 differ from the one in {record.name}"
        yield finding("hash-line-ends", message, path)
