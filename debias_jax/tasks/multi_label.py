"""Several labels at once. Each is a two-class problem, as each of VQA's answers is."""

import dataclasses
import functools
import itertools
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import Any, ClassVar

import jax.numpy as jnp
import numpy as np
from jaxtyping import Array

from debias_jax.data import user_rows
from debias_jax.data.examples import TEXT_SEPARATOR, MultiLabelExample, Split
from debias_jax.data.formats.columns import Columns
from debias_jax.data.labels import label_problem, match_several
from debias_jax.data.loading import read_labelled_text, read_split
from debias_jax.errors import UserError
from debias_jax.losses.targets import Targets
from debias_jax.methods.per_answer import holding_unlabelled, per_answer
from debias_jax.metrics.problems import Problem
from debias_jax.parts.encoded import Encoded, Outputs, Shape
from debias_jax.parts.method import Method
from debias_jax.parts.task import PER_ANSWER_METHODS, Addresses, BiasPrediction, Outcome, Task
from debias_jax.ragged import Ragged
from debias_jax.settings import Settings
from debias_jax.tables.writing import write_records
from debias_jax.tasks.classification import ClassificationTask

Examples = Sequence[MultiLabelExample]


@dataclasses.dataclass(frozen=True, kw_only=True)
class MultiLabelTask(Task):
    """Saying which labels apply to a text or a pair.

    Predictions are probabilities, `[examples, labels]`, and a label applies from 0.5.
    """

    labelled: tuple[str, ...] = ()
    """The labels that the data has, if they are only some of a trained model's."""

    models: ClassVar[Addresses] = ClassificationTask.models
    methods: ClassVar[Addresses] = {
        **PER_ANSWER_METHODS,
        "counterfactual": ClassificationTask.methods["counterfactual"],
    }
    shortcuts: ClassVar[Addresses] = ClassificationTask.shortcuts
    is_classification: ClassVar[bool] = True
    is_multi_label: ClassVar[bool] = True

    def read(
        self, source: str, data_dir: Path | None, *, name: str, labelled: bool, columns: Columns
    ) -> Split:
        read = functools.partial(
            read_split, read_labelled_text, source, data_dir, name=name, labelled=labelled
        )
        # `fit` has parsed a training file that shows its several labels unasked.
        if not labelled or (name == "train" and read(columns=columns).label_names):
            return read(columns=columns)
        return read(columns=columns._replace(multi_label=True))

    def name_labels(self, train: Split[MultiLabelExample]) -> tuple[str, ...]:
        return train.label_names

    def make_trainable(self, split: Split[MultiLabelExample]) -> None:
        if len({example.labels for example in split.examples}) < 2:
            raise UserError(f"{split.source}: every row has the same labels. Add other rows.")

    def align_labels(self, split: Split[MultiLabelExample]) -> None:
        if split.label_names:
            matched = match_several(self.labels, split.label_names)
            names = {label: name for name, label in matched.items()}
            split.examples = [
                example._replace(labels=tuple(names[label] for label in example.labels))
                for example in split.examples
            ]
            split.label_names = self.labels
        self.check_text_fields(split)

    def adapt(self, method: Method) -> Method:
        method = holding_unlabelled(method) if self.labelled else method
        return per_answer(method, smooth_bias=False)

    def adapt_logits(self, logits: Array) -> Array:
        """A label's one logit as those of two classes, whose softmax is its sigmoid."""
        return jnp.stack([logits, jnp.zeros_like(logits)], axis=-1)

    def bias_shapes(self, examples: Examples) -> list[tuple[int, ...]]:
        return [(len(self.labels), 2)] * len(examples)

    def encode(
        self,
        examples: Examples,
        featurizer: Any,
        biases: Sequence[Ragged] = (),
        *,
        training: bool = False,
    ) -> Encoded:
        applies = self._gold(examples)
        gold = np.stack([applies, ~applies], axis=-1) & self._is_scored[:, None]

        def targets(rows: np.ndarray, shape: Shape) -> Targets:
            tables = (bias.take(rows).pad(len(self.labels)).astype(np.float32) for bias in biases)
            return Targets(gold[rows], tuple(tables), np.ones_like(gold[rows]))

        return Encoded(featurizer.encode([example.texts for example in examples]), targets)

    def decode(self, examples: Examples, encoded: Encoded, outputs: Outputs) -> np.ndarray:
        return np.exp(np.array(outputs["log_probs"], np.float64)[..., 0])

    def problems(self, examples: Examples, predictions: np.ndarray) -> tuple[Problem, ...]:
        columns = zip(self.labels, self._gold(examples).T, predictions.T, strict=True)
        return tuple(
            label_problem(*column) for column in itertools.compress(columns, self._is_scored)
        )

    def outcomes(self, examples: Examples, predictions: np.ndarray) -> list[Outcome]:
        """An example's score is the share of the labels that are right."""
        is_right = (predictions >= 0.5) == self._gold(examples)
        scores = is_right[:, self._is_scored].mean(axis=1).tolist()
        answers = self.answers(examples, predictions * self._is_scored)
        return [
            Outcome(
                row,
                example.id,
                TEXT_SEPARATOR.join(example.texts),
                ", ".join(example.labels),
                ", ".join(answers[row]),
                scores[row],
            )
            for row, example in enumerate(examples)
        ]

    def bias_predictions(self, examples: Examples, bias: Ragged) -> list[BiasPrediction]:
        log_probs = bias.pad(len(self.labels))
        outcomes = self.outcomes(examples, log_probs[..., 0] > log_probs[..., 1])
        return [BiasPrediction(outcome.answer, outcome.score == 1) for outcome in outcomes]

    def write(self, folder: Path, name: str, examples: Examples, predictions: np.ndarray) -> None:
        ids = [{"id": example.id} for example in examples]
        write_records(folder / f"{name}.csv", ids, self._output_columns(examples, predictions))

    def check_output(self, path: Path, split: Split) -> None:
        user_rows.check(path, split, self._output_columns([], np.zeros((0, len(self.labels)))))

    def write_for_user(self, path: Path, split: Split, predictions: np.ndarray) -> None:
        user_rows.write(path, split, self._output_columns(split.examples, predictions))

    def example(self, key: str, texts: tuple[str, ...]) -> MultiLabelExample:
        return MultiLabelExample(key, texts)

    def answers(self, examples: Examples, predictions: np.ndarray) -> list[list[str]]:
        return [[self.labels[at] for at in np.flatnonzero(row >= 0.5)] for row in predictions]

    def probabilities(self, predictions: np.ndarray) -> np.ndarray:
        return predictions

    @property
    def _is_scored(self) -> np.ndarray:
        return np.isin(self.labels, self.labelled or self.labels)

    def _gold(self, examples: Sequence[Any]) -> np.ndarray:
        """`[examples, labels]`. Rows that were read without their labels have none."""
        applying = [getattr(example, "labels", ()) for example in examples]
        return np.array([[label in labels for label in self.labels] for labels in applying], bool)

    def _output_columns(
        self, examples: Examples, predictions: np.ndarray
    ) -> dict[str, Iterable[Any]]:
        names = (f"probability_{label}" for label in self.labels)
        probabilities = dict(zip(names, (map(float, p) for p in predictions.T), strict=True))
        return {"prediction": self.answers(examples, predictions), **probabilities}


def configured(settings: Settings) -> MultiLabelTask:
    """The task `multi_label`."""
    return MultiLabelTask(labelled=tuple(name for name, _ in settings.table.label_map if name))
