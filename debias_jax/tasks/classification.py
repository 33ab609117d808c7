"""Classification of one text or a pair. Predictions are probabilities, `[examples, labels]`."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any, ClassVar

import numpy as np

from debias_jax.data import labels, user_rows
from debias_jax.data.examples import TEXT_SEPARATOR, Split, TextExample
from debias_jax.data.formats.columns import Columns
from debias_jax.data.loading import read_labelled_text, read_split
from debias_jax.errors import UserError
from debias_jax.losses.targets import Targets
from debias_jax.metrics import hans, scores
from debias_jax.metrics.problems import Problem, warn_of_constant
from debias_jax.parts.encoded import Encoded, Outputs, Shape
from debias_jax.parts.task import Addresses, BiasPrediction, Outcome, Task
from debias_jax.ragged import Ragged
from debias_jax.settings import PLANTED_VARIANTS
from debias_jax.shortcuts import specs
from debias_jax.tables.writing import write_records

_NEARLY_AS_LIKELY = 0.9


class ClassificationTask(Task):
    """Choosing one class for a text or a pair."""

    models: ClassVar[Addresses] = {
        "transformer": "debias_jax.architectures.transformer:ClassifierArchitecture",
        "coattention": "debias_jax.architectures.recurrent:CoAttentionArchitecture",
    }
    biases: ClassVar[Addresses] = {
        "first_token": "debias_jax.shortcuts.frequencies:FirstTokenBias",
        "overlap": "debias_jax.shortcuts.overlap:OverlapBias",
    }
    methods: ClassVar[Addresses] = {
        **Task.methods,
        "counterfactual": "debias_jax.methods.counterfactual:counterfactual",
        "group_balanced": "debias_jax.methods.groups:group_balanced",
        "group_dro": "debias_jax.methods.groups:group_dro",
        "jtt": "debias_jax.methods.groups:jtt",
        "last_layer": "debias_jax.methods.last_layer:last_layer",
    }
    shortcuts: ClassVar[Addresses] = specs.FOR_CLASSES
    variants: ClassVar[Addresses] = dict.fromkeys(
        PLANTED_VARIANTS, "debias_jax.papers.variants:planted_token"
    )
    is_classification: ClassVar[bool] = True

    def read(
        self, source: str, data_dir: Path | None, *, name: str, labelled: bool, columns: Columns
    ) -> Split:
        return read_split(
            read_labelled_text, source, data_dir, name=name, columns=columns, labelled=labelled
        )

    def make_trainable(self, split: Split[TextExample]) -> None:
        labels.class_names(split)

    def name_labels(self, train: Split[TextExample]) -> tuple[str, ...]:
        return labels.in_order(train)

    def align_labels(self, split: Split[TextExample]) -> None:
        """Spells the labels as the training data does, and refuses any that it lacks."""
        self.check_text_fields(split)
        given = {example.label for example in split.examples if example.label is not None}
        names = {label: name for name, label in labels.by_name(self.labels, sorted(given)).items()}
        if any(label != name for label, name in names.items()):
            split.examples = [
                e._replace(label=names.get(str(e.label), e.label)) for e in split.examples
            ]
        allowed = {*self.labels, None}
        if self._is_two_way(split.examples):
            allowed = {hans.ENTAILMENT, hans.NON_ENTAILMENT}
        for example in split.examples:
            place = f"{split.source}, id {example.id}"
            if example.label not in allowed:
                raise UserError(
                    f"{place}: the label {example.label} is not one of "
                    f"{', '.join(sorted(filter(None, allowed)))}. Use the training data's names."
                )

    def encode(
        self,
        examples: Sequence[TextExample],
        featurizer: Any,
        biases: Sequence[Ragged] = (),
        *,
        training: bool = False,
    ) -> Encoded:
        numbers = {label: number for number, label in enumerate(self.labels)}
        classes = np.array([numbers.get(example.label or "", -1) for example in examples])
        tables = [bias.to_matrix().astype(np.float32) for bias in biases]

        def targets(rows: np.ndarray, shape: Shape) -> Targets:
            gold = classes[rows, None] == np.arange(len(self.labels))
            return Targets(gold, tuple(table[rows] for table in tables), np.ones_like(gold))

        return Encoded(featurizer.encode([example.texts for example in examples]), targets)

    def decode(
        self, examples: Sequence[TextExample], encoded: Encoded, outputs: Outputs
    ) -> np.ndarray:
        return np.exp(np.array(outputs["log_probs"], np.float64))

    def score(self, examples: Sequence[TextExample], predictions: np.ndarray) -> dict[str, float]:
        gold = [example.label for example in examples]
        warn_of_constant(self._answers(examples, predictions).tolist(), gold)
        if self._is_two_way(examples):
            heuristics = [example.group for example in examples]
            return hans.hans_from_probabilities(gold, heuristics, predictions, self.labels)
        return scores(self.problems(examples, predictions))

    def classes(self, examples: Sequence[TextExample]) -> np.ndarray | None:
        numbers = {label: number for number, label in enumerate(self.labels)}
        if not all(example.label in numbers for example in examples):
            return None
        return np.array([numbers[str(example.label)] for example in examples])

    def problems(
        self, examples: Sequence[TextExample], predictions: np.ndarray
    ) -> tuple[Problem, ...]:
        if (gold := self.classes(examples)) is None:
            return ()
        return (Problem(None, self.labels, gold, predictions.argmax(axis=1), predictions),)

    def outcomes(self, examples: Sequence[TextExample], predictions: np.ndarray) -> list[Outcome]:
        answers = self._answers(examples, predictions).tolist()
        return [
            Outcome(
                row,
                e.id,
                TEXT_SEPARATOR.join(e.texts),
                str(e.label),
                answer,
                float(answer == e.label),
            )
            for row, (e, answer) in enumerate(zip(examples, answers, strict=True))
        ]

    def bias_predictions(
        self, examples: Sequence[TextExample], bias: Ragged
    ) -> list[BiasPrediction]:
        """A bias that only rules classes out is right when the gold one is among those left."""
        probs = np.exp(bias.to_matrix())
        leading = probs >= _NEARLY_AS_LIKELY * probs.max(axis=1, keepdims=True)
        leading &= ~leading.all(axis=1, keepdims=True)
        answers, verdicts = self._answers(examples, probs).tolist(), []
        for example, answer, classes in zip(examples, answers, leading, strict=True):
            tied = example.label in self.labels and classes[self.labels.index(example.label)]
            verdicts.append(BiasPrediction(answer, answer == example.label or bool(tied)))
        return verdicts

    def diagnose(
        self,
        examples: Sequence[TextExample],
        predictions: np.ndarray,
        bias: Ragged,
        gates: np.ndarray | None,
    ) -> dict[str, float]:
        """Besides the bias's accuracy, the diagnosis of section 5.1 for each group of examples.

        That is the mean probability that the main model gives the bias's top class, and the gate.
        """
        probs = np.exp(bias.to_matrix())
        figures = {"bias_accuracy": self._accuracy(examples, probs)}
        followed = 100 * predictions[np.arange(len(examples)), probs.argmax(axis=1)]
        groups = np.array([example.group for example in examples])
        for group in sorted(set(filter(None, groups))):
            figures[f"bias_class_probability_{group}"] = float(followed[groups == group].mean())
            if gates is not None:
                figures[f"gate_{group}"] = float(gates[groups == group].mean())
        return figures

    def write(
        self, folder: Path, name: str, examples: Sequence[TextExample], predictions: np.ndarray
    ) -> None:
        answers = zip(examples, self._answers(examples, predictions).tolist(), strict=True)
        write_records(
            folder / f"{name}.csv", [{"pairID": e.id, "gold_label": a} for e, a in answers]
        )

    def check_output(self, path: Path, split: Split) -> None:
        user_rows.check(path, split, self._output_columns)

    def write_for_user(self, path: Path, split: Split, predictions: np.ndarray) -> None:
        answers = (self.labels[row.argmax()] for row in predictions)
        cells = answers, *(map(float, column) for column in predictions.T)
        columns = zip(self._output_columns, cells, strict=True)
        user_rows.write(path, split, dict(columns))

    def example(self, key: str, texts: tuple[str, ...]) -> TextExample:
        return TextExample(key, texts)

    def probabilities(self, predictions: np.ndarray) -> np.ndarray:
        return predictions

    @property
    def _output_columns(self) -> list[str]:
        return ["prediction", *(f"probability_{label}" for label in self.labels)]

    def _is_two_way(self, examples: Sequence[TextExample]) -> bool:
        """Whether the gold labels are HANS's two, to which the model's must be collapsed."""
        return hans.ENTAILMENT in self.labels and any(
            example.label == hans.NON_ENTAILMENT for example in examples
        )

    def _answers(self, examples: Sequence[TextExample], probabilities: np.ndarray) -> np.ndarray:
        if self._is_two_way(examples):
            return hans.two_way(hans.entailed_by_sum(probabilities, self.labels))
        return np.array(self.labels)[probabilities.argmax(axis=1)]

    def _accuracy(self, examples: Sequence[TextExample], probabilities: np.ndarray) -> float:
        right = self._answers(examples, probabilities) == [example.label for example in examples]
        return float(100 * np.mean(right))
