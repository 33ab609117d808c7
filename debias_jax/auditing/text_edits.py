"""Stress sets by spec, until `fitting.before_after` asks its `Shortcut`s for them."""

from collections.abc import Sequence
from typing import Any, NamedTuple

from debias_jax.data.corpus import Corpus
from debias_jax.data.examples import Split
from debias_jax.shortcuts import specs
from debias_jax.shortcuts.cue_model import Labelled


class TextEditor(NamedTuple):
    train: Labelled
    fields: tuple[str, ...]

    def stress_set(self, spec: str, rows: Sequence[Any]) -> Any:
        corpus = Corpus({"train": Split("", list(self.train.examples))}, tuple(self.train.labels))
        return specs.parse(spec, specs.FOR_CLASSES, self.fields).stress_set(corpus, rows)


def field_names(named: tuple[str, ...], count: int) -> tuple[str, ...]:
    return named or (("premise", "hypothesis") if count == 2 else ("text",))
