"""The words by which a text gives away another column of its row."""

import numpy as np
from scipy import stats

from debias_jax.auditing.telling_cues import class_counts, g_statistics
from debias_jax.data import segments
from debias_jax.shortcuts.cue_model import CueTable, Labelled
from debias_jax.text import normalize_name

_FALSE_ALARM = 0.01
_MOST_VALUES, _MOST_WORDS = 50, 50
_MOST_EXCEPTIONS = 0.25
"""How often a word's rows may lack the value, as a share of how often any row does."""


def revealing_words(column: str, train: Labelled) -> list[str]:
    """Words that nearly always come with one value of the column, the surest first.

    They are tested among rows of one label, or every word that predicts the label would pass.
    """
    cells = [(row.columns or {}).get(normalize_name(column), "") for row in train.examples]
    names, values = np.unique(list(map(normalize_name, cells)), return_inverse=True)
    if not 1 < len(names) <= _MOST_VALUES:
        return []
    table = CueTable.of(lambda row: segments.words(" ".join(row.texts)), train)
    strength, freedom = np.zeros(len(table.names)), 0
    for label in np.unique(train.classes):
        rows = train.classes == label
        present, own = np.unique(values[rows], return_inverse=True)
        strength += g_statistics(class_counts(table.matrix[rows], own), np.bincount(own))
        freedom += len(present) - 1
    counts = class_counts(table.matrix, values)
    exceptions = 1 - counts / counts.sum(axis=1, keepdims=True)
    is_sure = (exceptions <= _MOST_EXCEPTIONS * (1 - np.bincount(values) / len(values))).any(axis=1)
    least = stats.chi2.isf(_FALSE_ALARM / max(len(strength), 1), max(freedom, 1))
    ranked = [at for at in np.argsort(-strength) if is_sure[at] and strength[at] > least]
    return [table.names[at] for at in ranked if table.names[at][0].isalnum()][:_MOST_WORDS]
