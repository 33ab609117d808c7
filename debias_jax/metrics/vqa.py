"""VQA accuracy (Antol et al. 2015), with the official script's normalisation."""

import collections
import functools
import re
from collections.abc import Sequence
from statistics import fmean

_PUNCTUATION = ';/[]"{}()=+\\_-><@`,?!'
_DIGIT_COMMA_DIGIT = re.compile(r"\d,\d")
_FULL_STOP = re.compile(r"\.(?!\d)")
_NUMBERS = {"none": "0"} | {
    word: str(number)
    for number, word in enumerate("zero one two three four five six seven eight nine ten".split())
}
# Without those that are words of their own, such as "it's" and "we'll".
_CONTRACTIONS = {
    word.replace("'", ""): word
    for word in [
        *(f"{verb}n't" for verb in "ai are ca could did does do had has have is".split()),
        *(f"{verb}n't" for verb in "might must need ought sha should was were wo would".split()),
        *(f"{word}'ve" for word in "could might must not should they we what where who".split()),
        *(f"{word}'ve" for word in "would you".split()),
        *(f"{word}'d" for word in "he how it someone something there they where who you".split()),
        *(
            f"{word}'ll"
            for word in "how it somebody someone something they what who why you".split()
        ),
        *(f"{word}'re" for word in "there they what why you".split()),
        *(f"{word}'s" for word in "he how somebody someone that there what when where who".split()),
        *"why's ma'am o'clock 'twas y'all".split(),
    ]
}


def question_words(question: str) -> list[str]:
    """How the bottom-up top-down model reads a question."""
    return question.lower().replace(",", "").replace("?", "").replace("'s", " 's").split()


@functools.lru_cache(maxsize=1 << 16)
def normalize(answer: str) -> str:
    text = answer
    for mark in _PUNCTUATION:
        deleted = f"{mark} " in answer or f" {mark}" in answer or _DIGIT_COMMA_DIGIT.search(answer)
        text = text.replace(mark, "" if deleted else " ")
    words = (_NUMBERS.get(word, word) for word in _FULL_STOP.sub("", text).lower().split())
    return " ".join(_CONTRACTIONS.get(w, w) for w in words if w not in ("a", "an", "the"))


def score_answer(prediction: str, votes: Sequence[str]) -> float:
    """`min(1, matches / 3)`, averaged over the ways of leaving one vote out."""
    prediction, *votes = (re.sub("[\t\n]", " ", text).strip() for text in (prediction, *votes))
    if len(set(votes)) > 1:
        prediction, *votes = map(normalize, (prediction, *votes))
    matches = votes.count(prediction)
    return fmean(min(1, (matches - (vote == prediction)) / 3) for vote in votes)


def accuracy(scores: Sequence[float], answer_types: Sequence[str | None]) -> dict[str, float]:
    """Overall, and for each answer type."""
    by_type = collections.defaultdict(list)
    for score, kind in zip(scores, answer_types, strict=True):
        by_type[kind].append(score)
    parts = {
        kind: 100 * fmean(by_type[kind]) for kind in sorted(filter(None, by_type), reverse=True)
    }
    return {"accuracy": 100 * fmean(scores)} | parts
