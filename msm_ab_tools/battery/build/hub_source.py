"""Downloading a source that is one file of a dataset on the hub."""

import re
from pathlib import Path
from typing import Any
from urllib.parse import unquote

from msm_ab_tools.battery.build.options import BuildOptions
from msm_ab_tools.core.findings import refusal
from msm_ab_tools.io.files import MAX_FILE_BYTES, require_size_within_limit
from msm_ab_tools.io.hub import explain_hub_errors, read_commit_from_cache_path

# This parses the address of one file on the Hugging Face hub, such as
# hf://datasets/lab/pairs@v1/data/a.csv. An address with no file does not match.
_ADDRESS = re.compile(
    r"""
    hf://datasets/ ( \w[\w.-]* / \w[\w.-]* )            # the data set
    (?: @ ( refs/(?:convert|pr)/\w+ | [^/]+ ) )?        # its revision
    / ( [^*]* [^*/] )                                   # one file in it
    """,
    re.VERBOSE,
)
_FIXES = {
    "hub-unreachable": "Download the file where there is a network, and build from its path, with "
    "--dataset and --revision to record where it came from.",
    "hub-refused": "Check the dataset's name, the revision and your access: `hf auth login`.",
    "path-missing": "Give the path of one file, as the dataset's page lists it.",
    "download-cut-off": "Run the command again.",
}


def download_source(address: str, options: BuildOptions) -> tuple[Path, str, BuildOptions]:
    """Download an hf:// file. Returns its path, its address with the commit, and updated options.

    A file that is pinned to a commit and is in the cache needs no network.
    """
    import huggingface_hub as hub

    if options.dataset or options.revision:
        fix = "Leave out --dataset and --revision. A revision follows the name, after @."
        raise refusal("bad-option", "the address names the dataset and its revision", fix=fix)
    if not (parts := _ADDRESS.fullmatch(address)):
        fix = "Write it as hf://datasets/OWNER/REPO@REVISION/PATH."
        raise refusal("bad-option", f"{address} is not the address of a dataset's file", fix=fix)
    dataset, revision, name = parts.groups("main")
    where: dict[str, Any] = {"revision": unquote(revision), "repo_type": "dataset"}

    with explain_hub_errors(address, _FIXES):
        if not isinstance(hub.try_to_load_from_cache(dataset, name, **where), str):
            size = hub.get_hf_file_metadata(hub.hf_hub_url(dataset, name, **where)).size
            require_size_within_limit(size or 0, MAX_FILE_BYTES, address)
        path = Path(hub.hf_hub_download(dataset, name, **where))
    commit = read_commit_from_cache_path(path)
    options = options.model_copy(update={"dataset": dataset, "revision": commit})
    return path, f"hf://datasets/{dataset}@{commit}/{name}", options
