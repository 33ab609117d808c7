"""Maps a `transformers` config and checkpoint on to the Flax encoder, and back."""

import logging
import re
from collections.abc import Iterable, Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np
from flax.traverse_util import flatten_dict, unflatten_dict
from tokenizers import Tokenizer

from debias_jax.errors import UserError
from debias_jax.models.family import (
    EncoderConfig,
    Head,
    Weight,
    family_of,
    find_family,
    model_types,
)

_log = logging.getLogger(__name__)

READER_HEAD = Head("QuestionAnswering", 2)
_UNUSED = re.compile(
    r"(cls|lm_head|decoder|vocab_(transform|layer_norm|projector)|(lm|mask)_predictions)\..*"
    r"|(\w+\.)?pooler\.dense\.\w+|loss_(fct|fn)\.\w+"
    r"|.*\.(position_ids|token_type_ids|inv_freq|position_embeddings\._?weight|_weight)"
)
"""What checkpoints commonly hold and no head here reads: heads from pretraining, and buffers."""
_NAMES_SHOWN = 4


def classifier_head(config: EncoderConfig, classes: int) -> Head:
    return Head("SequenceClassification", classes)


def encoder_config(hub_config: Mapping[str, Any], source: str) -> EncoderConfig:
    """Translates the dictionary of a `transformers` config."""
    model_type, choices = hub_config.get("model_type"), ", ".join(model_types())
    if model_type is None:
        raise UserError(f"{source}: config.json has no key model_type. Set it to one of {choices}.")
    if model_type not in model_types():
        raise UserError(
            f"{source}: the architecture {model_type} is not supported. Use one of {choices}."
        )
    if hub_config.get("quantization_config"):
        raise UserError(
            f"{source}: the weights are quantised (config.json has a quantization_config). Give "
            "the model as it was before quantisation."
        )
    check_auto_class(hub_config, "AutoModel", source)
    family = find_family(model_type)
    for key, values in family.supported(hub_config).items():
        if (value := hub_config.get(key)) not in values:
            allowed = " or ".join(str(value) for value in values if value is not None)
            raise UserError(
                f"{source}: {key}={value} is not supported. Use an encoder in which it is "
                f"{allowed or 'not set'}."
            )
    return family.config_class(model_type, **family.read_config(hub_config))


def check_auto_class(hub_config: Mapping[str, Any], auto_class: str, source: str) -> None:
    """Refuses a model whose config sends this class of `transformers` to code of its own."""
    if code := (hub_config.get("auto_map") or {}).get(auto_class):
        raise UserError(
            f"{source} is computed by code of its own ({code}, under auto_map in config.json), "
            "which is not run here. Load it yourself, and give its pipeline as model= in Python."
        )


def stock_classes(config: EncoderConfig, purpose: str) -> set[str]:
    """The classes of `transformers` that compute this model. RoBERTa's and XLM-R's are alike."""
    prefix = family_of(config).prefix
    families = map(find_family, model_types())
    return {f"{family.class_name}For{purpose}" for family in families if family.prefix == prefix}


def weight_names(config: EncoderConfig, head: Head | None = None) -> list[Weight]:
    """Every weight of the model, with its name in a `transformers` model that has a head."""
    family = family_of(config)
    encoder = [
        Weight(f"encoder/{ours}", f"{family.prefix}.{theirs}", shape)
        for ours, theirs, shape in family.encoder_weights()
    ]
    return [*encoder, *(family.head_weights(head) if head else ())]


def convert_weights(
    weights: Mapping[str, np.ndarray], config: EncoderConfig, source: str, head: Head | None = None
) -> dict[str, Any]:
    """The parameters of `encoder` and of the head's layers, under those keys.

    A weight that is left over belongs to some other model, so it is refused. Without a `head`, only
    those within the encoder count.
    """
    _check_none_left(weights, config, head, source)
    return _convert(_with_prefix(weights, config), weight_names(config, head), source)


def initial_params(
    weights: Mapping[str, np.ndarray], config: EncoderConfig, source: str, *, reader: bool
) -> dict[str, Any]:
    """Where fine-tuning starts: the encoder, and those layers of the head that the weights hold.

    A classifier's `output` is never among them, since its labels are new.
    """
    _check_none_left(weights, config, None, source)
    family = family_of(config)
    available = _with_prefix(weights, config)
    head = list(family.head_weights(READER_HEAD if reader else classifier_head(config, 0)))
    absent = [w for w in head if w.theirs not in available or available[w.theirs].shape != w.shape]
    for name in {w.theirs.rpartition(".")[0] for w in absent if w.theirs.startswith(family.prefix)}:
        _log.warning("%s has no %s, so that layer starts from random values.", source, name)
    new = {weight.ours.partition("/")[0] for weight in absent}
    kept = [weight for weight in head if weight.ours.partition("/")[0] not in new]
    return _convert(available, [*weight_names(config), *kept], source)


def _with_prefix(weights: Mapping[str, np.ndarray], config: EncoderConfig) -> dict[str, np.ndarray]:
    """The weights, also under the names that a bare encoder's have within a model with a head."""
    prefix = family_of(config).prefix
    return {**{f"{prefix}.{name}": array for name, array in weights.items()}, **weights}


def _check_none_left(
    names: Iterable[str], config: EncoderConfig, head: Head | None, source: str
) -> None:
    prefix = family_of(config).prefix
    used = {weight.theirs for weight in weight_names(config, head)}
    parts = {weight.theirs.partition(".")[0] for weight in family_of(config).encoder_weights()}
    left = [
        name
        for name in sorted(names)
        if used.isdisjoint([name, f"{prefix}.{name}"])
        and not _UNUSED.fullmatch(name)
        and (head or name.removeprefix(f"{prefix}.").partition(".")[0] in parts)
    ]
    if left:
        more = f" and {len(left) - _NAMES_SHOWN} more" if len(left) > _NAMES_SHOWN else ""
        raise UserError(
            f"{source} has weights that the model of its config.json lacks: "
            f"{', '.join(left[:_NAMES_SHOWN])}{more}. Without them it would be another model. Use "
            "the config that belongs to these weights, or give the model's pipeline as model= in "
            "Python."
        )


def _convert(
    available: Mapping[str, np.ndarray], wanted: Iterable[Weight], source: str
) -> dict[str, Any]:
    params = {}
    for ours, theirs, shape in wanted:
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
    """The inverse of `convert_weights`."""
    flat, weights = flatten_dict(params, sep="/"), {}
    for ours, theirs, _ in weight_names(config, head):
        array = np.asarray(flat[ours])
        weights[theirs] = np.ascontiguousarray(array.T if ours.endswith("kernel") else array)
    return weights


class TransformersFiles(NamedTuple):
    """What `from_pretrained` reads, besides tokenizer.json."""

    config: dict[str, Any]
    tokenizer_config: dict[str, Any]
    weights: dict[str, np.ndarray]


def transformers_files(
    params: Mapping[str, Any],
    config: EncoderConfig,
    tokenizer: Tokenizer,
    labels: Sequence[str],
    max_tokens: int,
    *,
    multi_label: bool = False,
) -> TransformersFiles:
    """A classifier of `labels`, or with none a reader, as `transformers` stores it."""
    family = family_of(config)
    head = classifier_head(config, len(labels)) if labels else READER_HEAD
    special = _special_tokens(tokenizer)
    padding = tokenizer.token_to_id(special.get("pad_token", ""))
    hub_config = {"model_type": config.family, "pad_token_id": padding, **family.write_config()}
    hub_config["architectures"] = [f"{family.class_name}For{head.purpose}"]
    if labels:
        hub_config["id2label"] = dict(enumerate(labels))
        hub_config["label2id"] = {label: number for number, label in enumerate(labels)}
        hub_config["problem_type"] = f"{'multi' if multi_label else 'single'}_label_classification"
    segments = ["token_type_ids"] if config.segments > 1 and not config.one_segment else []
    tokenizer_config = {
        "tokenizer_class": "PreTrainedTokenizerFast",
        "model_max_length": max_tokens,
        "model_input_names": ["input_ids", *segments, "attention_mask"],
        "truncation_side": (tokenizer.truncation or {}).get("direction", "right"),
        "split_special_tokens": config.split_special_tokens,
        **special,
    }
    return TransformersFiles(hub_config, tokenizer_config, export_weights(params, config, head))


def _special_tokens(tokenizer: Tokenizer) -> dict[str, str]:
    """A tokenizer knows what it puts around a text. Its other tokens go by their spelling."""
    around = tokenizer.encode("").tokens
    spellings = {role: (f"[{role.upper()}]", f"<{role}>") for role in ("pad", "unk", "mask")}
    candidates = {**spellings, "cls": around[:1], "sep": around[-1:]}
    return {
        f"{role}_token": token
        for role, tokens in candidates.items()
        for token in reversed(tokens)
        if tokenizer.token_to_id(token) is not None
    }
