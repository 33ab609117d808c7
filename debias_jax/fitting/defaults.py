"""The settings that `fit` chooses for a user's data. A folder keeps those that it began with."""

import logging
import math
from collections.abc import Mapping
from typing import Any

from debias_jax import presets
from debias_jax.architectures import vocabulary
from debias_jax.architectures.token_features import GENERATED
from debias_jax.data.segments import is_unspaced
from debias_jax.models.pretrained import encoder_config
from debias_jax.parts import Split
from debias_jax.runs import hardware
from debias_jax.runs.run_folder import RunFolder, write_versioned
from debias_jax.settings import Settings
from debias_jax.storage import hub
from debias_jax.storage.folders import FIT_DEFAULTS, require_free

_log = logging.getLogger(__name__)

Keys = dict[str, Any]

_MOST_EPOCHS = 20
_WIDEST_SMALL_ENCODER = 256

FOR_TABLES: Keys = {
    "model": "transformer",
    "entropy_weight": 0.04,
    "transformer.encoder": presets.TWO_LAYER_BERT,
    "train.learning_rate": 3e-4,
    "train.schedule": "linear",
    "train.warmup": 0.1,
    "train.clip_norm": 1.0,
    "train.weight_decay": 0.01,
    "runtime.max_shapes": 4,
}
FOR_QUESTIONS: Keys = presets.NARROW_READER | {
    "model": "bidaf",
    "entropy_weight": 2.0,
    "transformer.max_tokens": 384,
}
"""With `_epochs`, these two are all of format 1's defaults. Later ones are added to them below."""

_ON_A_CPU: Keys = {
    "transformer.encoder": "sentence-transformers/all-MiniLM-L6-v2",
    "transformer.trained_layers": 1,
    "transformer.max_tokens": 512,
}
_PAIRS_ON_A_CPU: Keys = _ON_A_CPU | {
    "transformer.encoder": "cross-encoder/ms-marco-MiniLM-L6-v2",
    "transformer.trained_layers": 2,
}
"""Frozen layers cannot learn to compare two texts, so these were pretrained to."""
_ON_AN_ACCELERATOR: Keys = {
    "transformer.encoder": "FacebookAI/roberta-base",
    "transformer.max_tokens": 256,
    "train.learning_rate": 2e-5,
}
_MULTILINGUAL = {
    _ON_A_CPU["transformer.encoder"]: vocabulary.MULTILINGUAL,
    _PAIRS_ON_A_CPU["transformer.encoder"]: vocabulary.MULTILINGUAL,
    _ON_AN_ACCELERATOR["transformer.encoder"]: "FacebookAI/xlm-roberta-base",
}


def stored(folder: RunFolder, train: Split) -> Keys | None:
    """What was added to the basic keys when training began in this folder, if it has."""
    if record := FIT_DEFAULTS.read(folder.path):
        return record["defaults"] if _runs(folder, "*") else None
    is_format_1 = any(run.record()["format_version"] == 1 for run in _runs(folder, "baseline"))
    return _epochs(train) if is_format_1 else None


def store(folder: RunFolder, defaults: Keys) -> None:
    """A folder of format 1 gets the record too, since its later runs are of a later format."""
    if not FIT_DEFAULTS.read(folder.path):
        require_free(folder.path, (FIT_DEFAULTS.record, *FIT_DEFAULTS.names), "--workdir")
    write_versioned(folder.path / FIT_DEFAULTS.record, {"defaults": defaults})


def choose(settings: Settings, train: Split, overrides: Mapping[str, object]) -> Keys:
    """What to add to the basic keys. `settings` has those, with the user's `overrides`."""
    keys = _epochs(train)
    if not settings.table.text:
        unspaced = sum(is_unspaced(example.texts[0]) for example in train.examples)
        return keys | ({"metric": "mlqa"} if 2 * unspaced > len(train.examples) else {})
    if settings.shortcuts and (settings.train.holdout or "dev" in settings.evaluation_sources):
        keys["optimize"] = "worst_group"
    if settings.model != FOR_TABLES["model"]:
        return keys
    if "transformer.encoder" in overrides:
        return keys | _for_own_encoder(settings)
    has_accelerator = hardware.has_accelerator(settings.runtime.cpu_devices or 1)
    keys |= _ON_AN_ACCELERATOR if has_accelerator else _for_a_cpu(settings, train)
    english = keys["transformer.encoder"]
    if not vocabulary.knows(english, [text for e in train.examples for text in e.texts]):
        keys["transformer.encoder"] = _MULTILINGUAL[english]
        _log.info(
            "%s does not know this text, so the encoder is %s", english, _MULTILINGUAL[english]
        )
    return keys


def _for_a_cpu(settings: Settings, train: Split) -> Keys:
    """Training is brief, since a network that fits its rows forgets the bias's offsets."""
    if len(settings.table.text) == 1:
        return _ON_A_CPU | _epochs(train, least=2, examples=10_000)
    return _PAIRS_ON_A_CPU | _epochs(train, least=1, examples=30_000)


def _for_own_encoder(settings: Settings) -> Keys:
    """All of it is trained, unless the user says otherwise."""
    name = settings.transformer.encoder
    if name == GENERATED:
        return {}
    config = encoder_config(hub.load_config(hub.config_folder(name)), name)
    keys: Keys = {"transformer.max_tokens": min(config.positions, 256)}
    if config.width > _WIDEST_SMALL_ENCODER and settings.transformer.trained_layers is None:
        keys["train.learning_rate"] = 3e-5
    return keys


def _epochs(train: Split, least: int = 3, examples: int = 20_000) -> Keys:
    """A small file gets more, until the model has seen about that many examples."""
    epochs = math.ceil(examples / len(train.examples))
    return {"train.epochs": min(max(epochs, least), _MOST_EPOCHS)}


def _runs(folder: RunFolder, stages: str) -> list[RunFolder]:
    """The run itself, its stages that match this pattern, and `--tune`'s candidates."""
    patterns = "run.json", f"{stages}/run.json", f"{folder.candidates.name}/*/*/run.json"
    return [RunFolder(path.parent) for pattern in patterns for path in folder.path.glob(pattern)]
