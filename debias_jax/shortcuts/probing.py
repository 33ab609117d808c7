"""Asks a model which cues move it, which words do not, and which fragments it is unsure of."""

import itertools
import random
from collections.abc import Callable, Sequence

import numpy as np

from debias_jax.data.sampling import some_of
from debias_jax.data.shortcut import TextRow
from debias_jax.shortcuts import edits
from debias_jax.shortcuts.planting import Planting
from debias_jax.shortcuts.snippets import fragments, gap_in, snippets

Probabilities = Callable[[Sequence[TextRow]], np.ndarray]
"""A model: from rows to an array with the rows first."""

SENTENCES = 60
"""How many the probes are drawn from."""
_PROBES, _PROBE_WORDS = 3, 5
_PROBES_OF_A_FILLER, _MOST_MOVE_OF_A_FILLER, _LEAST_SHARE_OF_FILLERS = 8, 0.1, 0.1
_EVEN_SHARE = 0.3
"""Of the edits, those whose cue is drawn without regard to the model."""
_FRAGMENT_WORDS, _SCREENED_FOR_ONE = 4, 3


def doubtful(
    model: Probabilities, planting: Planting, rows: Sequence[TextRow], count: int
) -> list[TextRow]:
    """At most so many fragments without a cue, from the part that the model is least sure of."""
    wanted = _SCREENED_FOR_ONE * count
    pool = fragments(some_of(rows, wanted), _FRAGMENT_WORDS)
    if not (pool := [row for row in some_of(pool, wanted) if not planting.finder.locate(row)]):
        return []
    sureness = model(pool).max(axis=-1).reshape(len(pool), -1).min(axis=1)
    return [pool[at] for at in np.sort(sureness.argsort()[: len(pool) // _SCREENED_FOR_ONE])]


def short_sentences(rows: Sequence[TextRow], draw: random.Random) -> Sequence[TextRow]:
    return snippets(draw.sample(rows, len(rows)), _PROBE_WORDS)[:SENTENCES] or rows


def ignored(model: Probabilities, words: Sequence[str], sentences: Sequence[TextRow]) -> list[str]:
    """Those that do not move the model. A word that is neutral in a small file may not be to it."""
    sentences = sentences[:_PROBES_OF_A_FILLER]
    gaps = [gap_in(row, len(row.texts) - 1, random.Random(0)) for row in sentences]
    filled = [
        edits.replaced(row, {gap: word})
        for word in words
        for row, gap in zip(sentences, gaps, strict=True)
    ]
    answers = model(filled).reshape(len(words), len(sentences), -1)
    moves = np.abs(answers - np.median(answers, axis=0)).max(axis=-1).mean(axis=1)
    limit = max(_MOST_MOVE_OF_A_FILLER, np.quantile(moves, _LEAST_SHARE_OF_FILLERS))
    return list(itertools.compress(words, moves <= limit))


def moves_of_cues(model: Probabilities, planting: Planting, rows: Sequence[TextRow]) -> np.ndarray:
    """How far each cue moves the model, in a few very short sentences with it and without."""
    draw = random.Random(0)
    sentences = short_sentences(rows, draw)
    probes = [
        version
        for cue in planting.cues
        for sentence in draw.choices(sentences, k=_PROBES)
        for version in planting.plant(sentence, cue)[:2]
    ]
    answers = model(probes).reshape(len(planting.cues), _PROBES, 2, -1)
    return np.abs(answers[:, :, 0] - answers[:, :, 1]).max(axis=-1).mean(axis=1)


def departures(model: Probabilities, planting: Planting, probes: Sequence[TextRow]) -> np.ndarray:
    """How far each cue takes the model from the typical cue, in the same few fragments.

    Any word may move a doubtful fragment, so a twin would measure little but its own noise.
    """
    probes = probes[: 2 * _PROBES]
    planted = [planting.plant(probe, cue).edited for cue in planting.cues for probe in probes]
    answers = model(planted).reshape(len(planting.cues), len(probes), -1)
    return np.abs((answers - np.median(answers, axis=0)).mean(axis=1)).max(axis=-1)


def chances(moves: np.ndarray) -> list[float]:
    """Each cue's chance of being drawn."""
    moves = moves + 1e-9
    return ((1 - _EVEN_SHARE) * moves / moves.sum() + _EVEN_SHARE / len(moves)).tolist()
