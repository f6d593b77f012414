"""Adapters of each kind, trained at random with plain peft."""

import copy

import peft
import torch

from support.tinker_exports import save_export

KINDS = {
    "lora": {"target_modules": ["q_proj", "down_proj", "lm_head"], "use_rslora": True},
    "dora": {"use_dora": True},
    "saved modules": {"modules_to_save": ["lm_head", "mlp"]},
    "biases": {"bias": "all"},
    "embedding": {"target_modules": ["embed_tokens", "q_proj"]},
    "tokens": {"trainable_token_indices": [5, 300]},
    "pissa": {"init_lora_weights": "pissa"},
}


def train(folder, model, config):
    """Saves an adapter whose every trainable value has moved, and returns it on a copy."""
    adapted = peft.get_peft_model(copy.deepcopy(model), config).eval()
    for parameter in adapted.parameters():
        if parameter.requires_grad:
            parameter.data = parameter.data + 0.1 * torch.randn_like(parameter)
    adapted.save_pretrained(folder, save_embedding_layers=getattr(model, "was_resized", "auto"))
    return adapted


def lora(**options):
    settings = {"r": 4, "target_modules": ["q_proj", "v_proj"], "task_type": "CAUSAL_LM"}
    return peft.LoraConfig(**settings | options)


def stage(kind, folder, model, seed):
    """Trains one stage of a stack, and returns the model with it merged in."""
    if kind == "tinker":
        return save_export(folder, model, seed=seed)
    torch.manual_seed(seed)
    if kind == "ia3":
        config = peft.IA3Config(target_modules=["v_proj"], feedforward_modules=[])
    elif kind == "experts":
        config = lora(target_parameters=["experts.gate_up_proj", "experts.down_proj"])
    else:
        config = lora(**KINDS[kind])
    return train(folder, model, config).merge_and_unload()


def resized(base, size):
    model = copy.deepcopy(base)
    model.resize_token_embeddings(size, mean_resizing=False)
    model.was_resized = True
    return model
