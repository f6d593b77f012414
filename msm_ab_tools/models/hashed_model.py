"""A model whose files have been found, and whose weights are known by their hashes."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

from msm_ab_tools.core.findings import refusal
from msm_ab_tools.core.weights import DELTA, Weights
from msm_ab_tools.io.hashes import hash_names_and_contents
from msm_ab_tools.io.hub import read_commit_from_cache_path
from msm_ab_tools.models.adapter import Adapter
from msm_ab_tools.models.hub import HubFolder, find_in_cache
from msm_ab_tools.models.source import ModelSource, parse_source
from msm_ab_tools.models.spec import LoadArguments, ModelSpec

_WEIGHT_PATTERNS = ("*.safetensors", "pytorch_model*.bin", "*.gguf", "*.py", "config.json")


@dataclass(frozen=True, eq=False)
class HashedModel:
    spec: ModelSpec
    weights: Weights
    adapters: tuple[Adapter, ...] = ()

    @property
    def pinned_source(self) -> ModelSource:
        """The base model's source. One on the Hub is fixed to the commit that was identified."""
        source = self.spec.source
        return source if source.folder else replace(source, revision=self.weights.base)

    def with_adapters(self, spec: ModelSpec, adapters: Sequence[Adapter]) -> "HashedModel":
        hashes = tuple(hash_names_and_contents(adapter.files) for adapter in adapters)
        weights = replace(self.weights, adapters=self.weights.adapters + hashes)
        return HashedModel(spec, weights, tuple(adapters))

    def find_last_change_time(self) -> float:
        """Return the time at which a local file of the model or its adapters last changed."""
        files = [file for adapter in self.adapters if not adapter.commit for file in adapter.files]
        for source in filter(
            None, (self.spec.source, _parse_delta_weights_source(self.spec.arguments))
        ):
            files += _list_weight_files(source.folder) if source.folder else ()
        return max((file.stat().st_ctime for file in files), default=0)

    def check_unchanged(self) -> None:
        """Refuse if what is on disk is no longer what was hashed."""
        now = identify_base_model(replace(self.spec, source=self.pinned_source))
        if now.with_adapters(self.spec, self.adapters).weights != self.weights:
            place = " + ".join(map(str, (self.spec.source, *self.spec.adapters)))
            message = "its files changed after the run began"
            fix = "Run the command again once training has stopped writing there."
            raise refusal("model-unavailable", message, place, fix=fix)


def identify_base_model(spec: ModelSpec) -> HashedModel:
    """Hash the spec's base model. A hub model is identified by its commit, with no download."""
    source, delta = spec.source, _parse_delta_weights_source(spec.arguments)
    weights = Weights(
        base=_identify_weights_by_hash_or_commit(source, spec.arguments),
        subfolder="" if source.folder else source.subfolder,
        adapters=(DELTA + _identify_weights_by_hash_or_commit(delta, spec.arguments),)
        if delta
        else (),
    )
    return HashedModel(spec, weights)


def _parse_delta_weights_source(arguments: LoadArguments) -> ModelSource | None:
    text = arguments.get_as_text("delta")
    if text is None:
        return None
    source = parse_source(text)
    # lm_eval's delta= names weights to add to the base model. On the Hub, it loads them at the
    # revision that was given for the base.
    return source if source.folder else replace(source, revision=arguments.get_as_text("revision"))


def _identify_weights_by_hash_or_commit(source: ModelSource, arguments: LoadArguments) -> str:
    if source.folder:
        return hash_names_and_contents(_list_weight_files(source.folder))
    return HubFolder(
        source, arguments.access, _get_config_or_gguf_file_name(arguments), "model-unavailable"
    ).commit


def find_cached_commit(source: ModelSource, arguments: LoadArguments) -> str | None:
    """The commit that a hub model's revision named when it was last loaded on this machine."""
    path = find_in_cache(source, _get_config_or_gguf_file_name(arguments), arguments.access)
    return read_commit_from_cache_path(Path(path)) if isinstance(path, str) else None


def _get_config_or_gguf_file_name(arguments: LoadArguments) -> str:
    return arguments.gguf_file or "config.json"


def _list_weight_files(folder: Path) -> Iterable[Path]:
    return (path for pattern in _WEIGHT_PATTERNS for path in folder.glob(pattern))
