"""The bias-only model of a classifier's shortcut: cross-fitted logistic regression on its cues."""

import dataclasses
from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import Any

import numpy as np
import scipy
from scipy import sparse

from debias_jax.data import segments
from debias_jax.data.corpus import Corpus
from debias_jax.data.examples import MultiLabelExample
from debias_jax.data.sampling import assign_folds
from debias_jax.data.shortcut import Shortcut
from debias_jax.errors import UserError
from debias_jax.storage.cache import code_digest
from debias_jax.storage.files import expanded
from debias_jax.text import normalize_name

_FOLDS = 5
_LEAST_ROWS = 5
"""Of several labels, one is fitted if it applies to so many rows, and does not to as many."""
_MOST_WEIGHTS = 1_000_000

Selector = Callable[[sparse.csr_matrix, np.ndarray], list[int]]
"""Picks the cues to use, from training rows and their classes."""


@dataclasses.dataclass(frozen=True)
class Labelled:
    """Rows with their class numbers and their folds. Rows of one text share a fold."""

    examples: Sequence[Any]
    labels: Sequence[str]
    classes: np.ndarray
    folds: np.ndarray
    name: str | None = None
    """Which of several labels this is the two-class problem of. Class 0 is that it applies."""

    @classmethod
    def of(cls, examples: Sequence[Any], labels: Sequence[str]) -> "Labelled":
        numbers = {label: number for number, label in enumerate(labels)}
        classes = np.array([numbers[str(example.label)] for example in examples])
        return cls(examples, labels, classes, _folds(examples))

    @classmethod
    def problems(cls, examples: Sequence[Any], labels: Sequence[str]) -> list["Labelled"]:
        """The one problem of these classes, or for several labels, the two-class one of each."""
        if not isinstance(examples[0], MultiLabelExample):
            return [cls.of(examples, labels)]
        folds, problems = _folds(examples), []
        for label in labels:
            classes = np.array([label not in example.labels for example in examples], int)
            problems.append(cls(examples, (label, f"not {label}"), classes, folds, label))
        return problems

    def take(self, rows: Sequence[int]) -> "Labelled":
        examples = [self.examples[row] for row in rows]
        return dataclasses.replace(
            self, examples=examples, classes=self.classes[rows], folds=self.folds[rows]
        )

    @property
    def log_prior(self) -> np.ndarray:
        return _log_shares(self.classes, len(self.labels))

    @property
    def is_too_rare(self) -> bool:
        """Whether it is one of several labels, with too few rows on one side to fit."""
        fewest = int(np.bincount(self.classes, minlength=2).min())
        return self.name is not None and fewest < _LEAST_ROWS


def _folds(examples: Sequence[Any]) -> np.ndarray:
    texts = ["\n".join(map(normalize_name, example.texts)) for example in examples]
    return np.array(assign_folds(texts, _FOLDS))


@dataclasses.dataclass(frozen=True)
class CueTable:
    """Which training rows have which cues. A cue that only one row has is left out."""

    matrix: sparse.csr_matrix
    names: list[str]

    @classmethod
    def of(cls, features: Iterable[Iterable[str]], train: Labelled) -> "CueTable":
        """The table of the commonest of each training row's features."""
        from sklearn.preprocessing import MultiLabelBinarizer

        binarizer = MultiLabelBinarizer(sparse_output=True)
        matrix = sparse.csr_matrix(binarizer.fit_transform(features))
        counts = matrix.getnnz(axis=0)
        commonest = np.argsort(-counts, kind="stable")[: _MOST_WEIGHTS // len(train.labels)]
        kept = np.sort(commonest[counts[commonest] > 1])
        return cls(matrix[:, kept].sorted_indices(), binarizer.classes_[kept].tolist())

    @classmethod
    def of_shortcut(cls, shortcut: Shortcut, train: Labelled) -> "CueTable":
        return cls.of(_features(shortcut, train.examples, train), train)

    @classmethod
    def of_words(cls, train: Labelled) -> "CueTable":
        rows = (segments.words(" ".join(example.texts)) for example in train.examples)
        return cls.of(([word for word in words if word[0].isalnum()] for words in rows), train)

    def transform(
        self, shortcut: Shortcut, examples: Sequence[Any], train: Labelled
    ) -> sparse.csr_matrix:
        """Which of these cues other rows have."""
        from sklearn.feature_extraction.text import CountVectorizer

        if not (self.names and examples):
            return sparse.csr_matrix((len(examples), len(self.names)))
        vectorizer = CountVectorizer(analyzer=list, binary=True, vocabulary=self.names)
        return vectorizer.transform(_features(shortcut, examples, train))

    def split_names(self, sources: Sequence[str]) -> list[tuple[str, str]]:
        """Each cue's text or column, and the rest of its name. Either may hold a colon."""
        longest_first = sorted(sources, key=len, reverse=True)

        def split(cue: str) -> tuple[str, str]:
            source = next((name for name in longest_first if cue.startswith(f"{name}: ")), "")
            return source, cue.removeprefix(f"{source}: ")

        return list(map(split, self.names))


def _features(shortcut: Shortcut, rows: Sequence[Any], train: Labelled) -> Iterable[list[str]]:
    for features in shortcut.features_of(rows, train.examples):
        # A string would be read as its letters.
        if isinstance(features, str) or not isinstance(features, Iterable):
            raise UserError(
                f"The shortcut {shortcut.spec} gave {features!r:.80} as a row's features. Return "
                "a list of strings."
            )
        yield list(map(str, features))


@dataclasses.dataclass(frozen=True)
class CueBias:
    """A shortcut's calibrated bias, which for a training row comes from the other folds.

    An example gets `[classes]` log-probabilities with the prior divided out. With several labels it
    gets `[labels, 2]`, for each label applying and not.
    """

    shortcut: Shortcut
    may_be_absent: bool = False

    def fit_predict(self, corpus: Corpus) -> dict[str, np.ndarray]:
        shortcut = self.shortcut
        if not corpus.labels:
            raise UserError(f"The shortcut {shortcut.spec} has no bias for questions. Define bias.")
        problems = Labelled.problems(corpus.train, corpus.labels)
        table = CueTable.of_shortcut(shortcut, problems[0])
        if not table.names and shortcut.must_occur and not self.may_be_absent:
            raise UserError(
                f"The shortcut {shortcut.spec} is in fewer than two training rows. Check its "
                "spelling. A regex minds case, unless it starts with (?i)."
            )
        others = {
            name: table.transform(shortcut, split.examples, problems[0])
            for name, split in corpus.splits.items()
            if name != "train"
        }

        def fit(train: Labelled) -> dict[str, np.ndarray]:
            return {"train": out_of_fold(table.matrix, train)} | {
                name: evidence(table.matrix, train.classes, matrix, len(train.labels))
                for name, matrix in others.items()
            }

        return calibrated(corpus, problems, fit)

    def cache_key(self, corpus: Corpus) -> object:
        shortcut = self.shortcut
        if set(shortcut.files) - set(shortcut.code_files) and shortcut.code_files:
            return None  # What a user's kind reads from its other files is not known.
        code = code_digest(*map(expanded, shortcut.code_files))
        return [shortcut.spec, shortcut.phrases, shortcut.fields, code, self.may_be_absent]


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
        from debias_jax.shortcuts.regression import fit_to_cues

        model = fit_to_cues(seen, classes)
        log_probs = np.log(np.maximum(model.predict_proba(unseen), 1e-12))
        found[:, model.classes_] = log_probs - _log_shares(classes, count)[model.classes_]
    return found


def calibration(held_out: np.ndarray, train: Labelled) -> float:
    """The factor on the evidence that makes the training labels likeliest. Noise gets zero."""
    rows, log_prior = np.arange(len(train.classes)), train.log_prior

    def loss(factor: float) -> float:
        log_probs = scipy.special.log_softmax(factor * held_out + log_prior, axis=1)
        return -log_probs[rows, train.classes].mean()

    return scipy.optimize.minimize_scalar(loss, bounds=(0, 3), options={"xatol": 1e-3}).x


def calibrated(
    corpus: Corpus,
    problems: Sequence[Labelled],
    fit: Callable[[Labelled], Mapping[str, np.ndarray]],
) -> dict[str, np.ndarray]:
    """Each split's log-probabilities, from the evidence that `fit` gives for each problem.

    The evidence for `train` must be out of fold. A label that is too rare to fit gets none.
    """
    tables = {
        name: np.zeros((len(split.examples), len(problems), len(problems[0].labels)))
        for name, split in corpus.splits.items()
    }
    for number, train in enumerate(problems):
        if not train.is_too_rare:
            found = fit(train)
            factor = calibration(found["train"], train)
            for name, table in tables.items():
                table[:, number] = factor * found[name]
    if problems[0].name is None:
        tables = {name: table[:, 0] for name, table in tables.items()}
    return {name: scipy.special.log_softmax(table, axis=-1) for name, table in tables.items()}


def _log_shares(classes: np.ndarray, count: int) -> np.ndarray:
    return np.log(np.maximum(np.bincount(classes, minlength=count), 0.5) / max(len(classes), 1))
