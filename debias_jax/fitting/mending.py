"""`fit --model`: the trained model that a run starts from, and the config that mends it."""

import dataclasses
import math
import shutil
import tempfile
from collections.abc import Sequence
from pathlib import Path
from statistics import fmean
from typing import Any

from debias_jax import presets
from debias_jax.architectures.transformer import ClassifierArchitecture, ReaderArchitecture
from debias_jax.config import HELD_OUT_SHARE
from debias_jax.data import labels
from debias_jax.data.examples import Split
from debias_jax.data.formats.columns import Columns
from debias_jax.data.labels import Activation, LabelMap
from debias_jax.data.sampling import some_of
from debias_jax.data.shortcut import Shortcut
from debias_jax.errors import UserError
from debias_jax.methods import counterfactual
from debias_jax.models.family import EncoderConfig
from debias_jax.runs import export
from debias_jax.runs.load import load_model
from debias_jax.runs.opening import FunctionModel, open_model
from debias_jax.runs.stored_model import StoredModel
from debias_jax.storage import hub
from debias_jax.storage.files import expanded, local_path
from debias_jax.tasks.spans import SpanTask
from debias_jax.text import normalize_value

Keys = dict[str, Any]

_ON_AN_ACCELERATOR: Keys = {"train.focus": 20_000, "train.dev": HELD_OUT_SHARE}
_LAYERS_ON_A_CPU = 2
_BASE_SIZE = 12 * 768**2
"""BERT-base's layers times its squared width, which the cost of a token is proportional to."""
_TRAINED_TOKENS, _SCORED_TOKENS = 80_000, 36_000
"""What a CPU can afford of real rows at that size, and of each set that is cut from them."""
_READER_FACTOR = 3
"""A question comes with a whole passage, so a reader needs that many more tokens."""
_FEWEST_ROWS, _MOST_ROWS = 500, 6_000
_FEWEST_STEPS, _BATCH = 100, 32
_CHARACTERS_OF_A_TOKEN = 4


@dataclasses.dataclass(frozen=True)
class Original:
    """A trained classifier or reader that `transformers` could load from `source`."""

    source: str
    opened: StoredModel

    @classmethod
    def of(
        cls, model: Any, activation: Activation | None, workdir: Path, data_dir: Path | None
    ) -> "Original":
        """A run, or a pipeline in memory, is first written into `workdir`."""
        opened = open_model(model, data_dir=data_dir, activation=activation)
        if isinstance(opened, FunctionModel) and not hasattr(model, "save_pretrained"):
            raise UserError(
                f"{opened.name} can be called, but has no weights to train. Give a transformers "
                "model's name or folder, its pipeline, or a run or an export."
            )
        if isinstance(opened, StoredModel):
            architecture = opened.trained.components.architecture
            is_stock = isinstance(architecture, ClassifierArchitecture | ReaderArchitecture)
            if not is_stock or getattr(architecture, "router", None):
                raise UserError(
                    f"{opened.name} is no transformer with a plain head, so it cannot be mended. "
                    "Train a new model with fit, without --model."
                )
            if opened.trained.record is None:
                folder = expanded(opened.name)
                return cls(str(folder.absolute()) if folder.is_dir() else opened.name, opened)
        source = str(_stored_copy(model, opened, local_path(workdir) / "data"))
        return cls(source, load_model(source, data_dir, activation=opened.activation))

    def keys(
        self,
        train: Split,
        columns: Columns,
        shortcuts: Sequence[Shortcut],
        label_map: LabelMap,
        *,
        has_accelerator: bool,
        abstains: bool,
    ) -> Keys:
        """The config that mends it. `train.dev` is for a run that is given no such file."""
        self.opened.check_suits(train)
        trained: Any = self.opened.trained
        architecture, config = trained.components.architecture, trained.featurizer.config
        is_reader = architecture.is_reader
        keys: Keys = presets.FROM_A_TRAINED_MODEL | {
            "model": "transformer",
            "transformer.encoder": self.source,
            "transformer.max_tokens": architecture.options.max_tokens,
            "transformer.dropout": 0.0,
            "train.epochs": None,
            "train.weight_decay": 0.0,
            "train.batch_size": _BATCH,
        }
        if is_reader:
            self._check_rule(trained.task, abstains=abstains)
            keys |= {f"reader.{key}": value for key, value in architecture.windows}
            keys["reader.abstains"] = abstains
        else:
            keys["task"] = "multi_label" if self.opened.is_multi_label else "classification"
            keys["table.label_map"] = self._label_map(train, columns, label_map)
        keys |= (
            _ON_AN_ACCELERATOR if has_accelerator else _what_a_cpu_affords(train, config, is_reader)
        )
        if shortcuts and not is_reader:
            keys["strength"] = "auto"
        if abstains or "strength" in keys:
            keys["train.holdout"] = keys["train.dev"]
        rows = min(keys["train.focus"], len(train.examples))
        return keys | _one_epoch(rows, shortcuts, config, has_accelerator=has_accelerator)

    def _check_rule(self, task: SpanTask, *, abstains: bool) -> None:
        """Refuses a reader whose way of answering would be lost."""
        if task.divisor:
            raise UserError(f"{self.source} divides by a bias. Mend the reader that it came from.")
        if task.no_answer_threshold is not None and not abstains:
            raise UserError(
                f"{self.source} can answer that there is no answer, and would unlearn that. Add "
                "unanswerable questions to the training file."
            )

    def _label_map(self, train: Split, columns: Columns, given: LabelMap) -> list[tuple[str, str]]:
        """The model's label for each of the file's, by the rule that `audit` and `eval` follow."""
        opened = self.opened
        if train.label_names and not opened.is_multi_label:
            raise opened.picks_one(train)
        if train.label_names:
            mapping = opened.label_mapping(train, columns, given)
            return [(name, label) for name, label in mapping.items() if label in train.label_names]
        classes = labels.class_names(train)
        of_each = Split(train.source, labels.one_of_each_class(train))
        of_each.class_numbers = train.class_numbers
        mapping = opened.label_mapping(of_each, columns, given)
        opened.log_renamed(mapping)
        if opened.is_multi_label:  # The classes deny and affirm one of its labels.
            name = opened.labels[0] if len(opened.labels) == 1 else None
            name = name or next(label for label in opened.labels if label in mapping)
            return [(name if key in (name, "1") else "", label) for key, label in mapping.items()]
        pairs = [(name, label) for name, label in mapping.items() if label in classes]
        if len(pairs) > len(classes):
            raise UserError(
                f"{train.source} joins several of the model's labels in one class, so a row does "
                f"not say which to learn. Label the rows {', '.join(opened.labels)}."
            )
        # A scored file may have a class that the training file lacks.
        spelt = {*map(normalize_value, classes)}
        unused = (name for name in opened.labels if name not in dict(pairs))
        return pairs + [(name, name) for name in unused if normalize_value(name) not in spelt]


def _what_a_cpu_affords(train: Split, config: EncoderConfig, is_reader: bool) -> Keys:
    """The layers and the rows to train, and the rows of each set that is held out."""
    texts = (" ".join(row.texts) for row in some_of(train.examples, 1_000))
    tokens = fmean(min(len(text) / _CHARACTERS_OF_A_TOKEN + 3, config.positions) for text in texts)
    row_cost = tokens * config.layers * config.width**2 / _BASE_SIZE
    rows = round(_TRAINED_TOKENS * (_READER_FACTOR if is_reader else 1) / row_cost)
    held_out = max(round(_SCORED_TOKENS / row_cost), _FEWEST_ROWS)
    is_capped = held_out < HELD_OUT_SHARE * len(train.examples)
    return {
        "transformer.trained_layers": _LAYERS_ON_A_CPU,
        "train.focus": min(max(rows, _FEWEST_ROWS), _MOST_ROWS),
        "train.dev": held_out if is_capped else HELD_OUT_SHARE,
    }


def _one_epoch(
    rows: int, shortcuts: Sequence[Shortcut], config: EncoderConfig, *, has_accelerator: bool
) -> Keys:
    """The method, its steps and its rate. A narrow model takes a higher rate."""
    keys: Keys = {}
    rate = 2e-5 if has_accelerator else 5e-5
    if of_words := [shortcut for shortcut in shortcuts if shortcut.is_of_words]:
        ensemble = {"ensemble": "bias_product"} if len(of_words) < len(shortcuts) else {}
        keys = {"method": "counterfactual", "options.method": ensemble}
        rows += round(counterfactual.EDITS * counterfactual.ROWS_OF_AN_EDIT)
        rate = 5e-5 if has_accelerator else 2e-4
    return keys | {
        "train.steps": max(math.ceil(rows / _BATCH), _FEWEST_STEPS),
        "train.learning_rate": rate * min(max(768 / config.width, 1), 4),
    }


def _stored_copy(model: Any, opened: Any, folder: Path) -> Path:
    """It is named by its content, so that another model never takes a begun run's place."""
    folder.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(dir=folder) as scratch:
        copy = Path(scratch, "model")
        if isinstance(opened, StoredModel):
            export.write(opened, copy)
        else:
            model.save_pretrained(copy)
        target = folder.absolute() / f"model-{hub.find(str(copy)).sha256()[:8]}"
        if not target.exists():
            shutil.move(copy, target)
    return target
