"""A run's folder. Nothing in it is a pickle, and nothing in it depends on where it lies."""

import dataclasses
import importlib.metadata
import platform
from pathlib import Path
from typing import Any

from debias_jax import __version__
from debias_jax.data.files import DataFile, write_json
from debias_jax.errors import UserError
from debias_jax.experiments.settings import Settings

FORMAT_VERSION = 1

_LIBRARIES = ("jax", "jaxlib", "flax", "optax", "orbax-checkpoint", "numpy", "spacy", "tokenizers")

Scores = dict[str, dict[str, float]]
"""Figures by split, then by name."""


@dataclasses.dataclass(frozen=True)
class RunFolder:
    path: Path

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
    def is_started(self) -> bool:
        return (self.path / "run.json").is_file()

    @property
    def is_finished(self) -> bool:
        return (self.path / "metrics.json").is_file()

    def record(self) -> dict[str, Any]:
        if not self.is_started:
            raise UserError(f"{self.path} has no run.json. Give the --workdir of a training run.")
        record = DataFile(self.path / "run.json").read_json()
        version = record.get("format_version") if isinstance(record, dict) else None
        if version != FORMAT_VERSION:
            raise UserError(
                f"{self.path}/run.json has format version {version}, and this debias_jax reads "
                f"{FORMAT_VERSION}. Upgrade debias_jax, or use another --workdir."
            )
        return record

    def settings(self) -> Settings:
        return Settings.model_validate(self.record()["config"])

    def check_settings(self, settings: Settings) -> None:
        """Refuses a folder that holds another run, or files that this run would overwrite."""
        if self.is_started:
            old, new = self.settings().identity(), settings.identity()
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
        elif self.path.is_file() or any(
            (self.path / name).exists() for name in ("metrics.json", "checkpoints", "predictions")
        ):
            raise UserError(f"{self.path} is in use, and not by a run. Use another --workdir.")

    def check_inputs(self, inputs: dict[str, dict[str, Any]]) -> None:
        for split, old in self.record()["inputs"].items():
            if old["sha256"] != inputs[split]["sha256"]:
                raise UserError(
                    f"{inputs[split]['source']} has changed since the run in {self.path} began. "
                    "Restore the file, or use another --workdir."
                )

    def start(self, settings: Settings, **facts: object) -> None:
        versions = {name: importlib.metadata.version(name) for name in _LIBRARIES}
        versions |= {"debias_jax": __version__, "python": platform.python_version()}
        record = {"format_version": FORMAT_VERSION, "config": settings.model_dump(mode="json")}
        write_json(self.path / "run.json", record | facts | {"versions": versions})

    def finish(self, metrics: Scores, diagnostics: Scores) -> None:
        write_json(self.path / "diagnostics.json", diagnostics)
        write_json(self.path / "metrics.json", metrics)

    def metrics(self) -> Scores:
        return DataFile(self.path / "metrics.json").read_json()

    def diagnostics(self) -> Scores:
        return DataFile(self.path / "diagnostics.json").read_json()
