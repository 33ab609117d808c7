"""The bias-only model of a shortcut spec: logistic regression on its cues, cross-fitted."""

import dataclasses
import warnings
from collections.abc import Callable, Sequence

import numpy as np
from scipy import optimize, sparse, special
from sklearn.exceptions import ConvergenceWarning
from sklearn.feature_extraction.text import CountVectorizer
from sklearn.linear_model import LogisticRegression, SGDClassifier
from threadpoolctl import ThreadpoolController

from debias_jax.data.examples import TextExample
from debias_jax.shortcuts.cues import Cues
from debias_jax.shortcuts.logistic import logistic_regression
from debias_jax.storage.files import assign_folds

_FOLDS = 5
_MOST_WEIGHTS = 1_000_000
_MOST_CUES_FOR_LBFGS = 2_000
_THREADS = ThreadpoolController()

Selector = Callable[[sparse.csr_matrix, np.ndarray], list[int]]
"""Picks the cues to use, from training rows and their classes."""


@dataclasses.dataclass(frozen=True)
class Labelled:
    """Training rows, their class numbers and their folds. Rows of equal text share a fold."""

    examples: Sequence[TextExample]
    labels: Sequence[str]
    classes: np.ndarray
    folds: np.ndarray

    @classmethod
    def of(cls, examples: Sequence[TextExample], labels: Sequence[str]) -> "Labelled":
        numbers = {label: number for number, label in enumerate(labels)}
        classes = np.array([numbers[str(example.label)] for example in examples])
        folds = np.array(assign_folds(["\n".join(example.texts) for example in examples], _FOLDS))
        return cls(examples, labels, classes, folds)

    @property
    def log_prior(self) -> np.ndarray:
        return _log_shares(self.classes, len(self.labels))


@dataclasses.dataclass(frozen=True)
class CueTable:
    """Which training rows have which cues. A cue that only one row has is left out."""

    matrix: sparse.csr_matrix
    names: list[str]
    transform: Callable[[Sequence[TextExample]], sparse.csr_matrix]

    @classmethod
    def of(cls, cues: Cues, train: Labelled) -> "CueTable":
        most = _MOST_WEIGHTS // len(train.labels)
        vectorizer = CountVectorizer(analyzer=cues, binary=True, min_df=2, max_features=most)
        try:
            matrix = vectorizer.fit_transform(train.examples)
        except ValueError:  # No cue occurs twice.
            return cls(sparse.csr_matrix((len(train.examples), 0)), [], _no_cues)
        return cls(matrix, vectorizer.get_feature_names_out().tolist(), vectorizer.transform)


def _no_cues(examples: Sequence[TextExample]) -> sparse.csr_matrix:
    return sparse.csr_matrix((len(examples), 0))


def out_of_fold(
    matrix: sparse.csr_matrix, train: Labelled, select: Selector | None = None
) -> np.ndarray:
    """Each training row's evidence, from a model that has not seen it."""
    found = np.zeros((len(train.classes), len(train.labels)))
    for fold in np.unique(train.folds):
        held = train.folds == fold
        seen, classes, unseen = matrix[~held], train.classes[~held], matrix[held]
        if select is not None:
            columns = select(seen, classes)
            seen, unseen = seen[:, columns], unseen[:, columns]
        found[held] = evidence(seen, classes, unseen, len(train.labels))
    return found


def evidence(
    seen: sparse.csr_matrix, classes: np.ndarray, unseen: sparse.csr_matrix, count: int
) -> np.ndarray:
    """`log p(class | cues) - log p(class)` for the unseen rows.

    The prior is divided out, as in equation 5 of Clark et al. Left in, an ensemble would teach the
    main model that all classes are equally common.
    """
    found = np.zeros((unseen.shape[0], count))
    if seen.nnz and len(set(classes.tolist())) > 1:
        model = _fit(seen, classes)
        log_probs = np.log(np.maximum(model.predict_proba(unseen), 1e-12))
        found[:, model.classes_] = log_probs - _log_shares(classes, count)[model.classes_]
    return found


def _fit(seen: sparse.csr_matrix, classes: np.ndarray) -> LogisticRegression | SGDClassifier:
    rows, cues = seen.shape
    penalty = max(seen.nnz / (2 * rows), 1)  # Many cues in a row need more shrinkage than one.
    if cues > _MOST_CUES_FOR_LBFGS:
        passes = max(5, 50_000 // rows)
        options = {"max_iter": passes, "tol": None, "random_state": 0}
        model = SGDClassifier("log_loss", alpha=penalty / rows, **options)
    else:
        model = logistic_regression(penalty, max_iter=60)
    # These products are too small to share out, and idle threads would spin.
    with (
        _THREADS.limit(limits=1),
        warnings.catch_warnings(action="ignore", category=ConvergenceWarning),
    ):
        return model.fit(seen, classes)


def calibration(held_out: np.ndarray, train: Labelled) -> float:
    """The factor on the evidence that makes the training labels likeliest. Noise gets zero."""
    rows, log_prior = np.arange(len(train.classes)), train.log_prior

    def loss(factor: float) -> float:
        log_probs = special.log_softmax(factor * held_out + log_prior, axis=1)
        return -log_probs[rows, train.classes].mean()

    return optimize.minimize_scalar(loss, bounds=(0, 3), options={"xatol": 1e-3}).x


def calibrated(evidence: dict[str, np.ndarray], train: Labelled) -> dict[str, np.ndarray]:
    """Each split's log-probabilities. The evidence for `train` must be out of fold."""
    factor = calibration(evidence["train"], train)
    return {name: special.log_softmax(factor * own, axis=1) for name, own in evidence.items()}


def _log_shares(classes: np.ndarray, count: int) -> np.ndarray:
    return np.log(np.maximum(np.bincount(classes, minlength=count), 0.5) / max(len(classes), 1))
