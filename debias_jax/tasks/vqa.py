"""Visual QA: each answer is a two-class problem, right or wrong, with a soft target."""

import dataclasses
from collections.abc import Sequence
from pathlib import Path
from typing import Any, ClassVar

import numpy as np
from jaxtyping import Array

from debias_jax.data.examples import Split, VisualExample
from debias_jax.data.formats.columns import Columns
from debias_jax.data.formats.vqa import as_written, common_answers, soft_scores
from debias_jax.data.loading import read_split, read_visual_questions
from debias_jax.errors import UserError
from debias_jax.losses.targets import Targets
from debias_jax.methods.per_answer import per_answer
from debias_jax.metrics import vqa
from debias_jax.parts.encoded import Encoded, Outputs, Shape
from debias_jax.parts.method import Method
from debias_jax.parts.task import PER_ANSWER_METHODS, Addresses, BiasPrediction, Outcome, Task
from debias_jax.ragged import Ragged
from debias_jax.settings import VQASettings
from debias_jax.storage.files import write_json

_PLAUSIBLE_SHARE = 0.01
"""The inverted prior ignores an answer with less than this share of its question type."""


@dataclasses.dataclass(frozen=True, kw_only=True)
class VQATask(Task):
    """Answering a question about an image. Predictions are answers, in order."""

    min_answer_count: int = 9

    models: ClassVar[Addresses] = {"updown": "debias_jax.architectures.updown:UpDownArchitecture"}
    biases: ClassVar[Addresses] = {
        "question_type": "debias_jax.shortcuts.frequencies:QuestionTypeBias"
    }
    methods: ClassVar[Addresses] = PER_ANSWER_METHODS

    def read(
        self, source: str, data_dir: Path | None, *, name: str, labelled: bool, columns: Columns
    ) -> Split:
        return read_split(
            read_visual_questions, source, data_dir, labelled=labelled, columns=columns
        )

    def name_labels(self, train: Split[VisualExample]) -> tuple[str, ...]:
        """An answer that is not among them is simply missed."""
        answers = common_answers(train.examples, self.min_answer_count)
        if len(answers) < 2:
            raise UserError(f"{train.source}: too few answers recur. Lower vqa.min_answer_count.")
        return answers

    def adapt(self, method: Method) -> Method:
        return per_answer(method)

    def readout(self, log_probs: Array) -> dict[str, Array]:
        """Thousands of answers for each question would fill the host's memory."""
        return {"choice": (log_probs[..., 0] - log_probs[..., 1]).argmax(axis=1)}

    def bias_shapes(self, examples: Sequence[VisualExample]) -> list[tuple[int, ...]]:
        return [(len(self.labels), 2)] * len(examples)

    def encode(
        self,
        examples: Sequence[VisualExample],
        featurizer: Any,
        biases: Sequence[Ragged] = (),
        *,
        training: bool = False,
    ) -> Encoded:
        scores = soft_scores(examples, self.labels)

        def targets(rows: np.ndarray, shape: Shape) -> Targets:
            right = scores[rows].toarray()
            soft = np.stack([right, 1 - right], axis=-1)
            # With "right" as every answer's gold class, reweighting uses 1 - b.
            gold = np.broadcast_to([True, False], soft.shape)
            padded = tuple(bias.take(rows).pad(len(self.labels)) for bias in biases)
            return Targets(gold, padded, np.ones_like(gold), soft)

        return Encoded(featurizer.encode(examples), targets)

    def decode(
        self, examples: Sequence[VisualExample], encoded: Encoded, outputs: Outputs
    ) -> list[str]:
        return [self.labels[choice] for choice in outputs["choice"]]

    def score(self, examples: Sequence[VisualExample], predictions: list[str]) -> dict[str, float]:
        return vqa.accuracy(_scores(examples, predictions), [e.answer_type for e in examples])

    def outcomes(self, examples: Sequence[VisualExample], predictions: list[str]) -> list[Outcome]:
        return [
            Outcome(row, e.id, f"{e.question} (image {e.image})", e.answer, predictions[row], score)
            for row, (e, score) in enumerate(
                zip(examples, _scores(examples, predictions), strict=True)
            )
        ]

    def bias_predictions(
        self, examples: Sequence[VisualExample], bias: Ragged
    ) -> list[BiasPrediction]:
        answers = [self.labels[bias[row][:, 0].argmax()] for row in range(len(examples))]
        scores = _scores(examples, answers)
        return [
            BiasPrediction(answer, score > 0.5)
            for answer, score in zip(answers, scores, strict=True)
        ]

    def diagnose(
        self,
        examples: Sequence[VisualExample],
        predictions: list[str],
        bias: Ragged,
        gates: np.ndarray | None,
    ) -> dict[str, float]:
        """Two baselines that see no image, and the gate's correlation of footnote 5.

        The training prior gives each question type's likeliest answer, and the inverted prior its
        least likely plausible one. What the latter gains comes from the split, not from seeing.
        """
        scores, likeliest, rarest = soft_scores(examples, self.labels), [], []
        expected = np.zeros(len(examples))
        for row in range(len(examples)):
            shares = np.exp(bias[row][:, 0])
            shares /= max(shares.sum(), 1e-12)
            plausible = shares >= min(_PLAUSIBLE_SHARE, shares.max())
            likeliest.append(self.labels[shares.argmax()])
            rarest.append(self.labels[np.where(plausible, shares, np.inf).argmin()])
            own = slice(*scores.indptr[row : row + 2])
            expected[row] = scores.data[own] @ shares[scores.indices[own]]
        figures = {
            "prior_accuracy": 100 * float(np.mean(_scores(examples, likeliest))),
            "inverted_prior_accuracy": 100 * float(np.mean(_scores(examples, rarest))),
        }
        if gates is not None and np.ptp(gates) and np.ptp(expected):
            from scipy import stats

            figures["gate_spearman"] = float(stats.spearmanr(gates, expected).statistic)
        return figures

    def write_for_user(self, path: Path, split: Split, predictions: list[str]) -> None:
        pairs = zip(split.examples, predictions, strict=True)
        write_json(
            path, [{"question_id": as_written(e.id), "answer": a} for e, a in pairs], indent=None
        )


def configured(vqa: VQASettings) -> VQATask:
    """The task `vqa`."""
    return VQATask(min_answer_count=vqa.min_answer_count)


def _scores(examples: Sequence[VisualExample], answers: Sequence[str]) -> list[float]:
    return [vqa.score_answer(answer, e.votes) for e, answer in zip(examples, answers, strict=True)]
