"""The groups by which a classifier's rows are weighed and scored."""

from collections.abc import Sequence

from debias_jax.errors import UserError
from debias_jax.parts import Split, Task
from debias_jax.ragged import Ragged
from debias_jax.settings import Settings
from debias_jax.shortcuts import specs
from debias_jax.text import normalize_name

_FEW_VALUES, _MOST_GROUPS = 12, 100


def group_column(settings: Settings, train: Split) -> str | None:
    """`table.group`, or else the column of a lone shortcut, if it has few values."""
    if (column := next(iter(settings.table.group), None)) is not None:
        values = from_column(train, column)
        if values is None:
            raise UserError(f"{train.source} has no column {column} to take the groups from.")
        if (count := len(set(values))) > _MOST_GROUPS:
            raise UserError(
                f"{train.source}: the column {column} has {count:,} different values. Give "
                f"--group one with at most {_MOST_GROUPS}."
            )
        return column
    if len(settings.shortcuts) == 1 and not settings.bias:
        kind, column = specs.split(settings.shortcuts[0])
        if kind == "column" and len(set(from_column(train, column) or ())) <= _FEW_VALUES:
            return column
    return None


def groups_of(
    split: Split, task: Task, column: str | None, biases: Sequence[Ragged]
) -> list[str] | None:
    """The column's values, or without one the biases' answers. A split may have neither."""
    if task.classes(split.examples) is None:
        return None
    if column is not None:
        return from_column(split, column)
    if not biases:
        return None
    answers = sum(bias.to_matrix() for bias in biases).argmax(axis=1)  # type: ignore[union-attr]
    return [task.labels[answer] for answer in answers]


def from_column(split: Split, column: str) -> list[str] | None:
    name = normalize_name(column)
    values = [(example.columns or {}).get(name) for example in split.examples]
    if not any(values):
        return None
    return [(value or "").strip() or "(blank)" for value in values]
