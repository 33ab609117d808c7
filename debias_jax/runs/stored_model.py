"""An opened model whose weights this library holds."""

import dataclasses
import functools
from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any, Self

from debias_jax.data import labels as label_rule
from debias_jax.data.examples import QAExample, Split
from debias_jax.data.formats.columns import Columns
from debias_jax.data.loading import read_labelled_text, read_split, unanswerable_in
from debias_jax.data.seen_rows import SeenRows
from debias_jax.errors import UserError
from debias_jax.runs import replies as reading
from debias_jax.runs.opened import OpenedModel
from debias_jax.runs.replies import Reply, Texts
from debias_jax.tasks.spans import SpanTask

if TYPE_CHECKING:
    from debias_jax.runs.trained import TrainedModel


@dataclasses.dataclass
class StoredModel(OpenedModel):
    """A run, an export or a checkpoint, which this library runs itself."""

    trained: "TrainedModel"
    data_dir: Path | None = None

    @functools.cached_property
    def seen(self) -> SeenRows | None:
        from debias_jax.runs.splits import seen_by

        return seen_by(self.trained, self.data_dir)

    def columns(self, given: Columns) -> Columns:
        """How it reads a table: by the names that are given, or else by its training's."""
        usual = self.trained.components.columns
        return usual._replace(
            text=given.text or usual.text,
            label=given.label or usual.label,
            id=given.id or usual.id,
            encoding=given.encoding,
        )

    def read(self, source: str, columns: Columns, *, labelled: bool) -> Split:
        read = functools.partial(read_split, read_labelled_text, source, self.data_dir, name="dev")
        has_one_logit = self.has_order and len(self.labels) == 1
        if labelled and self.is_multi_label and has_one_logit:
            return read(columns=columns)  # It may meet two classes as well as a column of flags.
        task = self.trained.task
        split = task.read(source, self.data_dir, name="dev", labelled=labelled, columns=columns)
        has_classes = split.label_names and all(len(e.labels) == 1 for e in split.examples)
        if has_classes and label_rule.label_among_classes(self.labels, split.label_names):
            return read(columns=columns)
        return split

    def check_suits(self, split: Split) -> None:
        task = self.trained.task
        has_questions = isinstance(split.examples[0], QAExample)
        if has_questions != isinstance(task.example("", ("",) * task.text_counts[0]), QAExample):
            kind, data = (
                ("classifier", "questions") if has_questions else ("reader", "labelled text")
            )
            raise UserError(
                f"{self.name} is not for {data}, which {split.source} holds. Is it a {kind}?"
            )
        task.check_text_fields(split)

    def for_scoring(self, split: Split) -> Self:
        """A checkpoint does not say if it learned to abstain, so it may if the rows call for it."""
        is_undecided = getattr(self.trained.task, "no_answer_threshold", 0) is None
        if is_undecided and self.trained.record is None and unanswerable_in(split):
            return self.abstaining(0.0)
        return self

    def abstaining(self, threshold: float | None) -> Self:
        """A reader that gives no answer where the log-odds of that are above the threshold.

        With None, a model keeps its own rule.
        """
        if threshold is None:
            return self
        components = self.trained.components
        if not hasattr(components.architecture, "windows"):
            raise UserError(f"{self.name} is no transformer reader. Leave out no_answer_threshold.")
        task = dataclasses.replace(components.task, no_answer_threshold=threshold)  # type: ignore[call-arg]
        trained = dataclasses.replace(
            self.trained, components=dataclasses.replace(components, task=task)
        )
        return dataclasses.replace(self, trained=trained)

    def truncated(self, rows: Sequence[Texts]) -> int | None:
        return self.trained.truncated(self._examples(rows))

    def _ask(self, rows: Sequence[Texts]) -> list[Reply]:
        task, examples = self.trained.task, self._examples(rows)
        if isinstance(task, SpanTask):
            found = self.trained.serve(examples, task.candidates)
            return [Reply(task.answer_from(found[e.id]), candidate=found[e.id]) for e in examples]
        predictions = self.trained.serve(examples)
        if not task.is_classification:
            return list(map(Reply, task.answers(examples, predictions)))
        return [
            reading.of_probabilities(task.labels, row, is_multi_label=task.is_multi_label)
            for row in task.probabilities(predictions)
        ]

    def _examples(self, rows: Sequence[Texts]) -> list[Any]:
        return [self.trained.task.example(str(number), texts) for number, texts in enumerate(rows)]
