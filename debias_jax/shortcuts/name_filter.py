"""Tells proper nouns and numbers from other words, without a part-of-speech tagger."""

import collections
import dataclasses
from collections.abc import Iterable, Sequence


@dataclasses.dataclass(frozen=True)
class NameFilter:
    """Stands in for the tags NNP, NNPS and CD: it marks number-like and capitalised words.

    A capital at a sentence's start says little, so there a word is marked only if the training
    text has it in lower case no more often than it has it capitalised in mid-sentence.
    """

    ordinary: frozenset[str]

    @classmethod
    def fit(cls, sentences: Iterable[Sequence[str]]) -> "NameFilter":
        counts: collections.Counter[str] = collections.Counter()
        for sentence in sentences:
            counts.update(sentence[_first_word(sentence) + 1 :])
        lower_case = (word for word in counts if word.islower())
        return cls(frozenset(w for w in lower_case if counts[w] > counts[w.capitalize()]))

    def marks(self, sentence: Sequence[str]) -> list[bool]:
        first = _first_word(sentence)
        return [
            _is_number(word)
            or (word[0].isupper() and not (place == first and word.lower() in self.ordinary))
            for place, word in enumerate(sentence)
        ]


_NUMBER_WORDS = frozenset(
    """zero one two three four five six seven eight nine ten eleven twelve thirteen fourteen fifteen
    sixteen seventeen eighteen nineteen twenty thirty forty fifty sixty seventy eighty ninety
    hundred thousand million billion trillion""".split()
)


def _is_number(word: str) -> bool:
    # Ordinals such as "19th" are adjectives to a tagger.
    digits = word[0].isdigit() and not word.endswith(("st", "nd", "rd", "th"))
    return digits or word.lower() in _NUMBER_WORDS


def _first_word(sentence: Sequence[str]) -> int:
    """The place of the first token that is not an opening quote or bracket."""
    return next((place for place, word in enumerate(sentence) if word[0].isalnum()), 0)
