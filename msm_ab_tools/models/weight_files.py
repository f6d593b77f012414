"""Reading saved weights, and refusing a folder that offers two different sets of them."""

from collections.abc import Iterable
from contextlib import suppress
from pathlib import Path
from typing import Any

from msm_ab_tools.core.findings import refusal
from msm_ab_tools.io.files import read_json

WEIGHT_FILES = (
    "model.safetensors",
    "model.safetensors.index.json",
    "pytorch_model.bin",
    "pytorch_model.bin.index.json",
)
"""A model's weights or their index, in the order in which transformers looks for them."""

KEEP_ONE = "Keep the weights that you mean, and move the others out of the folder."


def list_shards(path: Path) -> set[Path]:
    """Return the weight files that an index file names, or the file itself if it is no index."""
    if path.suffix != ".json":
        return {path}
    return {path.parent / shard for shard in read_json(path)["weight_map"].values()}


def read_tensors(files: Iterable[Path], device: str = "cpu") -> dict[str, Any]:
    """Read the tensors of weight files. They are memory-mapped, so unused ones take no memory."""
    from transformers.modeling_utils import load_state_dict

    shards = (load_state_dict(str(file), map_location=device) for file in files)
    return {key: tensor for shard in shards for key, tensor in shard.items()}


def refuse_conflicting_weight_files(folder: Path, names: Iterable[str], error_code: str) -> None:
    """Refuse a folder in which two of these files hold different weights.

    transformers and peft load the first name that they find, even if another file is newer. Two
    formats of the same weights are allowed, and so is an index whose shards are gone.
    """
    paths = [folder / name for name in names if (folder / name).is_file()]
    for other in paths[1:]:
        with suppress(Exception):  # An unreadable file is refused too, since it may be newer.
            first, second = list_shards(paths[0]), list_shards(other)
            if first == second or not any(map(Path.is_file, second)):
                continue
            if _shared_tensors_are_equal(read_tensors(first), read_tensors(second)):
                continue
        message = f"it holds both {paths[0].name} and {other.name}, which are not the same weights"
        raise refusal(error_code, message, folder, fix=KEEP_ONE)


def _shared_tensors_are_equal(first: dict[str, Any], second: dict[str, Any]) -> bool:
    """Compare the tensors that both files have, in the dtype of the first.

    One format may leave out tied weights, or have a lower precision.
    """
    shared = first.keys() & second.keys()
    return bool(shared) and all(first[key].equal(second[key].to(first[key])) for key in shared)
