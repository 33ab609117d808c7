"""Shortcut specs, as `audit` prints them and `fit` takes them: `KIND` or `KIND:ARGUMENT`."""

import dataclasses
from collections.abc import Mapping
from typing import Any

import regex

from debias_jax.errors import UserError, suggest
from debias_jax.storage.files import DataFile

_NEEDS_ARGUMENT = {
    "column": "NAME",
    "field": "NAME",
    "tokens": "A,B",
    "wordlist": "PATH",
    "regex": "PATTERN",
    "file": "PATH",
}
_TAKES_A_FIELD = ("first_token", "last_token", "length", "negation")
FOR_CLASSES = dict.fromkeys((*_NEEDS_ARGUMENT, *_TAKES_A_FIELD, "overlap", "weak"), "")
FOR_SPANS = dict.fromkeys(("position", "tfidf", "tfidf_filtered", "ner"), "")


def split(spec: str) -> tuple[str, str]:
    kind, _, argument = spec.partition(":")
    return kind, argument


def phrases(spec: str) -> list[str]:
    """What `tokens:` lists, or the lines of `wordlist:`'s file. Other kinds list nothing."""
    kind, argument = split(spec)
    if kind != "wordlist":
        return argument.split(",") if kind == "tokens" else []
    with DataFile.at(argument).open_text() as stream:
        lines = [line.strip() for line in stream.read().splitlines() if line.strip()]
    if not lines:
        raise UserError(f"{argument} is empty. Write one word or phrase on each line.")
    return lines


def check(spec: str, kinds: Mapping[str, str]) -> None:
    kind, argument = split(spec)
    if kind not in kinds:
        hint = f"A column is column:{spec}. " if "column" in kinds and not argument else ""
        raise UserError(f"The shortcut {spec} is not known. {hint}{suggest(kind, kinds)}")
    if kind in _NEEDS_ARGUMENT and not argument:
        raise UserError(f"Write the shortcut {kind} as {kind}:{_NEEDS_ARGUMENT[kind]}.")
    if argument and kind not in (*_NEEDS_ARGUMENT, *_TAKES_A_FIELD):
        raise UserError(f"Write the shortcut {spec} as {kind} alone.")
    if kind == "regex":
        try:
            regex.compile(argument)
        except regex.error as error:
            raise UserError(f"{spec} is not a regular expression ({error}).") from error


def check_without_training(spec: str, kinds: Mapping[str, str]) -> None:
    """Also refuses a spec that needs more than the file's own rows."""
    check(spec, kinds)
    if split(spec)[0] in ("weak", "ner", "file"):
        raise UserError(f"The shortcut {spec} needs a model of its own. Give it to fit.")


@dataclasses.dataclass(frozen=True)
class Shortcut:
    """All that a run asks of a shortcut."""

    spec: str
    fields: tuple[str, ...]

    @property
    def columns(self) -> tuple[str, ...] | None:
        """The table's other columns that it reads. None asks for them all."""
        kind, argument = split(self.spec)
        return (argument,) if kind == "column" else ()

    @property
    def files(self) -> tuple[str, ...]:
        """The files that it reads, which must not change during a run."""
        kind, argument = split(self.spec)
        return (argument,) if kind in ("file", "wordlist") else ()

    def bias(self, settings: Any, task: Any, architecture: Any) -> Any:
        """Its bias-only model."""
        from debias_jax.shortcuts.from_file import FileBias
        from debias_jax.shortcuts.shortcut import CueBias
        from debias_jax.shortcuts.weak_learner import WeakLearner

        kind, argument = split(self.spec)
        if kind in FOR_SPANS:
            from debias_jax.addresses import PartSpec

            return PartSpec.at("bias", kind, task.biases[kind], settings).instance()
        if kind == "file":
            return FileBias(argument, settings.table.id)
        if kind == "weak":
            unused = {
                "name",
                "method",
                "entropy_weight",
                "gate",
                "with_baseline",
                "runtime",
                "data",
            }
            description = settings.model_dump(mode="json", exclude=unused)
            description = None if ":" in settings.model else description
            return WeakLearner(task, architecture, settings.train, settings.seed, description)
        return CueBias(self.spec, self.fields)

    def spans(self, example: Any, limit: int) -> list[tuple[int, int]]:
        """The character ranges of its cues in the example's joined texts, up to `limit`."""
        from debias_jax.shortcuts import marks

        if self.spec in FOR_SPANS:
            return []
        return marks.locator([self.spec], self.fields)(example, limit)

    def stress_set(self, corpus: Any, rows: Any) -> Any:
        """These rows with the shortcut edited, or None if it has no edit. `corpus.train` says
        which cues point to which label.
        """
        from debias_jax.auditing import question_edits
        from debias_jax.auditing.stress import sample
        from debias_jax.auditing.text_edits import TextEditor
        from debias_jax.shortcuts.cue_model import Labelled
        from debias_jax.shortcuts.cues import field_names

        if not corpus.labels:
            return question_edits.stress_set(self.spec, rows)
        train = [corpus.train[row] for row in sample(range(len(corpus.train)), 10_000)]
        fields = field_names(self.fields, len(train[0].texts))
        return TextEditor(Labelled.of(train, corpus.labels), fields).stress_set(self.spec, rows)


def parse(spec: str, kinds: Mapping[str, str], fields: tuple[str, ...]) -> Shortcut:
    """The shortcut that a spec names. `fields` are the names of the table's text columns."""
    check(spec, kinds)
    return Shortcut(spec, fields)
