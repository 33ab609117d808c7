"""The stored formats. Every record is read through `migrate`, and no other code knows an old one.

| Format | Adds |
|---|---|
| 2 | Packed rows, frozen weights, the decision rule, early stopping and the gate's options |
| 3 | Hold-outs by normalised text, several groups and labels, seen rows, and a packed BiDAF |
"""

from collections.abc import Callable
from pathlib import Path
from typing import Any

from debias_jax.errors import UserError
from debias_jax.storage.files import DataFile, write_json

FORMAT_VERSION = 3

Record = dict[str, Any]


def read_versioned(path: Path) -> Record:
    """A JSON record in today's format."""
    record = DataFile(path).read_json()
    version = record.get("format_version") if isinstance(record, dict) else None
    if version not in range(1, FORMAT_VERSION + 1):
        raise UserError(
            f"{path} has format version {version}, and this debias_jax reads up to "
            f"{FORMAT_VERSION}. Upgrade debias_jax, or use another folder."
        )
    return migrate(record)


def write_versioned(path: Path, record: Record) -> None:
    write_json(path, record | {"format_version": FORMAT_VERSION})


def migrate(record: Record) -> Record:
    """The record of a run or an export as today's code would have written it.

    `kept_keys` lists the config keys whose stored values hold when the run resumes, since the
    defaults that gave them have changed.
    """
    if "labels" not in record:
        return record
    for version in range(record["format_version"], FORMAT_VERSION):
        record = _STEPS[version](record)
    return record | {"format_version": FORMAT_VERSION}


def migrate_outcomes(columns: Record) -> Record:
    """A split's outcomes, in which a row once had a single `group`."""
    if "group" in columns:
        columns["groups"] = [[group] for group in columns.pop("group")]
    return columns


def migrate_progress(progress: Record) -> Record:
    """A checkpoint's progress, from before methods had a state."""
    return {"methods": []} | progress


def migrate_reliance(reliance: Record) -> Record:
    """A `reliance.json` with rates of flips alone gets the rows that give the widest interval."""
    for entry in reliance["stress_sets"]:
        rows = range(entry["rows"])
        for side, order in (("before", rows), ("after", rows[::-1])):
            if side in entry and "row_flips" not in entry[side]:
                count = round(entry[side]["flips"]["edited"] * len(rows) / 100)
                entry[side]["row_flips"] = {"edited": [row < count for row in order]}
    return reliance


def read_asset(path: Path) -> Record:
    """An `encoder.json`. Format 1 put BERT's special tokens around a pair, whatever the model."""
    fields = DataFile(path).read_json()
    if "markers" not in fields:
        from tokenizers import Tokenizer

        definition = (path.parent / "tokenizer.json").read_text(encoding="utf-8")
        first, separator = Tokenizer.from_str(definition).encode("").ids
        fields["markers"] = [[first], [separator], [separator]]
    return fields


def word_splitting(stored: str | None) -> str:
    """How a recurrent model's texts are cut into words. Format 1 knew only English."""
    return stored or "english"


def _from_1(record: Record) -> Record:
    config = record["config"] | {"runtime": record["config"]["runtime"] | {"pack": False}}
    return record | {"config": config, "kept_keys": ["gate.reads", "gate.limit"]}


def _from_2(record: Record) -> Record:
    config = record["config"] | {"train": record["config"]["train"] | {"split_by": "exact_text"}}
    if config["model"] == "bidaf":  # It was padded, whatever the config said.
        config["runtime"] = config["runtime"] | {"pack": False}
    kept_keys = [*record.get("kept_keys", ()), "train.split_by", "train.holdout", "train.dev"]
    group_columns = list(filter(None, [record.get("group_column") or config["table"].get("group")]))
    return record | {"config": config, "kept_keys": kept_keys, "group_columns": group_columns}


_STEPS: dict[int, Callable[[Record], Record]] = {1: _from_1, 2: _from_2}
