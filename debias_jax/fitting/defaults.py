"""The config that `fit` makes of a user's flags and data. A folder keeps the one it began with."""

import dataclasses
import logging
import math
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from ml_collections import ConfigDict

from debias_jax import presets
from debias_jax.architectures import vocabulary
from debias_jax.architectures.token_features import GENERATED
from debias_jax.config import HELD_OUT_SHARE, settings_of
from debias_jax.data import sources
from debias_jax.data.examples import Split
from debias_jax.data.formats.columns import Columns, task_of
from debias_jax.data.labels import LabelMap
from debias_jax.data.loading import unanswerable_in
from debias_jax.data.segments import is_unspaced
from debias_jax.data.shortcut import Shortcut
from debias_jax.fitting.mending import Original
from debias_jax.models.pretrained import encoder_config
from debias_jax.runs import hardware, resume
from debias_jax.settings import Settings
from debias_jax.storage import hub

_log = logging.getLogger(__name__)

Keys = dict[str, Any]

_MOST_EPOCHS = 20
_AFFORDABLE = 6_000_000
"""The characters, over all epochs, on which a laptop trains two layers twice in ten minutes."""
_PATIENCE = 2
_LEAST_UNANSWERABLE = 0.02
_WIDEST_SMALL_ENCODER = 256

_FOR_AN_ENCODER: Keys = {
    "train.learning_rate": 3e-4,
    "train.schedule": "linear",
    "train.warmup": 0.1,
    "train.clip_norm": 1.0,
    "train.weight_decay": 0.01,
}
_FOR_TABLES: Keys = _FOR_AN_ENCODER | {
    "model": "transformer",
    "entropy_weight": 0.04,
    "transformer.encoder": presets.TWO_LAYER_BERT,
    "runtime.max_shapes": 4,
}
_FOR_QUESTIONS: Keys = presets.NARROW_READER | {
    "model": "bidaf",
    "entropy_weight": 2.0,
    "transformer.max_tokens": 384,
}
_THAT_ABSTAINS: Keys = {
    "model": "transformer",
    "reader.abstains": True,
    "transformer.encoder": "sentence-transformers/all-MiniLM-L6-v2",
}
"""BiDAF has no class for no answer."""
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
_CHOSEN_KEYS = (
    *_FOR_AN_ENCODER,
    *_ON_A_CPU,
    "train.epochs",
    "train.patience",
    "optimize",
    "metric",
    "model",
    "reader.abstains",
)
"""All that `_choose` may set."""
_OF_THE_MACHINE = (
    "transformer.trained_layers",
    "train.focus",
    "train.steps",
    "train.learning_rate",
    "train.dev",
    "train.holdout",
)
"""Those of a mending run that depend on whether it began on an accelerator."""


@dataclasses.dataclass(frozen=True)
class Request:
    """What the user asked `fit` for."""

    data: Mapping[str, str]
    """The source of `train`, and of any set to score."""
    columns: Columns
    shortcuts: Sequence[str]
    overrides: Mapping[str, object]
    is_tuned: bool = False

    def settings(self, defaults: Mapping[str, object], more: Mapping[str, object]) -> Settings:
        """The config, with `defaults` under the user's overrides and `more` over them."""
        config = ConfigDict({"name": "fit", "task": task_of(self.columns)})
        config.data = {name: _whole_path(source) for name, source in self.data.items()}
        config.table = {
            key: getattr(self.columns, key) for key in ("text", "label", "id", "encoding")
        }
        keys = (_FOR_TABLES if self.columns.text else _FOR_QUESTIONS) | {
            "method": "bias_product" if self.shortcuts else "none",
            "shortcuts": list(self.shortcuts),
            "with_baseline": True,
            "train.epochs": 1,
        }
        if "dev" not in self.data:
            keys["train.dev"] = HELD_OUT_SHARE
        if self.is_tuned:
            keys["train.holdout"] = HELD_OUT_SHARE
        return settings_of(config, {**keys, **defaults}, {**self.overrides, **more})


def defaults_for(request: Request, train: Split, workdir: Path, data_dir: Path | None) -> Keys:
    """The keys that depend on the data and the machine, or those that the folder began with."""
    keys: Keys = {"task": "multi_label"} if train.label_names else {}
    if begun := resume.begun_run(workdir):
        keys |= resume.stored_values(begun, _CHOSEN_KEYS)
    else:
        keys |= _choose(request, train, data_dir)
    return keys | resume.kept_keys(workdir)


def defaults_for_mending(
    request: Request,
    original: Original,
    train: Split,
    shortcuts: Sequence[Shortcut],
    label_map: LabelMap,
    workdir: Path,
) -> Keys:
    """The same for `--model`, without those that the user's own flags have done away with."""
    has_accelerator = hardware.has_accelerator(request.settings({}, {}).runtime.cpu_devices or 1)
    keys = original.keys(
        train,
        request.columns,
        shortcuts,
        label_map,
        has_accelerator=has_accelerator,
        abstains=_should_abstain(train),
    )
    if "dev" in request.data:
        del keys["train.dev"]
    if "train.epochs" in request.overrides:
        del keys["train.steps"]
    if request.overrides.get("method", keys.get("method")) != keys.get("method"):
        keys.pop("options.method", None)
    if request.overrides.get("train.patience"):
        keys.pop("strength", None)
    begun = resume.begun_run(workdir)
    return keys | (resume.stored_values(begun, _OF_THE_MACHINE) if begun else {})


def _choose(request: Request, train: Split, data_dir: Path | None) -> Keys:
    may_abstain = request.overrides.get("model", "transformer") == "transformer"
    reader = _THAT_ABSTAINS if may_abstain and _should_abstain(train) else {}
    settings = request.settings(reader, {})
    names_encoder = "transformer.encoder" in request.overrides or not settings.table.text
    keys: Keys = {}
    least, examples = 3, 20_000
    if settings.model == "transformer" and names_encoder:
        keys = _for_named_encoder(settings, data_dir)
    elif settings.model == "transformer" and hardware.has_accelerator(
        settings.runtime.cpu_devices or 1
    ):
        keys = _in_its_language(_ON_AN_ACCELERATOR, train, data_dir)
    elif settings.model == "transformer":
        # Training is brief, since a network that fits its rows forgets the bias's offsets.
        is_pair = len(settings.table.text) == 2
        least, examples = (1, 30_000) if is_pair else (2, 10_000)
        keys = _in_its_language(_PAIRS_ON_A_CPU if is_pair else _ON_A_CPU, train, data_dir)
    keys["train.epochs"] = min(max(math.ceil(examples / len(train.examples)), least), _MOST_EPOCHS)
    characters = sum(len(text) for example in train.examples for text in example.texts)
    if keys.get("transformer.trained_layers") and characters * keys["train.epochs"] <= _AFFORDABLE:
        keys["transformer.trained_layers"] = 2
    is_length_given = request.overrides.keys() & {"train.epochs", "train.steps"}
    if keys["train.epochs"] > max(least, _PATIENCE + 1) and not is_length_given:
        keys["train.patience"] = _PATIENCE  # A small file is soon learned by heart.
    if settings.table.text and settings.shortcuts and settings.max_fpr is None:
        keys["optimize"] = "worst_group"
    unspaced = sum(is_unspaced(example.texts[0]) for example in train.examples)
    if not settings.table.text and 2 * unspaced > len(train.examples):
        keys["metric"] = "mlqa"
    return keys | reader


def _should_abstain(train: Split) -> bool:
    """A stray question with no answer is more likely a slip than something to learn."""
    return len(unanswerable_in(train)) >= _LEAST_UNANSWERABLE * len(train.examples)


def _for_named_encoder(settings: Settings, data_dir: Path | None) -> Keys:
    """All of it is trained, unless the user says otherwise."""
    name, keys = settings.transformer.encoder, dict(_FOR_AN_ENCODER)
    if name == GENERATED:
        return keys
    config = encoder_config(hub.find(name, data_dir).config, name)
    keys["transformer.max_tokens"] = min(config.positions, 256 if settings.table.text else 384)
    if config.width > _WIDEST_SMALL_ENCODER and settings.transformer.trained_layers is None:
        keys["train.learning_rate"] = 3e-5
    return keys


def _in_its_language(keys: Keys, train: Split, data_dir: Path | None) -> Keys:
    english = keys["transformer.encoder"]
    texts = [text for example in train.examples for text in example.texts]
    if vocabulary.knows(english, texts, data_dir):
        return dict(keys)
    _log.info("%s does not know this text, so the encoder is %s", english, _MULTILINGUAL[english])
    return keys | {"transformer.encoder": _MULTILINGUAL[english]}


def _whole_path(source: str) -> str:
    """A file's whole path, so that the run can be scored again from another folder."""
    is_file = Path(sources.parse(source).whole.partition("::")[0]).exists()
    return str(Path(source).absolute()) if is_file else source
