"""Stress sets for classifiers. They depend on the rows alone, so all models meet the same ones."""

import collections
import dataclasses
import functools
import random
from collections.abc import Callable, Sequence

import numpy as np

from debias_jax.auditing.revealing_words import revealing_words
from debias_jax.auditing.stress import StressSet, Versions
from debias_jax.auditing.telling_cues import class_counts, g_statistics, telling_cues
from debias_jax.data import segments
from debias_jax.data.examples import TextExample
from debias_jax.shortcuts import cues, specs
from debias_jax.shortcuts.cue_model import CueTable, Labelled
from debias_jax.shortcuts.cues import Span

Texts = tuple[str, ...]
_Edit = Callable[[TextExample, random.Random], tuple[Texts, Texts] | None]
"""Gives a row's edited and neutral texts, if it can be edited."""
_Key = tuple[int, str]
"""Which text a cue is in, and the cue."""

_ROWS_FOR_WORDS, _COMMON_WORDS, _MOST_CUES = 3_000, 400, 50
_FIRST_WORDS = 50
"""A cue is inserted among these, so that a model that cuts long texts still reads it."""
_SHOWN_IN_TEXT = 0.2
"""The least share of rows whose text has the column's value, for that to be no accident."""


@dataclasses.dataclass(frozen=True)
class TextEditor:
    train: Labelled
    """The rows that say which cue points to which label, and which words are neutral."""
    fields: Sequence[str]

    def stress_set(self, spec: str, rows: Sequence[TextExample]) -> StressSet | None:
        """None if the shortcut is nowhere in the text, or is the text's size itself."""
        edit: _Edit
        kind, argument = specs.split(spec)
        if kind == "field" and len(self.fields) > 1:
            edit = functools.partial(_take_away, cues.places_of(spec, self.fields)[0])
            told = "that text is taken away", "as many words are taken from the other text"
        elif kind == "overlap":
            edit = self._raise_overlap
            told = "the second text's words are added to the first", "neutral words are added"
        elif kind != "field" and (pool := self._pool(spec)):
            edit = _CueEdit(kind, cues.locator(spec, self.fields), pool, self._neutral_words)
            told = (
                "a cue is swapped for one that points elsewhere, or else removed or inserted",
                "as many neutral words are swapped, removed or inserted",
            )
        elif kind == "column" and (words := revealing_words(argument, self.train)):
            found = self.stress_set(f"tokens:{','.join(words)}", rows)
            named = f"The cues are words that give the column away, such as {', '.join(words[:5])}"
            return found and found._replace(spec=spec, edit=f"{found.edit}. {named}")
        else:
            return None
        edits = ((row, edit(row, random.Random(repr(row.texts)))) for row in rows)
        versions = [
            Versions(row, *(row._replace(texts=texts) for texts in pair))
            for row, pair in edits
            if pair
        ]
        return StressSet(spec, *told, versions) if versions else None

    @functools.cached_property
    def _neutral_words(self) -> list[str]:
        """The half of the common words that says least about the label."""
        step = max(len(self.train.examples) // _ROWS_FOR_WORDS, 1)
        some = Labelled.of(self.train.examples[::step], self.train.labels)
        table = CueTable.of(
            lambda row: [w for w in segments.words(" ".join(row.texts)) if w[0].isalpha()], some
        )
        counts = class_counts(table.matrix, some.classes)
        rows = counts.sum(axis=1)
        effect = g_statistics(counts, np.bincount(some.classes)) / rows
        common = sorted(np.argsort(-rows, kind="stable")[:_COMMON_WORDS], key=effect.__getitem__)
        return [table.names[at] for at in common[: (len(common) + 1) // 2]] or ["the"]

    def _pool(self, spec: str) -> dict[_Key, tuple[str, str | None]]:
        """Each cue's usual spelling, and the label that it points to if the rows show that."""
        locate = cues.locator(spec, self.fields)
        spellings: dict[_Key, collections.Counter] = collections.defaultdict(collections.Counter)
        located = 0

        def keys(row: TextExample) -> list[str]:
            nonlocal located
            spans = locate(row)
            located += bool(spans)
            for span in spans:
                spellings[_key(row, span)][_text(row, span)] += 1
            return [f"{place}: {cue}" for place, cue in (_key(row, span) for span in spans)]

        table, classes = CueTable.of(keys, self.train), self.train.classes
        if specs.split(spec)[0] == "column" and located < _SHOWN_IN_TEXT * len(classes):
            return {}
        usual = {key: counts.most_common(1)[0][0] for key, counts in spellings.items()}
        names = [(name[0], name[3:]) for name in table.names]
        if telling := telling_cues(table.matrix, classes, names, _MOST_CUES):
            found = {(int(names[c.column][0]), names[c.column][1]): c.favours for c in telling}
            return {key: (usual[key], self.train.labels[label]) for key, label in found.items()}
        # A model may lean on a cue that says nothing in this file, or is not even in it.
        for phrase in filter(None, map(str.strip, specs.phrases(spec))):
            usual.setdefault((len(self.fields) - 1, segments.lower(phrase)), phrase)
        return {key: (spelling, None) for key, spelling in usual.items()}

    def _raise_overlap(self, row: TextExample, draw: random.Random) -> tuple[Texts, Texts] | None:
        first, second = row.texts
        known = set(segments.words(first))
        lacking = [w for w in segments.words(second) if w[0].isalnum() and w not in known]
        if not lacking:
            return None
        draw.shuffle(lacking)
        filler = draw.choices(self._neutral_words, k=len(lacking))
        return (segments.join([first, *lacking]), second), (segments.join([first, *filler]), second)


@dataclasses.dataclass(frozen=True)
class _CueEdit:
    kind: str
    locate: Callable[[TextExample], list[Span]]
    pool: dict[_Key, tuple[str, str | None]]
    neutral_words: Sequence[str]

    def __call__(self, row: TextExample, draw: random.Random) -> tuple[Texts, Texts] | None:
        spans = [span for span in self.locate(row) if _key(row, span) in self.pool]
        return self._swap(row, spans, draw) if spans else self._insert(row, draw)

    def _insert(self, row: TextExample, draw: random.Random) -> tuple[Texts, Texts] | None:
        misleading = [(key[0], cue) for key, (cue, to) in self.pool.items() if to != row.label]
        if not misleading:
            return None
        place, cue = draw.choice(misleading)
        text = row.texts[place]
        starts = [start for start, _ in _word_spans(text) if _follows_a_gap(text, start)]
        anywhere = draw.choice(starts[:_FIRST_WORDS] or [0])
        at = {"first_token": 0, "last_token": len(text)}.get(self.kind, anywhere)
        span, filler = Span(place, at, at), self._filler(cue, draw)
        return _replaced(row.texts, {span: cue}), _replaced(row.texts, {span: filler})

    def _swap(
        self, row: TextExample, spans: list[Span], draw: random.Random
    ) -> tuple[Texts, Texts] | None:
        """Every cue of the label that most of them point to is changed."""
        labels = [self.pool[_key(row, span)][1] for span in spans]
        label, present = max(labels, key=labels.count), {_key(row, span) for span in spans}
        changed = [span for span, own in zip(spans, labels, strict=True) if own == label]
        rivals = [
            cue
            for key, (cue, to) in self.pool.items()
            if key[0] == changed[0].text and (to != label if label else key not in present)
        ]
        # A pattern's matches are alike, so unless they point to different labels, they go.
        rival = draw.choice(rivals) if rivals and (label or self.kind != "regex") else ""
        neutral: dict[Span, str] = {}
        for span in changed:
            bystanders = self._bystanders(row, span, [*spans, *neutral])
            neutral |= dict.fromkeys(bystanders, "")
            if bystanders and rival:
                neutral[bystanders[0]] = self._filler(rival, draw, _text(row, bystanders[0]))
        if not neutral:
            return None
        return _replaced(row.texts, dict.fromkeys(changed, rival)), _replaced(row.texts, neutral)

    def _bystanders(self, row: TextExample, cue: Span, taken: list[Span]) -> list[Span]:
        """As many other words as the cue has: the nearest neutral ones, or else the nearest."""
        free = [
            Span(cue.text, start, end)
            for start, end in _word_spans(row.texts[cue.text])
            if not any(t.text == cue.text and t.start < end and start < t.end for t in taken)
        ]
        neutral = set(self.neutral_words)
        free.sort(key=lambda s: (_key(row, s)[1] not in neutral, abs(s.start - cue.start)))
        return free[: _size(_text(row, cue))]

    def _filler(self, like: str, draw: random.Random, replacing: str = "") -> str:
        choices = [word for word in self.neutral_words if word != segments.lower(replacing)]
        return segments.join(draw.choices(choices or self.neutral_words, k=_size(like)))


def _take_away(place: int, row: TextExample, _: random.Random) -> tuple[Texts, Texts]:
    other, count = 1 - place, _size(row.texts[place])
    starts = [start for start, _ in _word_spans(row.texts[other])] or [0]
    tail = Span(other, starts[-count] if count < len(starts) else 0, len(row.texts[other]))
    whole = Span(place, 0, len(row.texts[place]))
    return _replaced(row.texts, {whole: ""}), _replaced(row.texts, {tail: ""})


def _replaced(texts: Texts, changes: dict[Span, str]) -> Texts:
    edited = list(texts)
    for (place, start, end), new in sorted(changes.items(), reverse=True):
        before, after = edited[place][:start], edited[place][end:]
        if not new:
            edited[place] = _glued(before.removesuffix(" "), after).strip(" ")
        elif start < end:
            edited[place] = _glued(_glued(before, new), after)
        else:
            edited[place] = (
                before + segments.join([new, after]) if after else segments.join([before, new])
            )
    return tuple(edited)


def _glued(left: str, right: str) -> str:
    """With a space only where two words would run together."""
    would_merge = left[-1:].isalnum() and right[:1].isalnum()
    return segments.join([left, right]) if would_merge else left + right


def _word_spans(text: str) -> list[tuple[int, int]]:
    return [(start, end) for start, end in segments.word_spans(text) if text[start].isalnum()]


def _follows_a_gap(text: str, start: int) -> bool:
    return start == 0 or text[start - 1].isspace() or segments.is_unspaced(text[start])


def _size(text: str) -> int:
    return max(len(_word_spans(text)), 1)


def _text(row: TextExample, span: Span) -> str:
    return row.texts[span.text][span.start : span.end]


def _key(row: TextExample, span: Span) -> _Key:
    return span.text, segments.lower(_text(row, span))
