"""Decides whether the base model that an adapter's config names is the model that it is put on."""

import filecmp
import re
from pathlib import Path

from msm_ab_tools.io.files import expand_user_path
from msm_ab_tools.models.source import is_folder

_HUB_CACHE = re.compile(r"models--[^/]*?--([^/]+)/snapshots/[^/]+$")
# These parts of a model's name mark a mirror or a quantised copy, as in meta-llama-3-8b-bnb-4bit,
# and are ignored when names are compared. "-instruct" is kept, since it means another model.
_COPY_MARKS = re.compile(
    r"""
    ^meta-(?=llama)
    | ( [-_.] (
        bnb | unsloth | awq | gptq | hqq | dynamic | quantized
        | nf4 | (mx|nv)?fp\d+ | bf16 | int\d | \d-?bits? | w\d+a\d+
    ) )+ $
    """,
    re.VERBOSE,
)


def is_same_model(declared: str, source: str) -> bool:
    """Return whether the base that an adapter declares is the model at `source`.

    Local folders match if their weights are equal. Otherwise the models' names are compared, except
    that two local folders with one name and different weights do not match.
    """
    first, second = _find_local_folder(declared), _find_local_folder(source)
    if first and second:
        if first.samefile(second) or _have_same_weight_files(first, second):
            return True
        if first.name == second.name:  # They are different models, such as two runs' "final".
            return False
    return not _list_bare_model_names(declared).isdisjoint(_list_bare_model_names(source))


def _find_local_folder(source: str) -> Path | None:
    return expand_user_path(source) if is_folder(source) else None


def _have_same_weight_files(first: Path, second: Path) -> bool:
    names = sorted({path.name for side in (first, second) for path in side.glob("*.safetensors")})
    return bool(names) and filecmp.cmpfiles(first, second, names, shallow=False)[0] == names


def _list_bare_model_names(source: str) -> set[str]:
    """Return the model's name without owner or quantisation suffix, also following any symlink."""
    paths = (source, str(folder.resolve())) if (folder := _find_local_folder(source)) else (source,)
    names = set()
    for path in paths:
        path = path.replace("\\", "/").rstrip("/")
        cached = _HUB_CACHE.search(path)
        name = cached[1] if cached else path.rpartition("/")[2].rpartition("--")[2]
        names.add(_COPY_MARKS.sub("", name.casefold()))
    return names
