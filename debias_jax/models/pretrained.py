"""Maps a `transformers` config and checkpoint on to the Flax encoder, and back."""

from collections.abc import Iterator, Mapping
from typing import Any

import numpy as np
from flax.traverse_util import flatten_dict, unflatten_dict

from debias_jax.errors import UserError
from debias_jax.models.transformer import ACTIVATIONS, EncoderConfig

_SHARED_KEYS = {"vocabulary_size": "vocab_size", "positions": "max_position_embeddings"}
_CONFIG_KEYS: dict[Any, dict[str, str]] = {
    "bert": _SHARED_KEYS
    | {
        "segments": "type_vocab_size",
        "layers": "num_hidden_layers",
        "width": "hidden_size",
        "heads": "num_attention_heads",
        "inner_width": "intermediate_size",
        "activation": "hidden_act",
        "epsilon": "layer_norm_eps",
        "dropout": "hidden_dropout_prob",
        "attention_dropout": "attention_probs_dropout_prob",
        "head_dropout": "classifier_dropout",
    },
    "distilbert": _SHARED_KEYS
    | {
        "layers": "n_layers",
        "width": "dim",
        "heads": "n_heads",
        "inner_width": "hidden_dim",
        "activation": "activation",
        "dropout": "dropout",
        "attention_dropout": "attention_dropout",
        "head_dropout": "seq_classif_dropout",
    },
}
_LAYER_PREFIX = {"bert": "encoder.layer", "distilbert": "transformer.layer"}
_LAYER_PARTS = {
    # Ours: BERT's, DistilBERT's.
    "attention/query": ("attention.self.query", "attention.q_lin"),
    "attention/key": ("attention.self.key", "attention.k_lin"),
    "attention/value": ("attention.self.value", "attention.v_lin"),
    "attention/output": ("attention.output.dense", "attention.out_lin"),
    "attention_norm": ("attention.output.LayerNorm", "sa_layer_norm"),
    "inner": ("intermediate.dense", "ffn.lin1"),
    "outer": ("output.dense", "ffn.lin2"),
    "output_norm": ("output.LayerNorm", "output_layer_norm"),
}
_OLD_NAMES = {"gamma": "weight", "beta": "bias"}

Head = Mapping[str, tuple[str, int]]
"""For each linear layer above the encoder, its name in PyTorch and its number of outputs."""
NO_HEAD: Head = {}
READER_HEAD: Head = {"output": ("qa_outputs", 2)}


def classifier_head(config: EncoderConfig, classes: int) -> Head:
    pooler = "pooler.dense" if config.family == "bert" else "pre_classifier"
    return {"pooler": (pooler, config.width), "output": ("classifier", classes)}


def encoder_config(config: Mapping[str, Any], source: str) -> EncoderConfig:
    """Translates the dictionary of a `transformers` config."""
    family: Any = config.get("model_type")
    if family not in _CONFIG_KEYS:
        raise UserError(
            f"{source}: the architecture {family} is not supported. Use bert or distilbert."
        )
    sizes: dict[str, Any] = {ours: config[key] for ours, key in _CONFIG_KEYS[family].items()}
    sizes.setdefault("segments", 0)
    if sizes["head_dropout"] is None:
        sizes["head_dropout"] = sizes["dropout"]
    for key, value, supported in (
        ("activation", sizes["activation"], ACTIVATIONS),
        ("position_embedding_type", config.get("position_embedding_type"), (None, "absolute")),
        ("is_decoder", config.get("is_decoder"), (None, False)),
    ):
        if value not in supported:
            raise UserError(f"{source}: {key}={value} is not supported. Use a standard encoder.")
    return EncoderConfig(family, **sizes)


def export_config(config: EncoderConfig) -> dict[str, Any]:
    """The inverse of `encoder_config`."""
    keys = _CONFIG_KEYS[config.family]
    sizes = {theirs: getattr(config, ours) for ours, theirs in keys.items()}
    return {"model_type": config.family} | sizes


def convert_weights(
    weights: Mapping[str, np.ndarray], config: EncoderConfig, source: str, head: Head = NO_HEAD
) -> dict[str, Any]:
    """The parameters of `encoder` and of the head's layers, under those keys."""
    available = {}
    for name, array in weights.items():
        module, _, kind = name.removeprefix(f"{config.family}.").rpartition(".")
        available[f"{module}.{_OLD_NAMES.get(kind, kind)}"] = array

    params = {}
    for ours, theirs, shape in weight_names(config, head):
        if theirs not in available:
            raise UserError(f"{source}: the weight {theirs} is missing. Get the whole checkpoint.")
        array = available[theirs]
        if array.shape != shape:
            raise UserError(
                f"{source}: the weight {theirs} has shape {array.shape}, but config.json implies "
                f"{shape}. Use the config that belongs to these weights."
            )
        params[ours] = array.T if ours.endswith("kernel") else array
    return unflatten_dict(params, sep="/")


def export_weights(
    params: Mapping[str, Any], config: EncoderConfig, head: Head
) -> dict[str, np.ndarray]:
    """The inverse of `convert_weights`, under the names of a `transformers` model with a head."""
    flat, weights = flatten_dict(params, sep="/"), {}
    for ours, theirs, _ in weight_names(config, head):
        in_base = ours.startswith("encoder/") or theirs.startswith("pooler.")
        array = np.asarray(flat[ours])
        name = f"{config.family}.{theirs}" if in_base else theirs
        weights[name] = np.ascontiguousarray(array.T if ours.endswith("kernel") else array)
    return weights


def weight_names(
    config: EncoderConfig, head: Head = NO_HEAD
) -> Iterator[tuple[str, str, tuple[int, ...]]]:
    """Each weight's path here, its name in PyTorch and its shape there."""
    width, inner = config.width, config.inner_width
    for ours, theirs, rows in (
        ("pieces", "word", config.vocabulary_size),
        ("positions", "position", config.positions),
        ("segments", "token_type", config.segments),
    ):
        if rows:
            yield (
                f"encoder/{ours}/embedding",
                f"embeddings.{theirs}_embeddings.weight",
                (rows, width),
            )

    for ours, (theirs, outputs) in head.items():
        yield f"{ours}/kernel", f"{theirs}.weight", (outputs, width)
        yield f"{ours}/bias", f"{theirs}.bias", (outputs,)

    modules = {"encoder/norm": "embeddings.LayerNorm"}
    for index in range(config.layers):
        for ours, names in _LAYER_PARTS.items():
            theirs = names[config.family == "distilbert"]
            modules[f"encoder/layer_{index}/{ours}"] = (
                f"{_LAYER_PREFIX[config.family]}.{index}.{theirs}"
            )
    for ours, theirs in modules.items():
        outputs = inner if ours.endswith("inner") else width
        if ours.endswith("norm"):
            yield f"{ours}/scale", f"{theirs}.weight", (width,)
        else:
            yield (
                f"{ours}/kernel",
                f"{theirs}.weight",
                (outputs, inner if ours.endswith("outer") else width),
            )
        yield f"{ours}/bias", f"{theirs}.bias", (outputs,)
