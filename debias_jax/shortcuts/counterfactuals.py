"""A shortcut's edits of short sentences, with the cues that one model leans on most."""

import collections
import dataclasses
import functools
import itertools
import random
from collections.abc import Callable, Sequence
from typing import cast

import numpy as np

from debias_jax.data import segments
from debias_jax.data.corpus import Corpus
from debias_jax.data.sampling import some_of
from debias_jax.data.shortcut import Edit, Shortcut, Span, TextRow
from debias_jax.parts.method import Pair
from debias_jax.shortcuts import edits
from debias_jax.shortcuts.snippets import fragments, gap_in, snippets

Probabilities = Callable[[Sequence[TextRow]], np.ndarray]
"""A model: from rows to an array with the rows first."""

_PLAIN_WORDS, _WORDS_AROUND_A_CUE, _PROBE_WORDS = 9, 18, 5
"""The most words of a sentence that gets a cue, that has one, and that tests one."""
_ROWS_READ, _MOST_CUES, _COMMON_WORDS = 10_000, 400, 100
_PROBES, _PROBE_SENTENCES = 3, 60
_PROBES_OF_A_FILLER, _MOST_MOVE_OF_A_FILLER, _LEAST_SHARE_OF_FILLERS = 8, 0.1, 0.1
_EVEN_SHARE = 0.3
"""Of the edits, those whose cue is drawn without regard to the model."""
_SWAPPED_SHARE, _EDITS_OF_A_SENTENCE = 0.3, 2
_RARER_SHARE = 0.4
"""Of the sentences without a cue, those from rows outside the commonest class."""
_LONGEST_CUE = 60
_FRAGMENT_WORDS, _SCREENED_FOR_ONE, _TESTED_CUES = 4, 3, 20


@dataclasses.dataclass(frozen=True)
class Planting:
    """Puts a cue in place of another, or of a rare word, or between two words."""

    finder: Shortcut
    cues: Sequence[tuple[int, str]]
    """Which of a row's texts each goes into, and its spelling."""
    weights: Sequence[float]
    neutral_words: Sequence[str]
    common_words: frozenset[str] | None
    """Those that it never replaces. With None, it replaces nothing but cues."""

    def __call__(self, row: TextRow, draw: random.Random) -> tuple[TextRow, TextRow]:
        return self.drawn(row, draw)[:2]

    def drawn(self, row: TextRow, draw: random.Random) -> Pair:
        return self.plant(row, draw.choices(self.cues, self.weights)[0])

    def plant(self, row: TextRow, placed_cue: tuple[int, str]) -> Pair:
        """The spot depends on the row alone, so that its edits can share a neutral twin."""
        (place, cue), draw = placed_cue, random.Random(" ".join(row.texts))
        found = self.finder.locate(row)
        spot = draw.choice(found) if found else self._spot(row, place, draw)
        filler = segments.join(draw.choices(self.neutral_words, k=edits.word_count(cue)))
        others = dict.fromkeys(found, "")
        edited, neutral = (edits.replaced(row, others | {spot: words}) for words in (cue, filler))
        return Pair(edited, neutral, placed_cue, functools.partial(self.plant, row))

    def _spot(self, row: TextRow, place: int, draw: random.Random) -> Span:
        text, common = row.texts[place], self.common_words
        words = [Span(place, *span) for span in edits.word_spans(text)] if common else []
        rare = [w for w in words if segments.lower(text[w.start : w.end]) not in (common or ())]
        return draw.choice(rare) if rare and draw.random() < 0.5 else gap_in(row, place, draw)


@dataclasses.dataclass(frozen=True)
class Editor:
    """One shortcut's edit, and the sentences that it is best made in."""

    shortcut: Shortcut
    edit: Edit

    @classmethod
    def aimed_at(cls, model: Probabilities, shortcut: Shortcut, corpus: Corpus) -> "Editor | None":
        """A shortcut that swaps words draws them by how far they move the model.

        Any other keeps the edit of its stress sets, and one that has none gives None.
        """
        if (edit := shortcut.edit(corpus)) is None:
            return None
        swap = edit.apply
        if not isinstance(swap, edits.CueSwap) or shortcut.position != "anywhere":
            return cls(shortcut, edit)
        rows = some_of(corpus.train, _ROWS_READ)
        if not (cues := _cues(swap.shortcut, rows)):
            return cls(shortcut, edit)
        words = collections.Counter(w for r in rows for w in segments.words(" ".join(r.texts)))
        common = frozenset(dict(words.most_common(_COMMON_WORDS)))
        neutral_words = _ignored(
            model, swap.neutral_words, _probe_sentences(rows, random.Random(0))
        )
        planting = Planting(swap.shortcut, cues, [1.0] * len(cues), neutral_words, common)
        planting = dataclasses.replace(planting, weights=_chances(_moves(model, planting, rows)))
        description = (
            "a cue is put into a short sentence, most often one that moved the first model"
        )
        neutral = "as many neutral words are put in the same place"
        return cls(shortcut, Edit(description, neutral, planting, len(cues)))

    def pairs(self, rows: Sequence[TextRow], count: int) -> list[Pair]:
        """At most so many, and no two alike."""
        draw, apply = random.Random(0), self.edit.apply
        edit = apply.drawn if isinstance(apply, Planting) else apply
        made = (edit(row, draw) for row in self.sentences(rows, count))
        return list({pair[0].texts: Pair(*pair) for pair in made if pair}.values())

    def sentences(self, rows: Sequence[TextRow], count: int) -> list[TextRow]:
        """So many to edit, with repeats. Those that had a cue stay natural with another."""
        rows = random.Random(0).sample(rows, min(len(rows), _ROWS_READ))
        if not isinstance(planting := self.edit.apply, Planting):
            return list(rows[:count])
        locate = planting.finder.locate
        wanted = int(_SWAPPED_SHARE * count)
        with_cue = list(filter(locate, snippets(filter(locate, rows), _WORDS_AROUND_A_CUE)))
        swapped = _repeated(with_cue, min(wanted, 2 * _EDITS_OF_A_SENTENCE * len(with_cue)))
        plain = list(itertools.filterfalse(locate, snippets(rows, _PLAIN_WORDS))) or with_cue
        ((commonest, _),) = collections.Counter(map(edits.class_of, rows)).most_common(1)
        rarer = [row for row in plain if edits.class_of(row) != commonest]
        usual = [row for row in plain if edits.class_of(row) == commonest]
        chosen = swapped + _repeated(rarer, int(_RARER_SHARE * (count - len(swapped))))
        return chosen + _repeated(usual, count - len(chosen))

    def for_testing(self) -> Edit:
        """The edit without replacements, which may change an answer for good reason."""
        if not isinstance(planting := self.edit.apply, Planting):
            return self.edit
        return self.edit._replace(apply=dataclasses.replace(planting, common_words=None))


@dataclasses.dataclass(frozen=True)
class FragmentEditor(Editor):
    """Plants cues in the fragments that a model is least sure of. A mild leaning moves no others.

    A fragment has its row's label, which says little of it.
    """

    model: Probabilities

    @classmethod
    def of(cls, editor: Editor, model: Probabilities, corpus: Corpus) -> "FragmentEditor | None":
        """None for an editor that plants nothing, or for rows too short to have fragments."""
        if not isinstance(planting := editor.edit.apply, Planting):
            return None
        if not (probes := _doubtful(model, planting, corpus.train, _PROBE_SENTENCES)):
            return None
        aimed = dataclasses.replace(
            planting,
            weights=_chances(_departures(model, planting, probes) ** 2),
            neutral_words=_ignored(model, planting.neutral_words, probes),
        )
        edit = editor.edit._replace(
            description="a cue is put into a few words of a row that the first model is unsure of",
            apply=aimed,
        )
        return cls(editor.shortcut, edit, model)

    def sentences(self, rows: Sequence[TextRow], count: int) -> list[TextRow]:
        planting = cast(Planting, self.edit.apply)
        return _repeated(
            _doubtful(self.model, planting, rows, count // _EDITS_OF_A_SENTENCE), count
        )

    def for_testing(self) -> Edit:
        """With only the cues that moved the model most in training rows, since most move none."""
        edit = super().for_testing()
        planting = cast(Planting, edit.apply)
        worst = np.argsort(planting.weights)[::-1][:_TESTED_CUES]
        cues, weights = ([each[at] for at in worst] for each in (planting.cues, planting.weights))
        tested = dataclasses.replace(planting, cues=cues, weights=weights)
        return edit._replace(apply=tested, cues=len(cues))


def edits_of(editors: Sequence[Editor], rows: Sequence[TextRow], count: int) -> list[Pair]:
    """At most so many, shared evenly among the editors."""
    return [pair for editor in editors for pair in editor.pairs(rows, count // len(editors))]


def _doubtful(
    model: Probabilities, planting: Planting, rows: Sequence[TextRow], count: int
) -> list[TextRow]:
    """At most so many fragments without a cue, from the part that the model is least sure of."""
    wanted = _SCREENED_FOR_ONE * count
    pool = fragments(some_of(rows, wanted), _FRAGMENT_WORDS)
    if not (pool := [row for row in some_of(pool, wanted) if not planting.finder.locate(row)]):
        return []
    sureness = model(pool).max(axis=-1).reshape(len(pool), -1).min(axis=1)
    return [pool[at] for at in np.sort(sureness.argsort()[: len(pool) // _SCREENED_FOR_ONE])]


def _repeated(sentences: Sequence[TextRow], count: int) -> list[TextRow]:
    first = sentences[: -(-count // _EDITS_OF_A_SENTENCE)]
    return list(itertools.islice(itertools.cycle(first), count))


def _cues(finder: Shortcut, rows: Sequence[TextRow]) -> list[tuple[int, str]]:
    """Those that the rows have, the commonest first, and then the others that are listed."""
    found = collections.Counter(
        (place, row.texts[place][start:end])
        for row in rows
        for place, start, end in finder.locate(row)
    )
    listed = [(len(rows[0].texts) - 1, phrase) for phrase in finder.phrases]
    usual: dict[tuple[int, str], tuple[int, str]] = {}
    for place, cue in [*dict(found.most_common()), *random.Random(0).sample(listed, len(listed))]:
        if len(cue) <= _LONGEST_CUE:
            usual.setdefault((place, segments.lower(cue)), (place, cue))
    return list(usual.values())[:_MOST_CUES]


def _probe_sentences(rows: Sequence[TextRow], draw: random.Random) -> Sequence[TextRow]:
    return snippets(draw.sample(rows, len(rows)), _PROBE_WORDS)[:_PROBE_SENTENCES] or rows


def _ignored(model: Probabilities, words: Sequence[str], sentences: Sequence[TextRow]) -> list[str]:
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


def _moves(model: Probabilities, planting: Planting, rows: Sequence[TextRow]) -> np.ndarray:
    """How far each cue moves the model, in a few very short sentences with it and without."""
    draw = random.Random(0)
    sentences = _probe_sentences(rows, draw)
    probes = [
        version
        for cue in planting.cues
        for sentence in draw.choices(sentences, k=_PROBES)
        for version in planting.plant(sentence, cue)[:2]
    ]
    answers = model(probes).reshape(len(planting.cues), _PROBES, 2, -1)
    return np.abs(answers[:, :, 0] - answers[:, :, 1]).max(axis=-1).mean(axis=1)


def _departures(model: Probabilities, planting: Planting, probes: Sequence[TextRow]) -> np.ndarray:
    """How far each cue takes the model from the typical cue, in the same few fragments.

    Any word may move a doubtful fragment, so a twin would measure little but its own noise.
    """
    probes = probes[: 2 * _PROBES]
    planted = [planting.plant(probe, cue).edited for cue in planting.cues for probe in probes]
    answers = model(planted).reshape(len(planting.cues), len(probes), -1)
    return np.abs((answers - np.median(answers, axis=0)).mean(axis=1)).max(axis=-1)


def _chances(moves: np.ndarray) -> list[float]:
    """Each cue's chance of being drawn."""
    moves = moves + 1e-9
    return ((1 - _EVEN_SHARE) * moves / moves.sum() + _EVEN_SHARE / len(moves)).tolist()
