"""Merges a LoRA adapter (Hu et al. 2022), as `peft` saves it, into a model's weights."""

import re
from collections.abc import Mapping
from typing import Any

import numpy as np

from debias_jax.errors import UserError

Tensors = dict[str, np.ndarray]

_REMEDY = "Merge it with merge_and_unload in peft, and save the result with save_pretrained."
_WRAPPERS = re.compile(r"^base_model\.model\.|\.(base_layer|modules_to_save)(?=\.)")
_PLAIN_STARTS = True, False, "gaussian", "eva", "orthogonal"
"""The initialisations that leave the base weights alone. Others, such as PiSSA, rewrite them."""
_VARIANT = re.compile(
    "use_(?!rslora|dora).*|(?!eva_|runtime_).*_config"
    "|alora_invocation_tokens|layer_replication|target_parameters|trainable_token_indices"
)
"""The keys that turn on another computation."""


def check_supported(config: Mapping[str, Any], source: str) -> None:
    """Refuses an adapter that `merge` would not reproduce exactly."""
    unsupported = [key for key, value in config.items() if value and _VARIANT.fullmatch(key)]
    if config.get("init_lora_weights", True) not in _PLAIN_STARTS:
        unsupported.insert(0, "init_lora_weights")
    if config.get("peft_type") != "LORA":
        unsupported.insert(0, "peft_type")
    if unsupported:
        key = unsupported[0]
        raise UserError(
            f"{source}: an adapter with {key}={config.get(key)} is not supported. {_REMEDY}"
        )


def merge(weights: Tensors, adapter: Tensors, config: Mapping[str, Any], source: str) -> Tensors:
    """The weights with each low-rank update added, and each module that was saved whole replaced.

    `fan_in_fan_out` is not read: `peft` overrides it for linear layers, and encoders have no other.
    """
    tensors = {
        _WRAPPERS.sub("", name): tensor
        for name, tensor in adapter.items()
        if ".original_module." not in name
    }
    updates = {name: tensor for name, tensor in tensors.items() if ".lora_" in name}
    merged = dict(weights)
    for name, tensor in tensors.items():
        if name not in updates:
            merged[_base_name(name, weights)] = tensor
    for module in sorted({name.partition(".lora_")[0] for name in updates}):
        parts = {
            name.partition(".lora_")[2].removesuffix(".weight"): tensor
            for name, tensor in updates.items()
            if name.startswith(f"{module}.lora_")
        }
        target = _base_name(f"{module}.weight", merged).removesuffix(".weight")
        try:
            merged |= _updated(merged, target, parts, _alpha(module, config), config)
        except (KeyError, ValueError) as error:
            raise UserError(
                f"{source}: the adapter's weights for {module} do not fit the base model's. Check "
                f"that the base is the model that it was trained on. {_REMEDY}"
            ) from error
    return merged


def _updated(
    weights: Tensors, module: str, parts: Tensors, alpha: float, config: Mapping[str, Any]
) -> Tensors:
    """One module's weights: `W + scale · B A`, which DoRA (Liu et al. 2024) rescales by row."""
    is_embedding = "embedding_A" in parts
    down, up = (parts.pop(f"embedding_{part}" if is_embedding else part) for part in "AB")
    scale = alpha / (len(down) ** 0.5 if config.get("use_rslora") else len(down))
    base = weights[f"{module}.weight"]
    weight = (base.T if is_embedding else base) + scale * (up @ down)
    if config.get("use_dora"):
        weight *= (parts.pop("magnitude_vector") / np.linalg.norm(weight, axis=1))[:, None]
    updated = {f"{module}.weight": weight.T if is_embedding else weight}
    if "B.bias" in parts:
        updated[f"{module}.bias"] = weights[f"{module}.bias"] + scale * parts.pop("B.bias")
    if parts:
        raise KeyError(*parts)
    return updated


def _alpha(module: str, config: Mapping[str, Any]) -> float:
    for pattern, alpha in (config.get("alpha_pattern") or {}).items():
        if re.match(rf"(.*\.)?({pattern})$", module):
            return alpha
    return config.get("lora_alpha", 8)


def _base_name(name: str, weights: Tensors) -> str:
    """The base model's name for a weight. Either model may be a bare encoder, with no prefix."""
    if name in weights:
        return name
    bare = name.partition(".")[2]
    return next((key for key in weights if key == bare or key.partition(".")[2] == name), name)
