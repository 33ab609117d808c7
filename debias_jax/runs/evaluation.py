"""Scores the main model alone on a split, and records how each example went."""

import dataclasses
import functools
from collections.abc import Callable, Iterable, Sequence
from statistics import fmean
from typing import Any

import numpy as np

from debias_jax.data.examples import Split
from debias_jax.metrics.cells import by_cell, cell_scores
from debias_jax.parts.encoded import Encoded, Outputs
from debias_jax.parts.method import ENSEMBLE
from debias_jax.parts.task import Outcome, Task
from debias_jax.ragged import Ragged
from debias_jax.runs.cautions import warn_of_ensemble_gap
from debias_jax.runs.recipe import Locator
from debias_jax.runs.run_folder import RunFolder, Scores
from debias_jax.settings import Settings
from debias_jax.text import valid_unicode

ENSEMBLE_SCORE = "ensemble_score"
"""Among the diagnostics, the headline figure of the main model with its biases and its gate."""

_LONGEST_TEXT = 400


@dataclasses.dataclass(frozen=True)
class Evaluation:
    name: str
    task: Task
    examples: Sequence[Any]
    predictions: Any
    bias: Ragged | None
    """The product of the run's bias-only models, if it has any."""
    measures: dict[str, np.ndarray]
    """The objective's other outputs, per example."""
    groups: Sequence[str] | None = None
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
        return cls(name, task, split.examples, decode(outputs), bias, measures, None, ensemble)

    def metrics(self) -> dict[str, float]:
        scores = self.task.score(self.examples, self.predictions)
        if self.groups is None:
            return scores
        gold, right = zip(*((o.gold, o.score) for o in self.outcomes), strict=True)
        return scores | cell_scores(by_cell(self.groups, gold, right))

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
        alone, together = (100 * fmean(o.score for o in own) for own in (self.outcomes, joint))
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
            key: [shortened(getattr(outcome, key)) for outcome in outcomes]
            for key in ("id", "text", "gold", "answer")
        }
        columns["score"] = [outcome.score for outcome in outcomes]
        if self.bias is not None:
            verdicts = self.task.bias_predictions(self.examples, self.bias)
            columns["bias_answer"] = [shortened(verdicts[row].answer) for row in rows]
            columns["bias_is_right"] = [bool(verdicts[row].is_right) for row in rows]
        if self.groups is not None:
            columns["group"] = list(map(valid_unicode, self.groups))
        if locate is not None:
            columns["cues"] = [locate(self.examples[row], _LONGEST_TEXT) for row in rows]
        if "gate" in self.measures:
            columns["gate"] = self.measures["gate"][rows].tolist()
        folder.write_outcomes(self.name, columns)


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
    own = {name: figures[key] for name, figures in diagnostics.items() if key in figures}
    if not own:
        return diagnostics
    mean = np.average(list(own.values()), weights=[sizes[name] for name in own])
    return diagnostics | {"in_domain": {key: float(mean)}}


def shortened(text: str) -> str:
    return valid_unicode(text if len(text) <= _LONGEST_TEXT else text[: _LONGEST_TEXT - 1] + "…")
