"""Adapters whose model had its vocabulary resized before training."""

from typing import Any

from msm_ab_tools.core.findings import refusal
from msm_ab_tools.models.formats.saved import PREFIX, SavedAdapter
from msm_ab_tools.scoring.adapters.shared_weights import has_tied_embeddings

_FULL_MATRIX_KEYS = ("weight", "base_layer.weight", "token_adapter.base_layer.weight")


def get_embedding_and_output_layer_names(model: Any) -> tuple[str, str]:
    names = {module: name for name, module in model.named_modules()}
    return names.get(model.get_input_embeddings(), ""), names.get(model.get_output_embeddings(), "")


def resize_embeddings_as_in_training(model: Any, config: Any, saved: SavedAdapter) -> None:
    """Resize the embedding as it was in training. Refuse if added rows were not saved."""
    names = get_embedding_and_output_layer_names(model)
    keys = {name: [f"{PREFIX}{name}.{ending}" for ending in _FULL_MATRIX_KEYS] for name in names}
    rows = {n: len(saved.tensors[k]) for n in names for k in keys[n] if k in saved.tensors}
    size = model.get_input_embeddings().weight.shape[0]
    trained = max(
        rows.values(), default=max(size, _infer_least_vocabulary_size(config, saved, *names))
    )
    if trained == size:
        return
    # With tied embeddings, saving one of the embedding and the output layer normally covers both.
    # It does not if that layer is in modules_to_save, which peft trains as an untied copy.
    copied = tuple(getattr(config, "modules_to_save", None) or ())
    stays_tied = getattr(config, "ensure_weight_tying", False)
    serves_both = has_tied_embeddings(model) and any(
        stays_tied or not n.endswith(copied) for n in rows
    )
    if trained > size and not serves_both and (unsaved := [n for n in names if n not in rows]):
        message = (
            f"it was trained with at least {trained} tokens and the model has {size}, "
            f"but the added rows of {' and '.join(unsaved)} were not saved"
        )
        raise refusal(
            "adapter-mismatch",
            message,
            saved.source,
            fix="Save the adapter with save_embedding_layers=True, or use the resized base model.",
        )
    model.resize_token_embeddings(trained, mean_resizing=False)


def _infer_least_vocabulary_size(
    config: Any, saved: SavedAdapter, embedding: str, output: str
) -> int:
    trained = getattr(config, "trainable_token_indices", None) or []
    groups = trained.values() if isinstance(trained, dict) else [trained]
    sizes = [index + 1 for group in groups for index in group]
    for key, axis in ((f"{embedding}.lora_embedding_A", 1), (f"{output}.lora_B.weight", 0)):
        if (tensor := saved.tensors.get(PREFIX + key)) is not None:
            sizes.append(tensor.shape[axis])
    return int(max(sizes, default=0))
