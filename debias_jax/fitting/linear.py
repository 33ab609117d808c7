"""A linear model on TF-IDF, trained beside a run so that its scores have something to stand by."""

import contextlib
import functools
import logging
from collections.abc import Callable

import numpy as np
import scipy

from debias_jax import background
from debias_jax.losses.distributions import BIAS_FLOOR
from debias_jax.models import ngrams
from debias_jax.parts import Corpus
from debias_jax.progress import silenced
from debias_jax.runs import decision
from debias_jax.runs.evaluation import Evaluation
from debias_jax.runs.prepare import Prepared
from debias_jax.runs.run_folder import RunFolder
from debias_jax.settings import HOLDOUT
from debias_jax.training import hosts

_log = logging.getLogger(__name__)

_CHARACTERS_WORTH_A_PROCESS = 200_000

Logits = dict[str, np.ndarray]


class LinearReference(contextlib.ExitStack):
    """The linear model of a run, with its rows, its bias product and its decision rule."""

    def __init__(self, folder: RunFolder) -> None:
        super().__init__()
        self._folder = folder.linear
        self._started: Callable[[], Logits] | None = None

    def start(self, prepared: Prepared) -> None:
        """Begins to fit it in the background, if that is worth it. The block's end stops that."""
        characters = sum(len(text) for row in prepared.corpus.train for text in row.texts)
        is_large = characters >= _CHARACTERS_WORTH_A_PROCESS
        if is_large and hosts.is_primary() and self._is_wanted(prepared):
            fitting = background.started("Fitting the linear model", _fitting(prepared))
            self._started = self.enter_context(fitting)

    def finish(self, prepared: Prepared) -> None:
        """Fits it, unless that has been done, and writes its scores."""
        if self._is_wanted(prepared):
            _log.info("Fitting a linear model to compare with")
            logits = (self._started or _fitting(prepared))()
            with silenced():
                self._folder.finish(_scores(prepared, logits), {})

    def _is_wanted(self, prepared: Prepared) -> bool:
        suits = prepared.task.is_classification and not prepared.settings.mends
        return suits and bool(_scored(prepared.corpus)) and not self._folder.is_finished


def texts_of(corpus: Corpus) -> ngrams.Texts:
    return {name: [row.texts for row in split.examples] for name, split in corpus.splits.items()}


def _scored(corpus: Corpus) -> list[str]:
    return [name for name in corpus.splits if name not in ("train", HOLDOUT)]


def _fitting(prepared: Prepared) -> Callable[[], Logits]:
    corpus, task = prepared.corpus, prepared.task
    biases = (
        np.maximum(bias.pad(len(task.labels)), BIAS_FLOOR) for bias in prepared.biases["train"]
    )
    if task.is_multi_label:
        gold = np.array([[label in row.labels for label in task.labels] for row in corpus.train])
    else:
        gold = np.asarray(task.classes(corpus.train))
    offsets = sum(biases, np.zeros(1))
    return functools.partial(
        ngrams.fit_predict, texts_of(corpus), gold, len(corpus.labels), offsets
    )


def _scores(prepared: Prepared, logits: Logits) -> dict[str, dict[str, float]]:
    settings, corpus, task = prepared.settings, prepared.corpus, prepared.task
    softmax = functools.partial(scipy.special.softmax, axis=1)
    activation = scipy.special.expit if task.is_multi_label else softmax

    def evaluate(name: str, shift: np.ndarray) -> Evaluation:
        examples, probabilities = corpus.splits[name].examples, activation(logits[name] + shift)
        return Evaluation(name, task, examples, probabilities, groups=prepared.groups[name])

    shift = np.zeros(1)
    if settings.has_decision_rule:
        shift = decision.fit_offsets(evaluate(settings.choosing_split, shift), settings)
    return {name: evaluate(name, shift).metrics() for name in _scored(corpus)}
