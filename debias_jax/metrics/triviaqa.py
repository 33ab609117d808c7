"""TriviaQA's normalisation (Joshi et al. 2017): as SQuAD's, but punctuation parts words."""

import re
import string

_WORD = re.compile(f"[^\\s{re.escape(string.punctuation)}‘’´]+")
_ARTICLES = re.compile(r"\b(a|an|the)\b")


def normalize(answer: str) -> list[str]:
    return _ARTICLES.sub(" ", " ".join(_WORD.findall(answer.lower()))).split()


def located_words(text: str) -> list[tuple[str, int, int]]:
    """The normalised words of a text, each with the characters that it came from."""
    words = ((match[0].lower(), *match.span()) for match in _WORD.finditer(text))
    return [word for word in words if not _ARTICLES.fullmatch(word[0])]
