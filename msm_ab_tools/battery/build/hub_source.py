"""Downloading a source that is one file of a dataset on the hub."""

import re
from pathlib import Path
from typing import NamedTuple
from urllib.parse import unquote

from msm_ab_tools.battery.provenance import HUB_SCHEME
from msm_ab_tools.core.findings import refusal
from msm_ab_tools.io.files import MAX_FILE_BYTES, MIB
from msm_ab_tools.io.hub import explaining_hub_errors

_ADDRESS = re.compile(
    rf"{HUB_SCHEME}datasets/(?P<dataset>\w[\w.-]*/\w[\w.-]*)"
    r"(?:@(?P<revision>refs/(?:convert|pr)/\w+|[^/]+))?/(?P<name>[^*]*[^*/])"
)
_FIXES = {
    "hub-unreachable": "Download the file where there is a network, and build from its path, with "
    "--dataset and --revision to record where it came from.",
    "hub-refused": "Check the dataset's name, the revision and your access: `hf auth login`.",
    "hub-file-missing": "Give the path of one file, as the dataset's page lists it.",
    "download-cut-off": "Run the command again.",
}


class HubFile(NamedTuple):
    dataset: str
    commit: str
    name: str
    """The file's path in the dataset."""
    cached: Path

    @property
    def address(self) -> str:
        return f"{HUB_SCHEME}datasets/{self.dataset}@{self.commit}/{self.name}"


def download_source(address: str) -> HubFile:
    """A file that is pinned to a commit and is in the cache needs no network."""
    import huggingface_hub as hub

    if not (parts := _ADDRESS.fullmatch(address)):
        fix = f"Write it as {HUB_SCHEME}datasets/OWNER/REPO@REVISION/PATH."
        raise refusal("bad-option", f"{address} is not the address of a dataset's file", fix=fix)
    dataset, name, revision = parts["dataset"], parts["name"], unquote(parts["revision"] or "main")

    with explaining_hub_errors(address, _FIXES):
        cached = hub.try_to_load_from_cache(dataset, name, revision=revision, repo_type="dataset")
        url = hub.hf_hub_url(dataset, name, revision=revision, repo_type="dataset")
        size = None if isinstance(cached, str) else hub.get_hf_file_metadata(url).size
    if size and size > MAX_FILE_BYTES:
        message = f"the file has {size:,} bytes, and the limit is {MAX_FILE_BYTES // MIB} MiB"
        raise refusal("file-too-large", message, address)
    with explaining_hub_errors(address, _FIXES):
        path = Path(hub.hf_hub_download(dataset, name, revision=revision, repo_type="dataset"))
    # The cache keeps a file as snapshots/COMMIT/NAME.
    return HubFile(dataset, path.parents[len(Path(name).parts) - 1].name, name, path)
