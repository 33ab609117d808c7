"""Where the shortcuts' cues lie in the text that a report shows for an example."""

import functools
from collections.abc import Callable, Sequence

from debias_jax.data.examples import TEXT_SEPARATOR, TextExample
from debias_jax.shortcuts import cues


def locator(
    specs: Sequence[str], text_columns: tuple[str, ...]
) -> Callable[[TextExample, int], list[tuple[int, int]]]:
    """It gives character ranges in an example's joined texts, and reads only up to a limit."""

    @functools.cache
    def finders(texts: int) -> list[Callable[[TextExample], list[cues.Span]]]:
        return [cues.locator(spec, cues.field_names(text_columns, texts)) for spec in specs]

    def locate(example: TextExample, limit: int) -> list[tuple[int, int]]:
        starts = 0, len(example.texts[0]) + len(TEXT_SEPARATOR)
        cut = example._replace(texts=tuple(text[:limit] for text in example.texts))
        spans = (span for find in finders(len(example.texts)) for span in find(cut))
        return sorted((starts[place] + start, starts[place] + end) for place, start, end in spans)

    return locate
