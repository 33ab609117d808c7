"""The groups by which a run's rows are weighed and scored."""

from collections.abc import Sequence

import numpy as np

from debias_jax.data.groups import column_values, groups_in
from debias_jax.data.shortcut import Shortcut
from debias_jax.errors import UserError
from debias_jax.metrics import Groups
from debias_jax.parts import Split, Task
from debias_jax.ragged import Ragged
from debias_jax.runs.components import Components
from debias_jax.settings import Settings
from debias_jax.text import normalize_value

NO_LABEL = "no label"
"""The group of the rows for which the biases point to none of several labels."""

_FEW_VALUES = 12
_RAISED = 0.5
"""In log-odds. Out-of-fold biases differ by less than this for rows that look alike to them."""


def group_columns(
    settings: Settings, shortcuts: Sequence[Shortcut], train: Split
) -> tuple[str, ...]:
    """`table.group`, or else the column of a lone shortcut, if it has few values."""
    for column in settings.table.group:
        if not any(column_values(train, column)):
            raise UserError(
                f"{train.source} has no column {column} to take the groups from, or it is empty. "
                "Check --group."
            )
    if settings.table.group or settings.bias or len(shortcuts) != 1:
        return settings.table.group
    if (lone := shortcuts[0].group_column) is None:
        return ()
    values = set(map(normalize_value, set(column_values(train, lone))))
    return (lone,) if len(values) <= _FEW_VALUES else ()


def by_cue(split: Split, components: Components, settings: Settings) -> Groups | None:
    """The rows with a cue and those without, for a trained model or several labels.

    It is None unless every bias is a shortcut of words, and no column gives the groups.
    """
    shortcuts, task = components.shortcuts, components.task
    are_words = shortcuts and all(s.is_of_words for s in shortcuts) and not settings.bias
    if not (are_words and task.is_classification and (settings.mends or task.is_multi_label)):
        return None
    if settings.table.group:
        return None
    return Groups.by_cue(components.has_cue(split.examples))


def groups_of(
    split: Split, task: Task, columns: Sequence[str], biases: Sequence[Ragged]
) -> Groups | None:
    """The columns' groups, or without any, the biases' answers. A split may have neither.

    With several labels, a row is in the group of each label that the biases make likelier for it
    than for most rows.
    """
    if not task.is_multi_label and task.classes(split.examples) is None:
        return None
    if columns:
        return groups_in(split, columns)
    if not biases:
        return None
    log_probs = np.sum([bias.to_matrix() for bias in biases], axis=0)
    if not task.is_multi_label:
        return Groups.of([[task.labels[answer]] for answer in log_probs.argmax(axis=1)])
    applies, does_not = log_probs.reshape(len(log_probs), -1, 2).transpose(2, 0, 1)
    log_odds = applies - does_not
    is_raised = log_odds > np.median(log_odds, axis=0) + _RAISED
    return Groups.of([np.array(task.labels)[row].tolist() or [NO_LABEL] for row in is_raised])
