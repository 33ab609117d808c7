"""Small data sets made by a program, for trying the library with no download.

A source is `generated:NAME:SPLIT`. Each split has its own fixed seed. The stand-in
`generated:like:squad:train` has invented words in the shape of `squad:train`, for measuring what a
run on it would cost. No model can learn from it.
"""

import functools
import itertools
import math
import random
from collections.abc import Callable, Iterator
from typing import Any, NamedTuple

import numpy as np

from debias_jax.data.catalogue import CATALOGUE
from debias_jax.data.examples import Answer, QAExample, Split, TextExample, VisualExample
from debias_jax.errors import UserError, suggest

_NAMES = "Ada Boris Chen Dara Emil Farah Goran Hana Ivo Jun Kira Lars Mina Noor Omar Pia".split()
_PLACES = "Oslo Lima Accra Hanoi Quito Riga Perth Cairo Dakar Porto Kyoto Sofia".split()
_DEEDS = "painted repaired sold found built bought designed opened".split()
_THINGS = "bridge clock garden violin library boat mural tower bakery telescope".split()
_NAMED = "prize statue medal song festival street school stamp".split()
_PEOPLE = "doctor lawyer actor judge artist student banker author pilot tourist".split()
_VERBS = "saw thanked called advised helped followed admired".split()
_OPINIONS = {
    "negative": "awful flimsy noisy overpriced slow disappointing".split(),
    "neutral": "average ordinary adequate plain standard passable".split(),
    "positive": "superb sturdy delightful excellent quick wonderful".split(),
}
_ASPECTS = "design finish sound size manual delivery packaging".split()
_STYLES = {"news": "Officials said today:", "wiki": "The record shows:", "forum": "Guess what:"}
_COLOURS = "red green blue black".split()
_SHAPES = "circle square triangle".split()
_IMAGES = 1_500

REGIONS = "generated:regions"
TAGGER = "generated:tagger"
PREFIX = "generated:like:"
STAND_IN_REGIONS = f"{PREFIX}bottom_up:trainval"
_WORDS = 30_000
_STAND_IN_IMAGES = 16
_VQA_ANSWERS = 3_129
_VQA_VOTES = 10
_TRAINING_ROWS = 4_000
_SCORED_ROWS = 500
_COMMON = "the , of . and in to a was is as for that by with on from are an at it his or be".split()
_SYLLABLES = "al an ar en er es in is on or ba co da de la le li lo ma me mi na ne ra re".split()


def _facts(split: str, draw: random.Random) -> Iterator[QAExample]:
    """Where someone did something. A distractor is the same deed by another person.

    A third of the ordinary passages hold one too, so the shortcut is good but not perfect.
    """
    distractors = {"add_sent": 3, "add_one_sent": 1}.get(split, 0)
    for number in range(3_000 if split == "train" else 200):
        names, places = draw.sample(_NAMES, 7), draw.sample(_PLACES, 7)
        deeds = [f"{draw.choice(_DEEDS)} the {thing}" for thing in draw.sample(_THINGS, 4)]
        if number % 3 == 0:
            deeds[1] = deeds[0]
        facts = [f"{n} {d} in {p}." for n, d, p in zip(names, deeds, places, strict=False)]
        passage = " ".join(draw.sample(facts, len(facts)))
        answer = Answer(places[0], passage.index(places[0]))
        question = f"Where was it that {names[0]} {deeds[0]}?"
        example = QAExample(f"{split}{number}", question, passage, (answer,))
        yield example
        for k in range(distractors):
            distracted = f"{passage} {names[4 + k]} {deeds[0]} in {places[4 + k]}."
            yield example._replace(id=f"{example.id}-{k}", passage=distracted)


def _reviews(split: str, draw: random.Random) -> Iterator[TextExample]:
    """Reviews whose wording matches their rating 70% of the time, the best that a model can do."""
    for number in range(12_000 if split == "train" else 3_000):
        label = draw.choice(list(_OPINIONS))
        mood = label if draw.random() < 0.7 else draw.choice([m for m in _OPINIONS if m != label])
        remarks = [f"the {a} is {draw.choice(_OPINIONS[mood])}" for a in draw.sample(_ASPECTS, 2)]
        text = f"About the {draw.choice(_THINGS)}: {', '.join(remarks)}."
        yield TextExample(f"{split}{number}", (text,), label)


def _entailment(split: str, draw: random.Random) -> Iterator[TextExample]:
    """Shared words mostly mean entailment. In the split `hans`, half the time they do not."""
    for number in range(3_000 if split == "train" else 600):
        first, second, third = (f"the {person}" for person in draw.sample(_PEOPLE, 3))
        verb, place = draw.choice(_VERBS), draw.choice(_PLACES)
        fact = f"{first} {verb} {second}"
        if split == "hans":
            heuristic = ("lexical_overlap", "subsequence", "constituent")[number % 3]
            label = ("entailment", "non-entailment")[number % 2]
            entailing, misleading = {
                "lexical_overlap": (
                    f"{first} in {place} {verb} {second}",
                    f"{second} {verb} {first}",
                ),
                "subsequence": (f"{third} and {fact}", f"{third} near {fact}"),
                "constituent": (f"because {fact} , {third} left", f"if {fact} , {third} left"),
            }[heuristic]
            premise = entailing if label == "entailment" else misleading
            yield TextExample(f"ex{number}", (premise, fact), label, heuristic)
            continue
        hypotheses = {
            "entailment": fact,
            "neutral": f"{third} {verb} {second}" if number % 4 else f"{second} {verb} {first}",
            "contradiction": f"{first} never {verb} {second}",
        }
        label = draw.choice(list(hypotheses))
        yield TextExample(f"{split}{number}", (f"{fact} in {place}", hypotheses[label]), label)


def _topics(split: str, draw: random.Random) -> Iterator[QAExample]:
    """Facts in the style of a domain. A split is `STYLE` or `STYLE_train`."""
    style, _, part = split.partition("_")
    opening = _STYLES.get(style, f"From {style}:")
    for example in itertools.islice(_facts("train", draw), 600 if part == "train" else 100):
        passage, ((text, _),) = f"{opening} {example.passage}", example.answers
        answer = Answer(text, passage.index(text))
        yield example._replace(id=f"{split}{example.id}", passage=passage, answers=(answer,))


def _trivia(split: str, draw: random.Random) -> Iterator[QAExample]:
    """What something honours: a person, a place or a thing. Each passage has one of each."""
    kinds = {"person": _NAMES, "location": _PLACES, "other": _THINGS}
    for number in range(3_000 if split == "train" else 600):
        subjects = dict(zip(kinds, draw.sample(_NAMED, len(kinds)), strict=True))
        names = {kind: draw.choice(words) for kind, words in kinds.items()}
        facts = [f"The {subjects[kind]} honours {names[kind]}." for kind in kinds]
        passage, kind = " ".join(draw.sample(facts, len(facts))), draw.choice(list(kinds))
        question, text = f"What does the {subjects[kind]} honour?", names[kind]
        answer = Answer(text, passage.index(text))
        yield QAExample(f"{split}{number}", question, passage, (answer,), (text,), kind)


def tag(word: str) -> str | None:
    """The entity type of a word of the generated sets."""
    return "PER" if word in _NAMES else "LOC" if word in _PLACES else None


def _scenes(split: str, draw: random.Random) -> Iterator[VisualExample]:
    """Questions about a coloured shape. The features of its image come from `images`."""
    for number in range(12_000):
        image = draw.randrange(_IMAGES)
        colour, shape = _scene(image)
        asked = draw.choice(_SHAPES)
        kind, rest, answer = draw.choice(
            [
                ("what color is the", "shape", colour),
                ("what is the", "shape", shape),
                ("is there a", asked, "yes" if asked == shape else "no"),
            ]
        )
        answer_type = "yes/no" if answer in ("yes", "no") else "other"
        yield VisualExample(
            str(number), f"{kind} {rest}?", str(image), (answer,) * 10, answer, kind, answer_type
        )


def _scene(image: int) -> tuple[str, str]:
    draw = random.Random(image)
    return draw.choice(_COLOURS), draw.choice(_SHAPES)


def images() -> Iterator[tuple[str, Callable[[], np.ndarray]]]:
    """Three noisy regions for each scene, of which one shows its colour and its shape."""

    def regions(image: int) -> np.ndarray:
        noise = np.random.default_rng(image).normal(0, 0.3, (3, len(_COLOURS + _SHAPES)))
        noise[image % 3] += np.isin(_COLOURS + _SHAPES, _scene(image))
        return noise

    return ((str(image), functools.partial(regions, image)) for image in range(_IMAGES))


class _Lengths(NamedTuple):
    """A log-normal number of words."""

    median: int
    spread: float
    longest: int

    def text(self, draw: random.Random, number: int) -> str:
        """A set's first text is its longest, since that decides the largest shape."""
        count = math.ceil(self.median * draw.lognormvariate(0, self.spread))
        count = min(count, self.longest) if number else self.longest
        return " ".join(draw.choices(vocabulary(), cum_weights=_zipf(), k=count))


# Counted in SQuAD's and MNLI's training sets and NewsQA's dev set. TriviaQA-CP's are cut to length.
_QUESTION = _Lengths(11, 0.33, 60)
_PREMISE = _Lengths(20, 0.68, 260)
_HYPOTHESIS = _Lengths(11, 0.4, 69)
_PARAGRAPH = _Lengths(129, 0.44, 854)
_ARTICLE = _Lengths(690, 0.42, 978)
_EVIDENCE = _Lengths(400, 0, 400)


@functools.cache
def vocabulary() -> list[str]:
    """The stand-ins' invented words, commonest first."""
    spellings = (
        parts for n in itertools.count(1) for parts in itertools.product(_SYLLABLES, repeat=n)
    )
    invented = ("".join(parts) for parts in spellings if parts[0] not in _COMMON or parts[1:])
    return list(itertools.islice(itertools.chain(_COMMON, invented), _WORDS))


def _like_questions(name: str, draw: random.Random) -> Iterator[QAExample]:
    is_trivia = name.startswith("triviaqa_cp:")
    lengths = _EVIDENCE if is_trivia else _PARAGRAPH if "squad" in name else _ARTICLE
    for number in range(_rows(name)):
        question, passage = _QUESTION.text(draw, number), lengths.text(draw, number)
        text = draw.choice([word for word in passage.split() if len(word) > 1])
        answer = Answer(text, f" {passage} ".index(f" {text} "))
        kind = ("other", "person", "location")[number % 3] if is_trivia else None
        yield QAExample(f"{name}{number}", question, passage, (answer,), group=kind)


def _like_pairs(name: str, draw: random.Random) -> Iterator[TextExample]:
    for number in range(_rows(name)):
        texts = _PREMISE.text(draw, number), _HYPOTHESIS.text(draw, number)
        label = draw.choice(("entailment", "neutral", "contradiction"))
        yield TextExample(f"{name}{number}", texts, label)


def _like_visual_questions(name: str, draw: random.Random) -> Iterator[VisualExample]:
    """Training has as many recurring answers as VQA v2, which sets the output layer's width."""
    for number in range(_VQA_ANSWERS * _VQA_VOTES if "train" in name else _SCORED_ROWS):
        answer, image = f"answer{number % _VQA_ANSWERS}", str(number % _STAND_IN_IMAGES)
        question, votes = _QUESTION.text(draw, number), (answer,) * _VQA_VOTES
        yield VisualExample(str(number), question, image, votes, answer, "what", "other")


def stand_in_images() -> Iterator[tuple[str, Callable[[], np.ndarray]]]:
    """Noise, in the shape of the bottom-up features."""

    def regions(image: int) -> np.ndarray:
        return np.random.default_rng(image).random((36, 2048))

    return ((str(image), functools.partial(regions, image)) for image in range(_STAND_IN_IMAGES))


def _rows(name: str) -> int:
    most = _TRAINING_ROWS if "train" in name else _SCORED_ROWS
    return min(most, (name in CATALOGUE and CATALOGUE[name].rows) or most)


@functools.cache
def _zipf() -> list[float]:
    return list(itertools.accumulate(1 / rank for rank in range(1, _WORDS + 1)))


_Generator = Callable[[str, random.Random], Iterator[Any]]
_GENERATORS: dict[str, dict[str, _Generator]] = {
    "spans": {"facts": _facts, "topics": _topics, "trivia": _trivia, "like": _like_questions},
    "vqa": {"scenes": _scenes, "like": _like_visual_questions},
    "classification": {"reviews": _reviews, "entailment": _entailment, "like": _like_pairs},
}


def generate(task: str, source: str) -> Split:
    name, _, split = source.removeprefix("generated:").partition(":")
    if name not in _GENERATORS[task]:
        raise UserError(f"{source}: no such set for {task}. {suggest(name, _GENERATORS[task])}")
    return Split(source, list(_GENERATORS[task][name](split, random.Random(source))))
