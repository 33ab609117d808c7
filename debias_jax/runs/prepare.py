"""Everything that a command resolves, reads and loads. It does each once, and when first needed."""

import contextlib
import dataclasses
import functools
import inspect
import logging
from pathlib import Path
from typing import TYPE_CHECKING, Any, Self

import numpy as np

from debias_jax.addresses import import_object
from debias_jax.architectures.partly_frozen import PartlyFrozenModel
from debias_jax.architectures.word_features import WordFeaturizer
from debias_jax.data import sources
from debias_jax.data.loading import parsed_once
from debias_jax.metrics import Groups
from debias_jax.parts import Corpus, Encoded, Task
from debias_jax.ragged import Ragged
from debias_jax.runs import groups, splits
from debias_jax.runs.biases import drop_constant_biases, predict_biases, warn_of_extreme_biases
from debias_jax.runs.components import Components
from debias_jax.runs.focus import rows_that_teach
from debias_jax.runs.resolve import resolve_plain
from debias_jax.runs.run_folder import RunFolder
from debias_jax.settings import Settings, code_file, is_address, without_folder
from debias_jax.storage import hub
from debias_jax.storage.files import DataFile

if TYPE_CHECKING:
    from debias_jax.runs.workshop import Workshop

_log = logging.getLogger(__name__)

InputRecords = dict[str, dict[str, Any]]
"""By name, each input's `source` and `sha256`, and whatever else a run records of it."""

_OF_THE_METHOD = {
    "method",
    "entropy_weight",
    "plain_weight",
    "strength",
    "gate",
    "with_baseline",
    "runtime",
}


class Preparer(contextlib.ExitStack):
    """The maker of one command's `Prepared`. Within it, nothing is parsed or looked up twice."""

    def __init__(self, data_dir: Path | None = None) -> None:
        super().__init__()
        self.data_dir = data_dir
        self._last: Prepared | None = None
        self._recorded: InputRecords = {}

    def __enter__(self) -> Self:
        self.enter_context(parsed_once())
        self.enter_context(hub.resolving_once())
        return self

    def prepare(
        self,
        settings: Settings,
        folder: RunFolder | None = None,
        assets_from: RunFolder | None = None,
    ) -> "Prepared":
        """The last `Prepared` if this run differs from it only in its method, or else a new one.

        Args:
            folder: The run's. If it has begun, it has the tokenizer and the frozen weights.
            assets_from: A finished stage to take those from, until the run has its own.
        """
        if begun := folder and folder.first_begun():  # Its encoder's commit holds for new runs too.
            self._recorded = begun.record()["inputs"]
        assets_from = folder if folder is not None and folder.is_started else assets_from
        labels = folder.labels() if folder else None
        if self._last is None or not self._last.suits(settings, assets_from, labels):
            parts = resolve_plain(settings)
            pinned = parts.architecture.pinned(self._recorded)
            parts = dataclasses.replace(parts, architecture=pinned)
            self._last = Prepared(settings, parts, self.data_dir, assets_from, labels)
        return self._last


@dataclasses.dataclass
class Prepared:
    """The parts, splits, biases, groups, featurizer and encoder of runs that differ in method."""

    settings: Settings
    plain_parts: Components
    """The parts before any data is read, with the plain method."""
    data_dir: Path | None
    assets_from: RunFolder | None
    """The run whose assets it loads, or None to make new ones."""
    stored_labels: tuple[str, ...] | None
    folders: list[RunFolder] = dataclasses.field(default_factory=list)
    """The runs that it has started, whose assets are therefore its own."""
    workshop: "Workshop | None" = None
    """Kept here by `Workshop.of`."""

    def suits(
        self, settings: Settings, assets_from: RunFolder | None, labels: tuple[str, ...] | None
    ) -> bool:
        """Whether it is what a run with these settings, assets and labels would have made."""
        has_columns = self.plain_parts.columns.others is None or not is_address(settings.method)
        return (
            has_columns
            and _without_method(settings) == _without_method(self.settings)
            and assets_from in (None, self.assets_from, *self.folders)
            and (labels is None or labels == (self.stored_labels or self.corpus.labels))
        )

    @functools.cached_property
    def corpus(self) -> Corpus:
        if self.assets_from is None:  # One failure names all the files that are missing.
            needed = [*self.settings.sources, *self.plain_parts.architecture.sources]
            sources.fetch_missing(needed, self.data_dir)
        return splits.read_corpus(
            self.settings, self.plain_parts, self.data_dir, self.stored_labels
        )

    @functools.cached_property
    def components(self) -> Components:
        return self.plain_parts.with_labels(self.corpus.labels, len(self.corpus.train[0].texts))

    @property
    def task(self) -> Task:
        return self.components.task

    @functools.cached_property
    def featurizer(self) -> Any:
        architecture = self.components.architecture
        if self.assets_from is None:
            return architecture.new_featurizer(self.corpus)
        featurizer = architecture.load_featurizer(self.assets_from.assets, self.data_dir)
        if isinstance(featurizer, WordFeaturizer):  # The bias may need them too.
            self.corpus.adopt_vectors(self.settings.words.vectors, featurizer.vectors)
        return featurizer

    @functools.cached_property
    def model(self) -> PartlyFrozenModel:
        assets = self.assets_from.assets if self.assets_from else None
        architecture = self.components.architecture
        return PartlyFrozenModel(architecture, self.task, self.featurizer, self.corpus, assets)

    @functools.cached_property
    def group_columns(self) -> tuple[str, ...]:
        train = self.corpus.splits["train"]
        return groups.group_columns(self.settings, self.components.shortcuts, train)

    @functools.cached_property
    def biases(self) -> dict[str, list[Ragged]]:
        """By split. One that lacks the shortcut has none."""
        return drop_constant_biases(self._every_bias, self.settings, self.corpus)

    @functools.cached_property
    def groups(self) -> dict[str, Groups | None]:
        return {
            name: groups.by_cue(split, self.components, self.settings)
            or groups.groups_of(split, self.task, self.group_columns, self.biases[name])
            for name, split in self.corpus.splits.items()
        }

    @functools.cached_property
    def taught(self) -> np.ndarray:
        """The numbers of the training examples that the main model trains on."""
        train, focus = self.corpus.train, self.settings.train.focus
        if focus is None or focus >= len(train):
            return np.arange(len(train))
        _log.info("Training on the %s rows that teach most", f"{focus:,}")
        return rows_that_teach(focus, self._every_bias["train"], self.components.has_cue(train))

    @property
    def taught_examples(self) -> list[Any]:
        return [self.corpus.train[row] for row in self.taught]

    @functools.cached_property
    def encoded(self) -> dict[str, Encoded]:
        """Each split as the trained layers read it."""
        return {name: self.model.inputs(rows) for name, rows in self._tokenized.items()}

    def input_records(self, settings: Settings, begun: RunFolder | None = None) -> InputRecords:
        """What must not change during a run: its data, its files, its own code and its encoder.

        Args:
            begun: A run to compare with. A model that it did not record is not fetched for that.
        """
        records = {name: split.describe() for name, split in self.corpus.splits.items()}
        for shortcut in self.components.shortcuts:
            for file in shortcut.files:
                name = (
                    without_folder(shortcut.spec) if len(shortcut.files) == 1 else Path(file).name
                )
                records[name] = {"source": str(file), "sha256": DataFile.at(file).sha256()}
        for key in ("task", "model", "bias", "method"):
            if code := _source_file(getattr(settings, key)):
                records[f"config.{key}"] = {"source": str(code), "sha256": DataFile(code).sha256()}
        if begun is None or begun.record()["inputs"].keys() - records.keys():
            records |= self._model_inputs
        return records

    def truncated(self, split: str) -> int:
        """How many of a split's rows are cut at the token limit."""
        return getattr(self._tokenized[split].texts, "truncated", 0)

    @functools.cached_property
    def _model_inputs(self) -> InputRecords:
        return self.components.architecture.describe_inputs(self.data_dir)

    @functools.cached_property
    def _every_bias(self) -> dict[str, list[Ragged]]:
        biases = predict_biases(self.components, self.corpus)
        if not self.settings.mends:  # A trained model may lean on what says nothing in this file.
            warn_of_extreme_biases(self.components, self.corpus, biases["train"])
        return biases

    @functools.cached_property
    def _tokenized(self) -> dict[str, Encoded]:
        featurizer = self.featurizer  # Before the biases, which may share its word vectors.
        examples = {name: split.examples for name, split in self.corpus.splits.items()}
        examples["train"] = self.taught_examples
        biases = self._every_bias
        biases = biases | {"train": [bias.take(self.taught) for bias in biases["train"]]}
        return {
            name: self.task.encode(rows, featurizer, biases[name], training=name == "train")
            for name, rows in examples.items()
        }


def _without_method(settings: Settings) -> dict[str, Any]:
    values = settings.model_dump(exclude=_OF_THE_METHOD)
    return values | {"options": settings.options.model_dump(exclude={"method"})}


def _source_file(name: str | None) -> Path | None:
    """The file that defines a user's part."""
    if not name or not is_address(name):
        return None
    module = inspect.getmodule(import_object(name)) if code_file(name) is None else None
    return code_file(name) or (Path(file) if (file := getattr(module, "__file__", None)) else None)
