"""Maps a `transformers` config and checkpoint on to the Flax encoder."""

import logging
from collections.abc import Iterator, Mapping
from typing import Any

import numpy as np
from flax.traverse_util import unflatten_dict

from debias_jax.errors import UserError
from debias_jax.models.transformer import ACTIVATIONS, EncoderConfig

_log = logging.getLogger(__name__)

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


def encoder_config(config: Mapping[str, Any], source: str) -> EncoderConfig:
    """Translates the dictionary of a `transformers` config."""
    family = config.get("model_type")
    if family == "bert":
        head_dropout = config.get("classifier_dropout")
        sizes = {
            "segments": config["type_vocab_size"],
            "layers": config["num_hidden_layers"],
            "width": config["hidden_size"],
            "heads": config["num_attention_heads"],
            "inner_width": config["intermediate_size"],
            "activation": config["hidden_act"],
            "epsilon": config["layer_norm_eps"],
            "dropout": config["hidden_dropout_prob"],
            "attention_dropout": config["attention_probs_dropout_prob"],
            "head_dropout": config["hidden_dropout_prob"] if head_dropout is None else head_dropout,
        }
    elif family == "distilbert":
        sizes = {
            "segments": 0,
            "layers": config["n_layers"],
            "width": config["dim"],
            "heads": config["n_heads"],
            "inner_width": config["hidden_dim"],
            "activation": config["activation"],
            "dropout": config["dropout"],
            "attention_dropout": config["attention_dropout"],
            "head_dropout": config["seq_classif_dropout"],
        }
    else:
        raise UserError(
            f"{source}: the architecture {family} is not supported. Use bert or distilbert."
        )
    for key, value, supported in (
        ("activation", sizes["activation"], ACTIVATIONS),
        ("position_embedding_type", config.get("position_embedding_type"), (None, "absolute")),
        ("is_decoder", config.get("is_decoder"), (None, False)),
    ):
        if value not in supported:
            raise UserError(f"{source}: {key}={value} is not supported. Use a standard encoder.")
    return EncoderConfig(family, config["vocab_size"], config["max_position_embeddings"], **sizes)


def convert_weights(
    weights: Mapping[str, np.ndarray], config: EncoderConfig, source: str
) -> dict[str, Any]:
    """The parameters of `encoder`, and of BERT's `pooler`, under those keys."""
    available = {}
    for name, array in weights.items():
        module, _, kind = name.removeprefix(f"{config.family}.").rpartition(".")
        available[f"{module}.{_OLD_NAMES.get(kind, kind)}"] = array
    pooled = config.family == "bert" and any(name.startswith("pooler.") for name in available)
    if config.family == "bert" and not pooled:
        _log.warning("%s has no pooler.dense, so that layer starts from random values.", source)

    params = {}
    for ours, theirs, shape in weight_names(config, pooler=pooled):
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


def weight_names(
    config: EncoderConfig, *, pooler: bool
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

    modules = {"encoder/norm": "embeddings.LayerNorm"} | (
        {"pooler": "pooler.dense"} if pooler else {}
    )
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
