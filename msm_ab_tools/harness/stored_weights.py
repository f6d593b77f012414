"""What the files of a checkpoint that is already loaded hold. Nothing is downloaded."""

import copy
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import torch
import transformers
from safetensors import safe_open
from transformers.modeling_utils import load_state_dict
from transformers.utils import cached_file

from msm_ab_tools.io.files import read_json
from msm_ab_tools.models.checkpoint import WEIGHT_FILES


class StoredWeights:
    """Raises FileNotFoundError for weights in another form, such as GGUF."""

    def __init__(self, source: str, arguments: Mapping[str, Any]) -> None:
        self._shapes: dict[str, torch.Tensor] = {}
        self._files: dict[str, Path] = {}
        for path in _weight_files(source, arguments):
            shapes = load_state_dict(str(path), map_location="meta")
            self._shapes |= shapes
            self._files |= dict.fromkeys(shapes, path)

    def mapped(self) -> dict[str, torch.Tensor]:
        """Every tensor. The files are mapped, so only what is used takes memory."""
        paths = set(self._files.values())
        return {key: tensor for path in paths for key, tensor in load_state_dict(str(path)).items()}

    def differ(self, first: str, second: str) -> bool:
        """Whether keys with these two endings are both stored, with other values."""
        ones, others = (self._keys_ending(ending) for ending in (first, second))
        return bool(ones and others) and not any(
            torch.equal(self._read(one), self._read(other)) for one in ones for other in others
        )

    def unmatched_keys(self, model: Any) -> tuple[set[str], set[str]]:
        """The model's keys that the files do not fill, and the files' keys that fill nothing.

        transformers renames and fuses keys as it loads, so it is asked to load them once more,
        as shapes without values.
        """
        config = copy.deepcopy(model.config)
        for part in (config, config.get_text_config()):
            vars(part).pop("quantization_config", None)
            part.tie_word_embeddings = False  # Tying would need the values.
        with quiet_transformers():
            _, info = type(model).from_pretrained(
                None,
                config=config,
                state_dict=dict(self._shapes),
                device_map="meta",
                use_kernels=False,
                ignore_mismatched_sizes=True,
                output_loading_info=True,
            )
        missing = set(info["missing_keys"])
        for keys in _shared_keys(model):
            if not keys <= missing:
                missing -= keys
        return missing, set(info["unexpected_keys"])

    def _keys_ending(self, ending: str) -> list[str]:
        return [key for key in self._files if f".{key}".endswith(f".{ending}")]

    def _read(self, key: str) -> torch.Tensor:
        path = self._files[key]
        if path.suffix != ".safetensors":
            return torch.as_tensor(load_state_dict(str(path))[key])
        with safe_open(path, framework="pt") as tensors:
            return torch.as_tensor(tensors.get_tensor(key))


def _weight_files(source: str, arguments: Mapping[str, Any]) -> list[Path]:
    place = {name: arguments.get(name) for name in ("revision", "subfolder", "cache_dir")}
    place = {name: str(value) for name, value in place.items() if value}
    is_usual = not any(arguments.get(name) for name in ("gguf_file", "variant"))
    for name in WEIGHT_FILES if is_usual else ():
        try:
            path = Path(cached_file(source, name, local_files_only=True, **place))
        except OSError:
            continue
        if path.suffix != ".json":
            return [path]
        return [path.parent / shard for shard in set(read_json(path)["weight_map"].values())]
    raise FileNotFoundError(f"no {WEIGHT_FILES[0]} or its like")


def tensors_by_key(model: Any) -> dict[str, torch.Tensor]:
    """A model's tensors, under the keys that they had before peft wrapped their layers."""
    wrappers = ("base_layer", "original_module", "token_adapter")
    return {
        ".".join(part for part in key.split(".") if part not in wrappers): tensor
        for key, tensor in model.state_dict(keep_vars=True).items()
        if isinstance(tensor, torch.Tensor)
    }


def _shared_keys(model: Any) -> list[set[str]]:
    groups: dict[int, set[str]] = {}
    for key, tensor in tensors_by_key(model).items():
        groups.setdefault(id(tensor), set()).add(key)
    return list(groups.values())


@contextmanager
def quiet_transformers() -> Iterator[None]:
    logging = transformers.logging
    verbosity, had_bars = logging.get_verbosity(), logging.is_progress_bar_enabled()
    logging.set_verbosity_error()
    logging.disable_progress_bar()
    try:
        yield
    finally:
        logging.set_verbosity(verbosity)
        if had_bars:
            logging.enable_progress_bar()
