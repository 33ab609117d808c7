"""A shortcut's edits of short sentences, with the cues that one model leans on most."""

import collections
import dataclasses
import itertools
import random
from collections.abc import Sequence
from typing import cast

import numpy as np

from debias_jax.data import segments
from debias_jax.data.corpus import Corpus
from debias_jax.data.sampling import some_of
from debias_jax.data.shortcut import Edit, Pair, Shortcut, TextRow
from debias_jax.shortcuts import edits, probing
from debias_jax.shortcuts.planting import Planting, cues_in
from debias_jax.shortcuts.probing import Probabilities
from debias_jax.shortcuts.snippets import snippets

_PLAIN_WORDS, _WORDS_AROUND_A_CUE = 9, 18
"""The most words of a sentence that gets a cue, and of one that has one."""
_ROWS_READ, _COMMON_WORDS, _TESTED_CUES = 10_000, 100, 20
_SWAPPED_SHARE, _EDITS_OF_A_SENTENCE = 0.3, 2
_NEUTRAL_EDIT = "as many neutral words are put in the same place"
_RARER_SHARE = 0.4
"""Of the sentences without a cue, those from rows outside the commonest class."""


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
        if not (cues := cues_in(swap.shortcut, rows)):
            return cls(shortcut, edit)
        words = collections.Counter(w for r in rows for w in segments.words(" ".join(r.texts)))
        common = frozenset(dict(words.most_common(_COMMON_WORDS)))
        neutral_words = probing.ignored(
            model, swap.neutral_words, probing.short_sentences(rows, random.Random(0))
        )
        planting = Planting(swap.shortcut, cues, [1.0] * len(cues), neutral_words, common)
        planting = dataclasses.replace(
            planting, weights=probing.chances(probing.moves_of_cues(model, planting, rows))
        )
        description = (
            "a cue is put into a short sentence, most often one that moved the first model"
        )
        return cls(shortcut, Edit(description, _NEUTRAL_EDIT, planting, len(cues)))

    @classmethod
    def with_cues(cls, wanted: Sequence[str], shortcut: Shortcut, corpus: Corpus) -> "Editor":
        """Plants only these of a list's phrases, as it spells them. They are in lower case."""
        place = len(corpus.train[0].texts) - 1
        cues = [(place, phrase) for phrase in shortcut.phrases if segments.lower(phrase) in wanted]
        neutral_words = edits.neutral_words(edits.labelled_sample(corpus))
        planting = Planting(shortcut, cues, [1.0] * len(cues), neutral_words, None)
        description = "a cue that the search confirmed is put into a short sentence"
        return cls(shortcut, Edit(description, _NEUTRAL_EDIT, planting, len(cues)))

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
        if not (probes := probing.doubtful(model, planting, corpus.train, probing.SENTENCES)):
            return None
        aimed = dataclasses.replace(
            planting,
            weights=probing.chances(probing.departures(model, planting, probes) ** 2),
            neutral_words=probing.ignored(model, planting.neutral_words, probes),
        )
        edit = editor.edit._replace(
            description="a cue is put into a few words of a row that the first model is unsure of",
            apply=aimed,
        )
        return cls(editor.shortcut, edit, model)

    def sentences(self, rows: Sequence[TextRow], count: int) -> list[TextRow]:
        planting = cast(Planting, self.edit.apply)
        return _repeated(
            probing.doubtful(self.model, planting, rows, count // _EDITS_OF_A_SENTENCE), count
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


def _repeated(sentences: Sequence[TextRow], count: int) -> list[TextRow]:
    first = sentences[: -(-count // _EDITS_OF_A_SENTENCE)]
    return list(itertools.islice(itertools.cycle(first), count))
