"""The base class of every kind of shortcut, built in or a user's."""

import random
from collections.abc import Callable, Hashable, Iterable, Sequence
from typing import Any, ClassVar, Literal, NamedTuple

from debias_jax.addresses import import_object
from debias_jax.data import segments
from debias_jax.data.corpus import Corpus
from debias_jax.data.examples import TEXT_SEPARATOR, MultiLabelExample, QAExample, TextExample
from debias_jax.settings import Settings

TextRow = TextExample | MultiLabelExample


class Span(NamedTuple):
    """A cue's place in a row: `example.texts[text][start:end]`."""

    text: int
    start: int
    end: int


class Edit(NamedTuple):
    """A change to a row's shortcut, and a neutral change of the same size."""

    description: str
    neutral_description: str
    apply: Callable[[Any, random.Random], tuple[Any, Any] | None]
    """From an example to its edited and its neutral version, or None if it cannot be edited."""
    cues: int = 0
    """How many different words or phrases it tries, if it swaps any."""


class Pair(NamedTuple):
    """An edited row, and its neutral twin."""

    edited: Any
    neutral: Any
    cue: Hashable = None
    with_cue: Callable[[Any], "Pair"] | None = None
    """Edits the same sentence with another pair's `cue`, if the edit is of that kind."""


class Shortcut:
    """A feature that may predict the label without causing it.

    A subclass needs one method. With `find`, the words that it finds are its features, reports mark
    them, and stress sets swap them. With `features` alone, it has a bias and no stress set.

    Attributes:
        spec: The whole spec, as the user wrote it.
        argument: What follows the kind's name and a colon, or else the empty string.
        fields: The names of the table's text columns, if the user gave them.
        code_files: The file of a user's class.
    """

    takes_argument: ClassVar[bool] = True
    required_argument: ClassVar[str] = ""
    """What a message calls the argument, such as `PATH`, if a spec must have one."""
    must_occur: ClassVar[bool] = True
    """Whether it is taken for a typing mistake if no two training rows share a feature."""
    is_whole_text: ClassVar[bool] = False
    """Whether its features are all of a text's words, among which any other cue is too."""
    position: ClassVar[Literal["start", "end", "anywhere"]] = "anywhere"
    """Where in a text an edit must insert a cue for it to count."""
    cues_are_alike: ClassVar[bool] = True
    """Whether one cue means what another does, so that an edit removes it and swaps nothing."""

    def __init__(
        self,
        spec: str,
        argument: str = "",
        fields: tuple[str, ...] = (),
        code_files: tuple[str, ...] = (),
    ) -> None:
        self.spec = spec
        self.argument = argument
        self.fields = fields
        self.code_files = code_files

    def find(self, text: str) -> Iterable[tuple[int, int]]:
        """The start and end of each cue in one text."""
        return ()

    def features(self, example: TextRow) -> list[str]:
        """The names of the cues that a row has, which are all that its bias-only model sees."""
        names, features = self.field_names(example), []
        for place in self.places(example):
            text = example.texts[place]
            found = [segments.lower(text[start:end]) for start, end in self.find(text)]
            # The bare fact of a match is all that rare matches share.
            features += [f"{names[place]}: {cue}" for cue in found and [*found, "(a match)"]]
        return features

    @property
    def description(self) -> str:
        """Plain words that complete "rows that ...", for a report."""
        return f"have the cue of {self.spec}"

    @property
    def columns(self) -> tuple[str, ...] | None:
        """The table's other columns that it reads. None asks for them all."""
        return None if type(self).features is not Shortcut.features and self.code_files else ()

    @property
    def group_column(self) -> str | None:
        """The column whose values are its groups."""
        return None

    @property
    def files(self) -> tuple[str, ...]:
        """The files that it reads, which must not change during a run."""
        return self.code_files

    @property
    def phrases(self) -> Sequence[str]:
        """The words that it lists. An edit may insert them even if the training rows have none."""
        return ()

    @property
    def is_of_words(self) -> bool:
        """Whether its cues are words that can stand anywhere, and should change no label."""
        return bool(self.phrases) or type(self).find is not Shortcut.find

    @property
    def needs_training(self) -> bool:
        """Whether its bias needs more than a file's own rows, so that only `fit` can use it."""
        return type(self).bias is not Shortcut.bias

    def bias(self, settings: Settings, task: Any, architecture: Any) -> Any:
        """The bias-only model: by default, a cross-fitted logistic regression on its features."""
        # A trained model may fear a listed word that the rows lack, and edits can supply it.
        may_be_absent = bool(self.phrases) and settings.mends
        return _built_in("cue_model:CueBias")(self, may_be_absent)

    def edit(self, corpus: Corpus) -> Edit | None:
        """The edit of its stress sets: by default, a swap of the cues that it finds.

        `corpus.train` says which cues point to which label, and which words are neutral.
        """
        return _built_in("edits:swap_cues")(self, corpus)

    def stress_set(self, corpus: Corpus, rows: Sequence[Any]) -> Any:
        """A `StressSet` of these rows, or None if none of them can be edited."""
        edit = self.edit(corpus)
        return edit and _built_in("stress:StressSet").of(self.spec, edit, rows)

    def features_of(self, rows: Sequence[TextRow], train: Sequence[TextRow]) -> Iterable[list[str]]:
        """Each row's features, for a kind that must first see the training rows."""
        return map(self.features, rows)

    def find_in(self, example: TextRow, place: int) -> Iterable[tuple[int, int]]:
        """`find` for one of a row's texts, for a kind that must see the rest of the row."""
        return self.find(example.texts[place])

    def locate(self, example: TextRow) -> list[Span]:
        """A row's cues, in order. Of two that overlap, the earlier or else the longer is kept."""
        spans = []
        for place in self.places(example):
            reached = 0
            for start, end in sorted(self.find_in(example, place), key=lambda s: (s[0], -s[1])):
                if reached <= start < end:
                    spans.append(Span(place, start, end))
                    reached = end
        return spans

    def spans(self, example: TextRow | QAExample, limit: int) -> list[tuple[int, int]]:
        """The character ranges of its cues in the example's joined texts, each cut at `limit`."""
        if isinstance(example, QAExample):
            return []
        offsets = 0, len(example.texts[0]) + len(TEXT_SEPARATOR)
        cut = example._replace(texts=tuple(text[:limit] for text in example.texts))
        return [(offsets[at] + start, offsets[at] + end) for at, start, end in self.locate(cut)]

    def places(self, example: TextRow) -> Sequence[int]:
        """Which of a row's texts it looks at."""
        return range(len(example.texts))

    def field_names(self, example: TextRow) -> tuple[str, ...]:
        """What specs and features call a row's texts."""
        return self.fields or (("premise", "hypothesis") if len(example.texts) == 2 else ("text",))


def _built_in(address: str) -> Any:
    """A default from `shortcuts/`, by address as a task's models are, since it builds on this."""
    return import_object(f"debias_jax.shortcuts.{address}")
