"""Edits of a classifier's texts. They depend on the rows alone, so all models meet the same."""

import collections
import dataclasses
import random
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from debias_jax.data import segments
from debias_jax.data.corpus import Corpus
from debias_jax.data.examples import TextExample
from debias_jax.data.sampling import some_of
from debias_jax.data.shortcut import Edit, Shortcut, Span, TextRow
from debias_jax.shortcuts.cue_model import CueTable, Labelled
from debias_jax.shortcuts.top_features import class_counts, g_statistics, top_features

_Key = tuple[int, str]
"""Which text a cue is in, and the cue."""

_ROWS_FOR_CUES, _ROWS_FOR_WORDS = 10_000, 3_000
_COMMON_WORDS, _MOST_CUES, _MOST_COMBINATIONS = 400, 50, 10
_FIRST_WORDS = 50
"""A cue is inserted among these, so that a model that cuts long texts still reads it."""
_LONGEST_CUE = 200
"""A longer match may be taken out of its row, but is not put into another."""


class _Cue(NamedTuple):
    spelling: str
    label: str | None
    """The class that it points to, if the rows show that."""


def swap_cues(shortcut: Shortcut, corpus: Corpus) -> Edit | None:
    """The edit of a shortcut that finds words, or None if it finds and lists none."""
    if not corpus.labels:
        return None
    train = labelled_sample(corpus)
    if not (pool := _cue_pool(shortcut, train)):
        return None
    return Edit(
        "a cue is swapped for one that points elsewhere, or else removed or inserted",
        "as many neutral words are swapped, removed or inserted",
        CueSwap(shortcut, pool, neutral_words(train)),
        len(pool),
    )


def labelled_sample(corpus: Corpus) -> Labelled:
    """Some training rows. With several labels, each common combination of them is a class."""
    rows = some_of(corpus.train, _ROWS_FOR_CUES)
    if isinstance(rows[0], TextExample):
        return Labelled.of(rows, corpus.labels)
    common = dict(collections.Counter(map(class_of, rows)).most_common(_MOST_COMBINATIONS))
    classes = [name if name in common else "(other)" for name in map(class_of, rows)]
    examples = [
        TextExample(row.id, row.texts, name, None, row.columns)
        for row, name in zip(rows, classes, strict=True)
    ]
    return Labelled.of(examples, sorted(set(classes)))


def neutral_words(train: Labelled) -> list[str]:
    """The half of the common words that says least about the label."""
    some = train.take(some_of(range(len(train.examples)), _ROWS_FOR_WORDS))
    table = CueTable.of_words(some)
    counts = class_counts(table.matrix, some.classes)
    rows = counts.sum(axis=1)
    effect = g_statistics(counts, np.bincount(some.classes)) / rows
    by_count = [at for at in np.argsort(-rows, kind="stable") if table.names[at][0].isalpha()]
    common = sorted(by_count[:_COMMON_WORDS], key=effect.__getitem__)
    return [table.names[at] for at in common[: (len(common) + 1) // 2]] or ["the"]


def _cue_pool(shortcut: Shortcut, train: Labelled) -> dict[_Key, _Cue]:
    """The cues that point to a label, or if none does, all that are found or listed."""
    spellings: dict[_Key, collections.Counter] = collections.defaultdict(collections.Counter)
    features = []
    for row in train.examples:
        found = [(_key(row, span), _text(row, span)) for span in shortcut.locate(row)]
        for key, spelling in found:
            spellings[key][spelling] += 1
        features.append({f"{place}: {cue}" for (place, cue), _ in found})
    usual = {key: counts.most_common(1)[0][0] for key, counts in spellings.items()}
    table = CueTable.of(features, train)
    names = table.split_names(("0", "1"))
    if telling := top_features(table.matrix, train.classes, names, _MOST_CUES):
        labels = {(int(names[c.column][0]), names[c.column][1]): c.favours for c in telling}
        return {key: _Cue(usual[key], train.labels[label]) for key, label in labels.items()}
    # A model may lean on a cue that says nothing in this file, or is not even in it.
    last_text = len(train.examples[0].texts) - 1
    for phrase in shortcut.phrases:
        usual.setdefault((last_text, segments.lower(phrase)), phrase)
    return {key: _Cue(spelling, None) for key, spelling in usual.items()}


@dataclasses.dataclass(frozen=True)
class CueSwap:
    """The usual `Edit.apply`."""

    shortcut: Shortcut
    pool: dict[_Key, _Cue]
    neutral_words: Sequence[str]

    def __call__(self, row: TextRow, draw: random.Random) -> tuple[TextRow, TextRow] | None:
        spans = [span for span in self.shortcut.locate(row) if _key(row, span) in self.pool]
        return self._swap(row, spans, draw) if spans else self._insert(row, draw)

    def _insert(self, row: TextRow, draw: random.Random) -> tuple[TextRow, TextRow] | None:
        gold = class_of(row)
        misleading = [(key[0], cue) for key, (cue, to) in self._insertable() if to != gold]
        if not misleading:
            return None
        place, cue = draw.choice(misleading)
        text = row.texts[place]
        anywhere = draw.choice(insertion_points(text) or [0])
        at = {"start": 0, "end": len(text), "anywhere": anywhere}[self.shortcut.position]
        span = Span(place, at, at)
        return replaced(row, {span: cue}), replaced(row, {span: self._filler(cue, draw)})

    def _swap(
        self, row: TextRow, spans: list[Span], draw: random.Random
    ) -> tuple[TextRow, TextRow] | None:
        """Changes every cue of the label that most of them point to."""
        labels = [self.pool[_key(row, span)].label for span in spans]
        label = collections.Counter(labels).most_common(1)[0][0]
        changed = [span for span, to in zip(spans, labels, strict=True) if to == label]
        present = {_key(row, span) for span in spans}
        rivals = [
            cue
            for key, (cue, to) in self._insertable()
            if key[0] == changed[0].text and (to != label if label else key not in present)
        ]
        can_swap = rivals and (label or not self.shortcut.cues_are_alike)
        rival = draw.choice(rivals) if can_swap else ""
        neutral: dict[Span, str] = {}
        bystanders = self._bystanders(row, spans)
        for span in changed:
            taken = bystanders[span.text].take(span.start, word_count(_text(row, span)))
            neutral |= dict.fromkeys(taken, "")
            if taken and rival:
                neutral[taken[0]] = self._filler(rival, draw, _text(row, taken[0]))
        if not neutral:
            return None
        return replaced(row, dict.fromkeys(changed, rival)), replaced(row, neutral)

    def _insertable(self) -> list[tuple[_Key, _Cue]]:
        return [(key, cue) for key, cue in self.pool.items() if len(cue.spelling) <= _LONGEST_CUE]

    def _bystanders(self, row: TextRow, cues: list[Span]) -> list["_Bystanders"]:
        """For each text, its words outside the cues."""
        in_cue = [np.zeros(len(text), bool) for text in row.texts]
        for place, start, end in cues:
            in_cue[place][start:end] = True
        neutral, found = set(self.neutral_words), []
        for place, text in enumerate(row.texts):
            free = [Span(place, a, b) for a, b in word_spans(text) if not in_cue[place][a:b].any()]
            preferred = [span for span in free if _key(row, span)[1] in neutral]
            others = [span for span in free if _key(row, span)[1] not in neutral]
            found.append(_Bystanders(preferred, others))
        return found

    def _filler(self, like: str, draw: random.Random, replacing: str = "") -> str:
        unwanted = segments.lower(replacing)
        choices = [word for word in self.neutral_words if word != unwanted]
        return segments.join(draw.choices(choices or self.neutral_words, k=word_count(like)))


class _Bystanders:
    """The words that a neutral edit may change. One pass serves cues from left to right."""

    def __init__(self, *by_preference: list[Span]) -> None:
        self._stacks = [(list[Span](), spans[::-1]) for spans in by_preference]

    def take(self, position: int, count: int) -> list[Span]:
        """The nearest words of the most preferred kind that is left. None is given twice."""
        taken: list[Span] = []
        for behind, ahead in self._stacks:
            while ahead and ahead[-1].start < position:
                behind.append(ahead.pop())
            while len(taken) < count and (sides := [side for side in (behind, ahead) if side]):
                taken.append(min(sides, key=lambda side: abs(side[-1].start - position)).pop())
        return taken


def replaced(row: TextRow, changes: dict[Span, str]) -> TextRow:
    """The row with each span replaced. An empty span inserts, and an empty string removes."""
    ordered, texts = sorted(changes.items()), []
    for place, text in enumerate(row.texts):
        texts.append(
            _spliced(text, [(s.start, s.end, new) for s, new in ordered if s.text == place])
        )
    return row._replace(texts=tuple(texts))


def _spliced(text: str, changes: list[tuple[int, int, str]]) -> str:
    pieces, reached = [], 0
    for start, end, new in changes:
        before = text[reached:start]
        if not new:
            pieces.append(before.removesuffix(" "))
        elif start < end:
            pieces += [before, new]
        elif end < len(text):
            pieces += [before, new + _gap(new, text[end])]
        else:
            pieces += [before, _gap(before, new) + new]
        reached = end
    joined: list[str] = []
    for piece in filter(None, [*pieces, text[reached:]]):
        would_merge = joined and joined[-1][-1].isalnum() and piece[0].isalnum()
        joined.append(_gap(joined[-1], piece) + piece if would_merge else piece)
    has_removal = any(not new for *_, new in changes)
    return "".join(joined).strip(" ") if has_removal else "".join(joined)


def _gap(left: str, right: str) -> str:
    """The space between two pieces of text, where their script has one."""
    is_tight = not left or (segments.is_unspaced(left[-1]) and segments.is_unspaced(right[0]))
    return "" if is_tight else " "


def word_spans(text: str) -> list[tuple[int, int]]:
    """The start and end of each word, without the punctuation."""
    return [(start, end) for start, end in segments.word_spans(text) if text[start].isalnum()]


def insertion_points(text: str) -> list[int]:
    """The starts of the first words that follow a space, or that need none."""
    return [start for start, _ in word_spans(text) if _follows_a_gap(text, start)][:_FIRST_WORDS]


def word_count(text: str) -> int:
    """How many words a neutral edit changes in place of this text, which is at least one."""
    return max(len(word_spans(text)), 1)


def class_of(row: TextRow) -> str:
    """Its label, or its combination of several."""
    return str(row.label) if isinstance(row, TextExample) else repr(row.labels)


def _follows_a_gap(text: str, start: int) -> bool:
    return start == 0 or text[start - 1].isspace() or segments.is_unspaced(text[start])


def _text(row: TextRow, span: Span) -> str:
    return row.texts[span.text][span.start : span.end]


def _key(row: TextRow, span: Span) -> _Key:
    return span.text, segments.lower(_text(row, span))
