"""The one rule on replacing files: a command replaces only what it wrote for the same job.

A folder of results is known by its record. In any other folder, the names that the command would
write must be free.
"""

import contextlib
import dataclasses
import os
from collections.abc import Callable, Iterable, Iterator
from pathlib import Path
from typing import Any

from debias_jax.errors import UserError
from debias_jax.progress import silenced
from debias_jax.storage.files import DataFile, write_text

_STARTING = ".starting"


@dataclasses.dataclass(frozen=True)
class Layout:
    """What one command keeps in its folder."""

    what: str
    record: str
    key: str
    """One that the record has, and that a user's file of the same name would not."""
    names: tuple[str, ...]

    def read(self, folder: Path) -> dict[str, Any] | None:
        """The record, if the folder is of this layout."""
        if not (folder / self.record).exists():
            return None
        with contextlib.suppress(UserError), silenced():
            record = DataFile(folder / self.record).read_json()
            if isinstance(record, dict) and {"format_version", self.key} <= record.keys():
                return record
        return None

    def check_workdir(self, folder: Path) -> dict[str, Any] | None:
        """Refuses a `--workdir` where others' files would be replaced. Returns any record."""
        if (record := self.read(folder)) is not None:
            return record
        for other in _LAYOUTS:
            if other.read(folder):
                raise UserError(f"{folder} holds {other.what}. Use another --workdir.")
        if not (folder / _STARTING).exists():
            require_free(folder, (self.record, *self.names), "--workdir")
        return None


RUN = Layout(
    "a run",
    "run.json",
    "config",
    (
        *("metrics.json", "diagnostics.json", "curves.json", "analysis.json", "report.html"),
        *("assets", "checkpoints", "outcomes", "predictions", "reliance.json"),
        *("decision.json", "early_stopping.json", "best.safetensors", "warnings.json", "linear"),
        "strength.json",
    ),
)
SWEEP = Layout(
    "a sweep", "sweep.json", "finished", ("report.html", "results.csv", "results.md", "results.tex")
)
AUDIT = Layout("an audit", "audit.json", "shortcuts", ("report.html",))
COMPARISON = Layout("a comparison", "compare.json", "changes", ("report.html",))
EXPORT = Layout(
    "an export",
    "debias_jax.json",
    "config",
    (
        *("assets", "config.json", "model.safetensors", "collections.safetensors", "vocab.txt"),
        *("tokenizer.json", "tokenizer_config.json", "special_tokens_map.json", "merges.txt"),
        *("added_tokens.json", "vocab.json"),
    ),
)
_LAYOUTS = RUN, SWEEP, AUDIT, COMPARISON, EXPORT


@contextlib.contextmanager
def creation_marker(folder: Path) -> Iterator[None]:
    """For files that come before the record. If the program dies here, they are still its own."""
    write_text(folder / _STARTING, "")
    yield
    (folder / _STARTING).unlink()


def require_free(folder: Path, names: Iterable[str], flag: str) -> None:
    if folder.is_file():
        raise UserError(f"{folder} is a file. Give {flag} a folder.")
    if taken := [name for name in names if (folder / name).exists()]:
        raise UserError(
            f"{folder / taken[0]} exists, and would be replaced. Move it, or use another {flag}."
        )


def claim_file(
    path: Path, inputs: Iterable[Path], is_earlier_output: Callable[[DataFile], bool]
) -> None:
    """Refuses an `--output` that would change the inputs, a folder of results or a user's file."""
    real = Path(os.path.realpath(path))  # `Path.resolve` fails on a loop of links.
    if path.exists() and not path.is_file():
        raise UserError(f"{path} is not a file. Give --output a file's name.")
    for source in inputs:
        # A new part would change a table that is a folder of parts.
        if any(place.exists() and place.samefile(source) for place in (real, real.parent)):
            raise UserError(f"{path} is the input, or the model's own data. Use another --output.")
    for place in (real, *real.parents):
        for layout in _LAYOUTS:
            if place.name in (layout.record, *layout.names) and layout.read(place.parent):
                raise UserError(f"{path} belongs to {layout.what}. Use another --output.")
    if path.exists() and path.stat().st_size:
        with contextlib.suppress(UserError), silenced():
            if is_earlier_output(DataFile(path)):
                return
        require_free(path.parent, [path.name], "--output")
