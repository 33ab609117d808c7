"""Scores the main model alone on a split, and records how each example went.

`outcomes/SPLIT.parquet` has a row for each scored example, and these columns:

    id, text, gold, answer, score   Always.
    groups                          The names of the row's groups, as a list, if there are groups.
    probabilities                   A classifier's, by class or by label, if it gives any.
    applies, answered               For several labels, lists that say which apply and were given.
    bias_answer, bias_is_right      If there is a bias-only model.
    cues                            The character ranges of the shortcuts' cues in `text`.
    gate                            A learned mixin's gate.
"""

import dataclasses
import functools
import logging
from collections.abc import Callable, Iterable, Sequence
from statistics import fmean
from typing import Any

import numpy as np

from debias_jax.data.examples import Split
from debias_jax.metrics import Groups, scores
from debias_jax.metrics.abstention import Abstention
from debias_jax.metrics.comparison import Scored
from debias_jax.metrics.problems import Problem
from debias_jax.parts.encoded import Encoded, Outputs
from debias_jax.parts.method import ENSEMBLE
from debias_jax.parts.task import Outcome, Task
from debias_jax.ragged import Ragged
from debias_jax.runs.components import Locator
from debias_jax.runs.run_folder import RunFolder, Scores
from debias_jax.settings import Settings
from debias_jax.text import EXCERPT_LENGTH, excerpt

_log = logging.getLogger(__name__)

_FAR_BELOW = 2 / 3
_LEAST_GAP = 10
"""Some gap is the point of debiasing: the bias explains what the main model no longer learns."""

ENSEMBLE_SCORE = "ensemble_score"
"""Among the diagnostics, the headline figure of the main model with its biases and its gate."""


@dataclasses.dataclass(frozen=True)
class Evaluation:
    """A model's predictions for the examples of one split."""

    name: str
    task: Task
    examples: Sequence[Any]
    predictions: Any
    bias: Ragged | None = None
    """The product of the run's bias-only models, if it has any."""
    measures: dict[str, np.ndarray] = dataclasses.field(default_factory=dict)
    """The objective's other outputs, per example."""
    groups: Groups | None = None
    decode_ensemble: Callable[[], Any] | None = None
    """Gives the predictions of the ensemble that the model was trained in, if there was one."""

    @classmethod
    def of(
        cls,
        name: str,
        task: Task,
        split: Split,
        encoded: Encoded,
        biases: list[Ragged],
        outputs: Outputs,
        groups: Groups | None = None,
    ) -> "Evaluation":
        bias = biases[0] if biases else None
        if len(biases) > 1:
            bias = Ragged.from_lengths(
                np.sum([b.flatten() for b in biases], axis=0), biases[0].lengths
            )
        prefix = f"{ENSEMBLE}/"
        joint = {k.removeprefix(prefix): v for k, v in outputs.items() if k.startswith(prefix)}
        names = outputs.keys() - {"log_probs", "choice", *(prefix + key for key in joint)}
        measures = {key: encoded.per_example(outputs[key]) for key in sorted(names)}
        decode = functools.partial(task.decode, split.examples, encoded)
        ensemble = functools.partial(decode, joint) if joint else None
        return cls(name, task, split.examples, decode(outputs), bias, measures, groups, ensemble)

    def metrics(self) -> dict[str, float]:
        """The figures of `metrics.json`."""
        figures = self.task.score(self.examples, self.predictions)
        return scores(self.problems, self.groups) | figures if self.problems else figures

    @functools.cached_property
    def problems(self) -> tuple[Problem, ...]:
        return self.task.problems(self.examples, self.predictions)

    @functools.cached_property
    def outcomes(self) -> list[Outcome]:
        return self.task.outcomes(self.examples, self.predictions)

    def diagnostics(self, domains: Sequence[str]) -> dict[str, float]:
        """The bias-only model's figures, and the mean of each measure. A vector's are numbered."""
        figures = {}
        if self.bias is not None:
            gates = self.measures.get("gate")
            figures = self.task.diagnose(self.examples, self.predictions, self.bias, gates)
        for name, values in self.measures.items():
            if values.ndim == 1:
                figures[name] = float(values.mean())
            elif name != "domain_probs":
                means = values.mean(axis=0).ravel().tolist()
                figures |= {f"{name}_{number}": mean for number, mean in enumerate(means, 1)}
            elif self.name in domains:
                right = values.argmax(axis=1) == domains.index(self.name)
                figures["domain_accuracy"] = float(100 * right.mean())
        return figures

    def beside_ensemble(self) -> dict[str, float]:
        """The ensemble's score, with a warning if the main model alone is far below it."""
        if self.decode_ensemble is None:
            return {}
        joint = self.task.outcomes(self.examples, self.decode_ensemble())
        alone = 100 * fmean(outcome.score for outcome in self.outcomes)
        together = 100 * fmean(outcome.score for outcome in joint)
        warn_of_ensemble_gap(self.name, alone, together)
        return {ENSEMBLE_SCORE: together}

    def write(self, folder: RunFolder, locate: Locator | None = None) -> None:
        self.task.write(folder.predictions, self.name, self.examples, self.predictions)
        self.write_outcomes(folder, locate)

    def write_outcomes(self, folder: RunFolder, locate: Locator | None = None) -> None:
        """`locate` finds the cues in an outcome's text, for the report to mark."""
        outcomes = self.outcomes
        rows = [outcome.row for outcome in outcomes]
        columns: dict[str, list[Any]] = {
            key: [excerpt(getattr(outcome, key)) for outcome in outcomes]
            for key in ("id", "text", "gold", "answer")
        }
        columns["score"] = [outcome.score for outcome in outcomes]
        if self.bias is not None:
            verdicts = self.task.bias_predictions(self.examples, self.bias)
            columns["bias_answer"] = [excerpt(verdicts[row].answer) for row in rows]
            columns["bias_is_right"] = [bool(verdicts[row].is_right) for row in rows]
        if self.groups is not None:
            columns["groups"] = self.groups.by_row()
        columns |= _problem_columns(self.problems)
        if locate is not None:
            columns["cues"] = [locate(self.examples[row], EXCERPT_LENGTH) for row in rows]
        if "gate" in self.measures:
            columns["gate"] = self.measures["gate"][rows].tolist()
        folder.write_outcomes(self.name, columns)


def _problem_columns(problems: Sequence[Problem]) -> dict[str, list[Any]]:
    if not problems:
        return {}
    if problems[0].label is None:
        table = problems[0].probabilities
        return {} if table is None else {"probabilities": table.tolist()}
    columns = {
        "applies": [problem.gold == 1 for problem in problems],
        "answered": [problem.answers == 1 for problem in problems],
        "probabilities": [p.probabilities[:, 1] for p in problems if p.probabilities is not None],
    }
    return {name: np.transpose(values).tolist() for name, values in columns.items() if values}


def read_scored(folder: RunFolder, split: str) -> Scored:
    """How a finished run did on a split, from its stored outcomes."""
    outcomes = folder.outcomes(split)
    figures = folder.diagnostics().get(split, {}) | folder.metrics().get(split, {})
    labels = tuple(folder.record()["labels"])
    # HANS joins two classes, so its rows are only right or wrong.
    has_classes = {*outcomes["gold"], *outcomes["answer"]} <= {*map(excerpt, labels)}
    is_classifier = folder.settings().task == "classification" and has_classes
    if folder.settings().task == "spans":
        are_empty = (np.array([not cell for cell in outcomes[key]]) for key in ("gold", "answer"))
        return Scored(np.array(outcomes["score"]), abstention=Abstention(*are_empty))
    if not is_classifier and "balanced_accuracy" not in figures:
        return Scored(np.array(outcomes["score"]))
    groups = Groups.of(outcomes["groups"]) if "groups" in outcomes else None
    if "applies" in outcomes:  # A trained model may have more labels than the data.
        labels = tuple(
            label
            for label in labels
            if f"recall/not {label}" in figures or f"recall/{label}" in figures
        )
    return Scored.of(_stored_problems(outcomes, labels), groups)


def _stored_problems(outcomes: dict[str, list[Any]], labels: tuple[str, ...]) -> list[Problem]:
    table = np.array(outcomes["probabilities"]) if "probabilities" in outcomes else None
    if "applies" not in outcomes:
        places = {excerpt(label): place for place, label in enumerate(labels)}
        gold, answers = (np.array([places[n] for n in outcomes[key]]) for key in ("gold", "answer"))
        return [Problem(None, labels, gold, answers, table)]
    gold, answers = (np.array(outcomes[key], int).T for key in ("applies", "answered"))
    tables = [None] * len(labels) if table is None else [np.c_[1 - p, p] for p in table.T]
    return [
        Problem(label, ("0", "1"), gold[place], answers[place], tables[place])
        for place, label in enumerate(labels)
    ]


def averaged_sets(scored: Iterable[str], settings: Settings) -> dict[str, list[str]]:
    """With several training sets, the scored sets that `in_domain` and `out_of_domain` pool."""
    pools: dict[str, list[str]] = {}
    for name in scored if len(settings.training_sources) > 1 else ():
        title = "in_domain" if settings.is_in_domain(name) else "out_of_domain"
        pools.setdefault(title, []).append(name)
    return pools


def with_averages(metrics: Scores, sizes: dict[str, int], settings: Settings) -> Scores:
    """Adds the means over questions. One of an adversarial set counts once, at its worst."""
    averages = {}
    for title, names in averaged_sets(metrics, settings).items():
        weights = [sizes[name] for name in names]
        averages[title] = {
            key: float(np.average([_worst(metrics[name], key) for name in names], weights=weights))
            for key in ("exact_match", "f1")
        }
    return metrics | averages


def _worst(figures: dict[str, float], key: str) -> float:
    return figures[f"adv_{key}" if f"adv_{key}" in figures else key]


def with_domain_accuracy(diagnostics: Scores, sizes: dict[str, int]) -> Scores:
    """Adds `in_domain`: how often a question's set is named rightly, over all sets."""
    key = "domain_accuracy"
    by_set = {name: figures[key] for name, figures in diagnostics.items() if key in figures}
    if not by_set:
        return diagnostics
    mean = np.average(list(by_set.values()), weights=[sizes[name] for name in by_set])
    return diagnostics | {"in_domain": {key: float(mean)}}


def warn_of_ensemble_gap(split: str, alone: float, together: float) -> None:
    """The two scores are in percent, on a split that is in domain."""
    if alone < _FAR_BELOW * together and together - alone >= _LEAST_GAP:
        _log.warning(
            "On %s, which is in domain, the main model alone scores %.1f, far below its "
            "ensemble's %.1f. It may have learned to contradict the bias, or little besides it. "
            "Raise plain_weight, or for a learned mixin set gate.limit or lower entropy_weight.",
            split,
            alone,
            together,
        )
