"""Deciding whether a battery is bundled, balanced, published or custom, by its content's hash."""

from pathlib import Path

from msm_ab_tools.battery import pins
from msm_ab_tools.battery.catalog import KNOWN, make_battery_file_name
from msm_ab_tools.battery.pins import BatterySet
from msm_ab_tools.battery.provenance import find_matching_hash
from msm_ab_tools.core.hashing import sha256
from msm_ab_tools.io.files import read_bytes, read_json, walk_files

RECEIPT_NAME = "msmab_fetch.json"
"""`msmab fetch` records hashes in this file, so that a copied folder still counts as published."""


def identify_battery_set(name: str, data: bytes, folder: Path) -> tuple[BatterySet, str | None]:
    """Return the battery's set and the hash that the set has for it (None if it is custom)."""
    for battery_set, hashes in pins.SHIPPED_SHA256.items():
        if name in hashes and (found := find_matching_hash(data, {hashes[name]})):
            return battery_set, found
    earlier = pins.EARLIER_BALANCED_SHA256
    if name in earlier and (found := find_matching_hash(data, {earlier[name]})):
        return "balanced", found
    if name in KNOWN and (
        found := find_matching_hash(data, _collect_published_hashes(name, folder))
    ):
        return "published", found
    return "custom", None


def list_cached_published_files() -> list[Path]:
    """List the published dataset's files, at our pinned revision, in huggingface_hub's cache."""
    from huggingface_hub import constants

    folder = "datasets--" + pins.PUBLISHED_DATASET.replace("/", "--")
    snapshot = Path(constants.HF_HUB_CACHE, folder, "snapshots", pins.PUBLISHED_REVISION)
    return list(walk_files(snapshot)) if snapshot.is_dir() else []


def _collect_published_hashes(name: str, folder: Path) -> set[str]:
    if name in pins.PUBLISHED_SHA256:
        return {pins.PUBLISHED_SHA256[name]}
    cached = (
        path for path in list_cached_published_files() if path.name == make_battery_file_name(name)
    )
    hashes = {sha256(read_bytes(path)) for path in cached}
    receipt = folder / RECEIPT_NAME
    match receipt.exists() and read_json(receipt):
        case {
            "dataset": pins.PUBLISHED_DATASET,
            "revision": pins.PUBLISHED_REVISION,
            "sha256": dict(fetched),
        }:
            hashes.add(str(fetched.get(name)))
    return hashes
