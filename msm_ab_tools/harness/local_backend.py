"""Loads the models of `msmab run` from their files, with one base model in memory at a time."""

from typing import Any

from msm_ab_tools.backends.protocol import Backend
from msm_ab_tools.harness.log import silencing_harness_log
from msm_ab_tools.models.hashed_model import HashedModel
from msm_ab_tools.models.loading import load_config
from msm_ab_tools.prompt.encoder import Encoder


class ModelLoader:
    def __init__(self) -> None:
        self._base: HashedModel | None = None
        self._lm: Any = None
        self._scorer: Any = None

    def load(self, base: HashedModel, model: HashedModel, encoder: Encoder) -> Backend:
        """Return a back end for `model`, which is `base` with or without adapters.

        The base model is loaded only if it is not the one already in memory.
        """
        from accelerate.utils.memory import clear_device_cache

        from msm_ab_tools.backends.in_memory import InMemoryBackend
        from msm_ab_tools.harness.loading import make_scorer

        if self._base is not base:
            if self._lm is not None:
                self._lm = self._base = self._scorer = None
                clear_device_cache(garbage_collection=True)
            self._lm, self._base = _load_base_model(base, encoder), base
        lm = self._lm
        if lm.adapters != model.adapters:
            self._scorer = None  # The old scorer would keep the previous adapters in memory.
            lm.use_adapters(model.adapters)
        self._scorer = self._scorer or make_scorer(lm)
        autocast = lm.mixed_precision_dtype
        return InMemoryBackend(lm.model, encoder, self._scorer, autocast, model.check_unchanged)


def _load_base_model(base: HashedModel, encoder: Encoder) -> Any:
    import transformers

    from msm_ab_tools.harness.model import MsmabLM

    # The harness's `delta` argument names a second repository, whose weights are added to the
    # model's. The harness asks both repositories for the same revision, so pinning the model to its
    # commit would make the second download fail.
    source = base.spec.source if base.spec.arguments.get_as_text("delta") else base.pinned_source
    arguments = {
        **base.spec.arguments.given,
        "revision": source.revision or "main",
        "subfolder": source.subfolder,
        "tokenizer": encoder.tokenizer,
        "checked_config": load_config(base.pinned_source, base.spec.arguments),
    }
    transformers.logging.disable_progress_bar()
    with silencing_harness_log():
        return MsmabLM(source.location, **arguments)
