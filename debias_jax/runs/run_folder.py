"""A run's folder. Nothing in it is a pickle, and nothing in it depends on where it lies."""

import dataclasses
import importlib.metadata
import logging
import platform
from pathlib import Path
from typing import Any

from debias_jax import __version__
from debias_jax.errors import UserError
from debias_jax.settings import Settings
from debias_jax.storage import folders
from debias_jax.storage.files import DataFile, atomically, write_json
from debias_jax.storage.migrations import migrate_outcomes, read_versioned, write_versioned

_log = logging.getLogger(__name__)

_LIBRARIES = ("jax", "jaxlib", "flax", "optax", "orbax-checkpoint", "numpy", "spacy", "tokenizers")

Scores = dict[str, dict[str, float]]
"""Figures by split, then by name."""


@dataclasses.dataclass(frozen=True)
class RunFolder:
    path: Path

    @classmethod
    def in_sweep(cls, sweep: Path, seed_group: str, seed: int) -> "RunFolder":
        return cls(sweep / seed_group / f"seed-{seed}")

    @property
    def assets(self) -> Path:
        """What turns text into the model's inputs: word vectors, or a tokenizer."""
        return self.path / "assets"

    @property
    def checkpoints(self) -> Path:
        return self.path / "checkpoints"

    @property
    def predictions(self) -> Path:
        return self.path / "predictions"

    @property
    def events(self) -> Path:
        return self.path / "tensorboard"

    @property
    def curves(self) -> Path:
        return self.path / "curves.json"

    @property
    def analysis(self) -> Path:
        return self.path / "analysis.json"

    @property
    def decision(self) -> Path:
        """The offsets that the finished model adds to its checkpoint's logits."""
        return self.path / "decision.json"

    @property
    def trials(self) -> Path:
        """Early stopping's scores."""
        return self.path / "early_stopping.json"

    @property
    def best(self) -> Path:
        """Early stopping's or a strength's parameters, in place of the last checkpoint's."""
        return self.path / "best.safetensors"

    @property
    def strength(self) -> Path:
        """The strength that a mended model kept, and the held-out figures of those tried."""
        return self.path / "strength.json"

    @property
    def linear(self) -> "RunFolder":
        """The scores of `fit`'s linear reference, and nothing else of a run."""
        return self.stage("linear")

    @property
    def reliance(self) -> Path:
        return self.path / "reliance.json"

    def stage(self, name: str) -> "RunFolder":
        return RunFolder(self.path / name)

    @property
    def baseline(self) -> "RunFolder":
        return self.stage("baseline")

    @property
    def original(self) -> "RunFolder":
        return self.stage("original")

    @property
    def before(self) -> "RunFolder":
        """What this run is judged against: the model that it mends, or else its baseline."""
        return self.original if self.original.is_started else self.baseline

    def for_seed(self, seed: int) -> "RunFolder":
        """Where `fit --seeds` repeats this run, and its baseline, with another seed."""
        return self.stage(f"seeds/seed-{seed}")

    @property
    def other_seeds(self) -> list["RunFolder"]:
        """The finished repeats of this run."""
        folders = sorted(self.path.glob("seeds/seed-*"))
        return [run for run in map(RunFolder, folders) if run.is_finished]

    @property
    def candidates(self) -> Path:
        """The sweep from which `fit --tune` chose this run."""
        return self.path / "candidates"

    @property
    def is_started(self) -> bool:
        return (self.path / "run.json").exists()

    @property
    def is_finished(self) -> bool:
        return (self.path / "metrics.json").exists()

    def record(self) -> dict[str, Any]:
        if not self.is_started:
            raise UserError(
                f"{self.path} has no run.json. Give the --workdir of a training run. An export "
                "goes to predict as --model."
            )
        return read_versioned(self.path / "run.json")

    def settings(self) -> Settings:
        return Settings.model_validate(self.record()["config"])

    def first_begun(self) -> "RunFolder | None":
        """This run, or else one of its stages, once it has begun."""
        records = [self.path / "run.json", *sorted(self.path.glob("*/run.json"))]
        return next((RunFolder(r.parent) for r in records if folders.RUN.read(r.parent)), None)

    def labels(self) -> tuple[str, ...] | None:
        """The classes in the order of the logits, once the run or one of its stages has begun."""
        begun = self.first_begun()
        return tuple(begun.record()["labels"]) if begun else None

    def data_dir(self, given: Path | None) -> Path | None:
        """The given data directory, or else the run's own if it is still there."""
        recorded = self.record()["data_dir"]
        return Path(recorded) if given is None and recorded and Path(recorded).is_dir() else given

    def check_settings(self, settings: Settings) -> None:
        """Refuses a folder that holds another run, or files that this run would overwrite."""
        if folders.RUN.check_workdir(self.path) is not None:
            old, new = (each.portable().identity() for each in (self.settings(), settings))
            differences = [
                f"{key} ({old.get(key)} there, {new.get(key)} here)"
                for key in sorted(old.keys() | new.keys())
                if old.get(key) != new.get(key)
            ]
            if differences:
                raise UserError(
                    f"{self.path} holds a run with another config: {', '.join(differences)}. "
                    "Use another --workdir."
                )

    def check_inputs(self, inputs: dict[str, dict[str, Any]]) -> None:
        for name, old in self.record()["inputs"].items():
            if name in inputs and old["sha256"] != inputs[name]["sha256"]:
                raise UserError(
                    f"{inputs[name]['source']} has changed since the run in {self.path} began. "
                    "Restore the file, or train on it in another --workdir."
                )

    def warn_of_other_rows(self, inputs: dict[str, dict[str, Any]]) -> None:
        """Warns if an unchanged file gives other rows than it did, as after a mended reader."""
        for name, old in self.record()["inputs"].items():
            if name in inputs and old.get("rows") != inputs[name].get("rows"):
                _log.warning(
                    "The run began with %s rows in %s, and now has %s, because its file is read "
                    "differently. For scores that you can trust, train in another --workdir.",
                    *(old["rows"], name, inputs[name]["rows"]),
                )

    def start(self, settings: Settings, **facts: object) -> None:
        installed = (
            found for name in _LIBRARIES for found in importlib.metadata.distributions(name=name)
        )
        versions = {library.name: library.version for library in installed}
        versions |= {"debias_jax": __version__, "python": platform.python_version()}
        record = {"config": settings.model_dump(mode="json"), **facts, "versions": versions}
        write_versioned(self.path / "run.json", record)

    def finish(self, metrics: Scores, diagnostics: Scores) -> None:
        write_json(self.path / "diagnostics.json", diagnostics)
        write_json(self.path / "metrics.json", metrics)

    def warnings(self) -> list[str]:
        path = self.path / "warnings.json"
        return DataFile(path).read_json() if path.exists() else []

    def add_warnings(self, messages: list[str]) -> None:
        if messages and self.is_started:
            every = dict.fromkeys([*self.warnings(), *messages])
            write_json(self.path / "warnings.json", list(every))

    def signal_labels(self) -> list[str]:
        """Of a mended model: the labels that its training rows with a cue have more often."""
        return read_versioned(self.strength)["signal_for"] if self.strength.exists() else []

    def metrics(self) -> Scores:
        return DataFile(self.path / "metrics.json").read_json()

    def diagnostics(self) -> Scores:
        return DataFile(self.path / "diagnostics.json").read_json()

    def write_outcomes(self, split: str, columns: dict[str, list[Any]]) -> None:
        import pyarrow as pa
        from pyarrow import parquet

        # Given a name, Arrow would take one such as `try:1/run` for an address.
        with atomically(self._outcomes(split)) as partial, partial.open("wb") as stream:
            parquet.write_table(pa.table(columns), stream)

    def outcomes(self, split: str, columns: list[str] | None = None) -> dict[str, list[Any]]:
        """How each example went, by column. By default, all of them."""
        from pyarrow import parquet

        with self._outcomes(split).open("rb") as stream:
            table = parquet.read_table(stream, columns=columns, use_threads=False, pre_buffer=False)
        return migrate_outcomes(table.to_pydict())

    def has_outcomes(self, split: str) -> bool:
        return self._outcomes(split).exists()

    def _outcomes(self, split: str) -> Path:
        return self.path / "outcomes" / f"{split}.parquet"
