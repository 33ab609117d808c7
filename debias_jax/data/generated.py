"""Small data sets made by a program, for trying the library with no download.

A source is `generated:NAME:SPLIT`. Each split has its own fixed seed.
"""

import random
from collections.abc import Callable, Iterator
from typing import Any

from debias_jax.data.examples import Answer, QAExample, Split, TextExample
from debias_jax.errors import UserError, suggest

_NAMES = "Ada Boris Chen Dara Emil Farah Goran Hana Ivo Jun Kira Lars Mina Noor Omar Pia".split()
_PLACES = "Oslo Lima Accra Hanoi Quito Riga Perth Cairo Dakar Porto Kyoto Sofia".split()
_DEEDS = "painted repaired sold found built bought designed opened".split()
_THINGS = "bridge clock garden violin library boat mural tower bakery telescope".split()
_PEOPLE = "doctor lawyer actor judge artist student banker author pilot tourist".split()
_VERBS = "saw thanked called advised helped followed admired".split()
_OPINIONS = {
    "negative": "awful flimsy noisy overpriced slow disappointing".split(),
    "neutral": "average ordinary adequate plain standard passable".split(),
    "positive": "superb sturdy delightful excellent quick wonderful".split(),
}
_ASPECTS = "design finish sound size manual delivery packaging".split()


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


_Generator = Callable[[str, random.Random], Iterator[Any]]
_GENERATORS: dict[str, dict[str, _Generator]] = {
    "spans": {"facts": _facts},
    "classification": {"reviews": _reviews, "entailment": _entailment},
}


def generate(task: str, source: str) -> Split:
    name, _, split = source.removeprefix("generated:").partition(":")
    if name not in _GENERATORS[task]:
        raise UserError(f"{source}: no such set for {task}. {suggest(name, _GENERATORS[task])}")
    return Split(source, list(_GENERATORS[task][name](split, random.Random(source))))
