"""The shortcuts of extractive questions, and the sentences that their stress sets add.

A distractor resembles a question and holds a wrong answer, after AddSent (Jia and Liang 2017). The
question becomes a statement, with the answer of another question of its kind. One name or word is
changed too, so that the statement is about something else. The rules for word order are English;
in another language the answer follows the question. No one checks the grammar.
"""

import collections
import itertools
import random
import re
from collections.abc import Hashable, Sequence
from typing import Any, ClassVar

from debias_jax.addresses import PartSpec
from debias_jax.data import segments
from debias_jax.data.corpus import Corpus
from debias_jax.data.examples import Answer, QAExample
from debias_jax.data.shortcut import Shortcut
from debias_jax.settings import Settings
from debias_jax.shortcuts import tfidf, word_groups
from debias_jax.shortcuts.stress import StressSet, Versions

_QUESTION_WORD = re.compile(
    r"\b(?:how(?: many| much| long)?|what|which|whom?|whose|when|where|why)\b", re.I
)
_AUXILIARY = re.compile(
    r"((?: \S+){0,3}?) (do|does|did|is|are|was|were|has|have|had|can|would|will) "
)
_NAME = re.compile(r"(?<= )(?:[A-Z][\w-]+(?: [A-Z][\w-]+)*|\d+(?:[.,]\d+)*)")
_PREPOSITIONS = {"when": "in", "where": "in", "why": "because of", "how": "by"}
_ATTEMPTS, _CANDIDATES = 30, 30


class SentenceShortcut(Shortcut):
    """A way to pick the sentence that holds the answer, without understanding the question."""

    takes_argument = False
    edits_in_words: ClassVar[tuple[str, str]]
    """Its edit and its neutral edit, for a report."""

    @property
    def needs_training(self) -> bool:
        return False

    def reader(self, examples: Sequence[QAExample]) -> Any:
        """The bias-only reader of these rows, whose `predict` scores the words of others."""
        raise NotImplementedError

    def edited(self, row: QAExample, distractor: str, unrelated: str) -> QAExample:
        """The row with one of the two sentences added. The neutral edit appends the second."""
        raise NotImplementedError

    def stress_set(self, corpus: Corpus, rows: Sequence[QAExample]) -> StressSet | None:
        versions = [
            Versions(row, self.edited(row, distractor, unrelated), append(row, unrelated))
            for row, distractor, unrelated in _added_sentences(rows)
        ]
        return StressSet(self.spec, *self.edits_in_words, versions) if versions else None


class Position(SentenceShortcut):
    """`position`: the sentence's number in its passage."""

    edits_in_words = (
        "an unrelated sentence is put first, so that every other one moves",
        "the same sentence is put last",
    )

    @property
    def description(self) -> str:
        return "have their answer in the usual sentence"

    def bias(self, settings: Settings, task: Any, architecture: Any) -> word_groups.GroupBias:
        return word_groups.GroupBias()

    def reader(self, examples: Sequence[QAExample]) -> word_groups.WordGroupBias:
        return word_groups.WordGroupBias.fit(examples, word_groups.sentence_numbers)

    def edited(self, row: QAExample, distractor: str, unrelated: str) -> QAExample:
        return prepend(row, unrelated)


class Tfidf(SentenceShortcut):
    """`tfidf`: the sentence's likeness to the question."""

    filtered = False
    edits_in_words = (
        "a sentence is added that resembles the question and holds a wrong answer",
        "an unrelated sentence of that length is added",
    )

    @property
    def description(self) -> str:
        return "have their answer in the sentence most like the question"

    def bias(self, settings: Settings, task: Any, architecture: Any) -> tfidf.SentenceBias:
        return tfidf.SentenceBias(self.filtered)

    def reader(self, examples: Sequence[QAExample]) -> tfidf.TfidfBias:
        return tfidf.TfidfBias.fit(examples, filtered=self.filtered)

    def edited(self, row: QAExample, distractor: str, unrelated: str) -> QAExample:
        return append(row, distractor)


class FilteredTfidf(Tfidf):
    """`tfidf_filtered`: the same, without proper nouns and numbers."""

    filtered = True


class Entities(Shortcut):
    """`ner`: the type of entity that each word is. No added sentence bears on it."""

    takes_argument = False

    @property
    def description(self) -> str:
        return "have the usual type of entity as their answer"

    def bias(self, settings: Settings, task: Any, architecture: Any) -> Any:
        return PartSpec.at("bias", self.spec, task.biases[self.spec], settings).instance()


def append(example: QAExample, sentence: str) -> QAExample:
    return example._replace(passage=segments.join([example.passage, sentence]))


def prepend(example: QAExample, sentence: str) -> QAExample:
    passage = segments.join([sentence, example.passage])
    shift = len(passage) - len(example.passage)
    answers = (Answer(text, None if at is None else at + shift) for text, at in example.answers)
    return example._replace(passage=passage, answers=tuple(answers))


def distractors(examples: Sequence[QAExample]) -> list[str | None]:
    """A sentence for each question, or None where the others have nothing to lend it."""
    answers: dict[Hashable, list[str]] = collections.defaultdict(list)
    subjects: dict[Hashable, list[str]] = collections.defaultdict(list)
    counts = collections.Counter(w for e in examples for w in set(segments.words(e.question)))
    spans = [_subject(example.question, counts) for example in examples]
    for example, (start, end) in zip(examples, spans, strict=True):
        subject = example.question[start:end]
        subjects[_shape(subject)].append(subject)
        for kind in _kinds(example):
            answers[kind].append(example.accepted[0])

    def distractor(example: QAExample, start: int, end: int) -> str | None:
        draw, question = random.Random(repr(example.texts)), example.question
        wrong = _unlike([answers[kind] for kind in _kinds(example)], example.accepted, draw)
        subject = _unlike([subjects[_shape(question[start:end])]], [question], draw)
        if wrong is None or subject is None:
            return None
        return _statement(question[:start] + subject + question[end:], wrong)

    return [distractor(example, *span) for example, span in zip(examples, spans, strict=True)]


def _subject(question: str, counts: collections.Counter[str]) -> tuple[int, int]:
    """The place of the question's first name or number, or else of its rarest word."""
    for name in _NAME.finditer(question):
        if not _QUESTION_WORD.search(name[0]):
            return name.span()
    words = [
        (counts[segments.lower(question[start:end])], start - end, start, end)
        for start, end in segments.word_spans(question)
        if question[start].isalnum() and not _QUESTION_WORD.match(question[start:end])
    ]
    return min(words)[2:] if words else (0, 0)


def _shape(text: str) -> str:
    if any(map(str.isdigit, text)):
        return "number"
    return "name" if text.removeprefix("the ")[:1].isupper() else "words"


def _kinds(example: QAExample) -> list[Hashable]:
    """What a question shares with those whose answers could pass for its own, the closest first."""
    if not example.accepted:
        return []
    shape, asked = _shape(example.accepted[0]), _QUESTION_WORD.search(example.question)
    opening = segments.words(example.question[asked.start() :])[:2] if asked else []
    return [(shape, *opening), (shape, *opening[:1]), (shape,), ()]


def _unlike(pools: list[list[str]], others: Sequence[str], draw: random.Random) -> str | None:
    """From the first pool that has one, a text that shares no word with the others."""
    taken = {word for other in others for word in segments.words(other)}
    for pool in pools:
        for text in draw.choices(pool, k=_ATTEMPTS):
            if text.strip() and taken.isdisjoint(segments.words(text)):
                return text.strip().rstrip(".")
    return None


def _statement(question: str, answer: str) -> str:
    question = " ".join(question.split()).rstrip("?？. ")
    if not (asked := _QUESTION_WORD.search(question)):
        return segments.join([question, answer]) + ("。" if segments.is_unspaced(question) else ".")
    before, word, after = question[: asked.start()], asked[0].lower(), question[asked.end() :]
    is_fronted = len(before.split()) <= 1
    if is_fronted and (verb := _AUXILIARY.match(after)):
        noun, auxiliary, clause = verb[1], verb[2], after[verb.end() :]
        link = before.lower() or _PREPOSITIONS.get(word, "")
        tail = [link, answer, noun if word in ("how many", "how much") else ""]
        parts = [clause, "" if auxiliary.startswith("d") else auxiliary, *tail]
    else:
        parts = [before, answer, after]
    sentence = " ".join(" ".join(parts).split())
    return f"{sentence[0].upper()}{sentence[1:]}."


def _added_sentences(rows: Sequence[QAExample]) -> list[tuple[QAExample, str, str]]:
    """Each row that can be edited, with its distractor and an unrelated sentence."""
    pairs = zip(rows, distractors(rows), strict=True)
    made = [(row, sentence) for row, sentence in pairs if sentence and row.answers]
    triples = ((row, sentence, _unrelated(row, sentence, made)) for row, sentence in made)
    return [(row, sentence, unrelated) for row, sentence, unrelated in triples if unrelated]


def _unrelated(row: QAExample, distractor: str, made: list[tuple[QAExample, str]]) -> str | None:
    """Another passage's distractor, about as long as this one and unlike the question."""
    shuffled = random.Random(repr(row.texts)).sample(made, len(made))
    others = (sentence for other, sentence in shuffled if other.passage != row.passage)
    size = len(segments.words(distractor))
    asked = set(segments.words(row.question))

    def misfit(sentence: str) -> int:
        words = segments.words(sentence)
        return abs(len(words) - size) + len(asked.intersection(words))

    return min(itertools.islice(others, _CANDIDATES), key=misfit, default=None)
