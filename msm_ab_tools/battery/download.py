"""Downloading the published batteries from the Hugging Face hub, at a pinned revision."""

from collections.abc import Iterable
from pathlib import Path

from msm_ab_tools.battery import pins
from msm_ab_tools.battery.catalog import KNOWN, make_battery_file_name, parse_battery_name
from msm_ab_tools.battery.provenance import parse_provenance_file_name, read_provenance
from msm_ab_tools.battery.read import load_battery
from msm_ab_tools.battery.set_membership import RECEIPT_NAME, list_cached_published_files
from msm_ab_tools.core.findings import Finding, finding, join_first_few, refusal
from msm_ab_tools.core.hashing import sha256
from msm_ab_tools.io.file_names import is_battery_file
from msm_ab_tools.io.files import encode_as_json, read_bytes, write_files
from msm_ab_tools.io.hub import explain_hub_errors

_BATTERY_FILES = set(map(make_battery_file_name, KNOWN))
_USE_THE_PINNED = "Leave out --revision to use the pinned one."


def download(revision: str | None = None) -> list[Path]:
    """Download and verify the six batteries and their provenance files. Returns their paths."""
    revision = revision or pins.PUBLISHED_REVISION
    pinned = revision == pins.PUBLISHED_REVISION
    paths = list(filter(_is_battery_or_provenance, list_cached_published_files()))
    if not pinned or _list_missing_batteries(paths):
        paths = _download_from_hub(revision)
    for battery in filter(is_battery_file, paths):
        _verify_hash_or_delete(battery, paths, pinned)
    return paths


def fetch(folder: Path | None, revision: str | None, force: bool) -> tuple[Path, list[Finding]]:
    """Download the published batteries for use offline, and copy them into `folder` if given."""
    paths = download(revision)
    findings, published = [], {}
    for battery in map(load_battery, filter(is_battery_file, paths)):
        findings += battery.findings
        info = battery.info
        if info.set == "published":
            published[info.name] = info.sha256
        else:
            message = f"{info.name} at {revision} is not known to equal the pinned file"
            findings.append(finding("provenance-missing", message, fix=_USE_THE_PINNED))
    if folder is None:
        return paths[0].parent, findings
    receipt = {
        "format_version": 1,
        "dataset": pins.PUBLISHED_DATASET,
        "revision": pins.PUBLISHED_REVISION,
        "requested_revision": revision or pins.PUBLISHED_REVISION,
        "sha256": published,
    }
    contents = {folder / path.name: read_bytes(path) for path in paths}
    write_files({**contents, folder / RECEIPT_NAME: encode_as_json(receipt)}, overwrite=force)
    return folder, findings


def _is_battery_or_provenance(path: Path | str) -> bool:
    return Path(path).name in _BATTERY_FILES or parse_provenance_file_name(path) in KNOWN


def _list_missing_batteries(paths: Iterable[Path | str]) -> list[str]:
    return sorted(_BATTERY_FILES - {Path(path).name for path in paths})


def _download_from_hub(revision: str) -> list[Path]:
    from huggingface_hub import HfApi, hf_hub_download

    dataset = pins.PUBLISHED_DATASET
    with explain_hub_errors(f"{dataset} at {revision}", {"path-missing": _USE_THE_PINNED}):
        listed = HfApi().list_repo_files(dataset, repo_type="dataset", revision=revision)
        if missing := _list_missing_batteries(listed):
            raise refusal(
                "path-missing",
                f"{dataset} at {revision} lacks {join_first_few(missing)}",
                fix=_USE_THE_PINNED,
            )
        # The dataset's folder structure is unknown, so files are matched by name alone. If several
        # have the same name, we take the least deeply nested.
        by_depth = sorted(
            filter(_is_battery_or_provenance, listed), key=lambda name: -name.count("/")
        )
        wanted = {Path(name).name: name for name in by_depth}
        # Provenance files are downloaded first, so that a cache that has all six batteries is known
        # to be complete.
        return [
            Path(hf_hub_download(dataset, name, repo_type="dataset", revision=revision))
            for name in sorted(wanted.values(), key=lambda name: name.endswith(".jsonl"))
        ]


def _verify_hash_or_delete(battery: Path, paths: list[Path], pinned: bool) -> None:
    name, actual = parse_battery_name(battery), sha256(read_bytes(battery))
    records = [read_provenance(path) for path in paths if parse_provenance_file_name(path) == name]
    fits_records = all(actual in record.hashes for record in records if record.hashes)
    if not fits_records or (pinned and actual != pins.PUBLISHED_SHA256.get(name, actual)):
        # The bad file is deleted, since in the cache it would pass for published and never be
        # downloaded again.
        battery.resolve().unlink()
        battery.unlink(missing_ok=True)
        message = f"{battery.name} has the sha256 {actual}, which is not the one on record"
        fix = "Run `msmab fetch` again; if it recurs, check any proxy or mirror in between."
        raise refusal("hash-mismatch", message, fix=fix)
