"""Tells person, location and other questions apart (Clark et al. 2019, appendix E)."""

import dataclasses
import logging
from collections.abc import Callable, Sequence
from pathlib import Path

import flax.linen as nn
import numpy as np
from sklearn.linear_model import LogisticRegression

from debias_jax.architectures.word_features import WordFeaturizer
from debias_jax.data import sources, word_vectors
from debias_jax.data.examples import Split, TextExample
from debias_jax.data.formats.triviaqa import QUESTION_TYPES
from debias_jax.data.loading import read_questions, read_split
from debias_jax.data.words import tokenize
from debias_jax.errors import UserError
from debias_jax.methods.plain import plain
from debias_jax.models.attention import max_pool
from debias_jax.models.dropout import Dropout
from debias_jax.models.lstm import BiLSTM
from debias_jax.models.outputs import ModelOutput, States
from debias_jax.models.word_embedder import WordEmbedder, WordInputs
from debias_jax.papers import question_labels
from debias_jax.papers.question_labels import LabelledQuestion
from debias_jax.settings import TrainSettings
from debias_jax.storage import cache
from debias_jax.tasks.classification import ClassificationTask
from debias_jax.training.devices import Devices
from debias_jax.training.inference import Predictor
from debias_jax.training.objective import Objective
from debias_jax.training.setup import train_in_memory

_log = logging.getLogger(__name__)

Questions = Sequence[LabelledQuestion]

_TRAINING = TrainSettings(epochs=3, batch_size=32, learning_rate=1e-3, schedule="constant")
_TASK = ClassificationTask(labels=QUESTION_TYPES, num_text_fields=1)


class QuestionClassifier(nn.Module):
    """The BiLSTM that learns the types from distant labels."""

    classes: int
    lstm_width: int = 100

    @nn.compact
    def __call__(self, inputs: WordInputs) -> ModelOutput:
        ((words, mask),) = WordEmbedder(char_filters=0)(inputs)
        lstm = BiLSTM(self.lstm_width, recurrent_dropout=0.2, frozen_inputs=words.shape[-1])
        hidden = max_pool(States(lstm(Dropout(0.5)(words), mask), mask))
        return ModelOutput(nn.Dense(self.classes)(Dropout(0.2)(hidden)), hidden)


@dataclasses.dataclass(frozen=True)
class TypeClassifier:
    categories: dict[str, str]
    recurrent: Callable[[Questions], np.ndarray]
    """The log-probabilities of the BiLSTM, which learns from the distant labels."""
    calibration: LogisticRegression

    @classmethod
    def fit(
        cls,
        unlabelled: Questions,
        labelled: Questions,
        categories: dict[str, str],
        vectors: word_vectors.WordVectors,
    ) -> "TypeClassifier":
        """The BiLSTM reads the labelled questions too, but never sees their labels."""
        if {question.kind for question in labelled} != set(QUESTION_TYPES):
            raise UserError(f"The labelled questions must have each of the types {QUESTION_TYPES}.")
        featurizer = WordFeaturizer(vectors, max_chars=1)
        objective = Objective(QuestionClassifier(len(QUESTION_TYPES)), plain())
        questions = [*unlabelled, *labelled]
        distant = [TextExample("", (q.question,), _distant(q, categories)) for q in questions]
        data = _TASK.encode(distant, featurizer)
        params = train_in_memory(_TRAINING, objective, data, seed=0, pretrained={})
        predictor = Predictor(objective.predict, Devices(local=True), max_shapes=2)

        def recurrent(questions: Questions) -> np.ndarray:
            examples = [TextExample("", (question.question,)) for question in questions]
            return np.array(predictor(params, _TASK.encode(examples, featurizer))["log_probs"])

        classifier = cls(categories, recurrent, LogisticRegression(max_iter=1_000))
        kinds = [QUESTION_TYPES.index(question.kind) for question in labelled]
        classifier.calibration.fit(classifier._features(labelled), kinds)
        return classifier

    def probabilities(self, questions: Questions) -> np.ndarray:
        """Each type's probability, in the order of `QUESTION_TYPES`."""
        return self.calibration.predict_proba(self._features(questions))

    def stages(self, questions: Questions) -> dict[str, list[str]]:
        """The types according to each row of table 10."""
        by_category = (question_labels.by_category(q.aliases, self.categories) for q in questions)
        return {
            "Patterns": [question_labels.by_pattern(q.question) or "other" for q in questions],
            "Categories": [kind or "other" for kind in by_category],
            "Categories + patterns": [_distant(q, self.categories) for q in questions],
            "Distantly supervised": likeliest(self.recurrent(questions)),
            "Supervised": likeliest(self.probabilities(questions)),
        }

    def _features(self, questions: Questions) -> np.ndarray:
        heuristics = [
            [
                found == kind
                for found in _heuristics(q, self.categories)
                for kind in QUESTION_TYPES[1:]
            ]
            for q in questions
        ]
        return np.hstack([self.recurrent(questions), heuristics])


def likeliest(scores: np.ndarray) -> list[str]:
    return [QUESTION_TYPES[index] for index in scores.argmax(axis=1)]


def load_vectors(
    source: str, data_dir: Path | None, questions: Questions
) -> word_vectors.WordVectors:
    return word_vectors.load(
        source, data_dir, lambda: tokenize([q.question for q in questions]).vocabulary
    )


def types_for(split: Split, source: str, vectors: str, data_dir: Path | None) -> list[str]:
    """The file's own question types. If it has none, they are model-labelled, by whole file."""
    if all(example.group for example in split.examples):
        return [example.group for example in split.examples]
    _log.warning(
        "%s has no QuestionType, so a classifier calibrated on TREC gives them.", split.source
    )
    labelled = question_labels.read_labelled(sources.locate("trec:train", data_dir))

    def classify() -> cache.Arrays:
        examples = read_split(read_questions, sources.parse(source).whole, data_dir).examples
        questions = [LabelledQuestion(example.question) for example in examples]
        table = load_vectors(vectors, data_dir, [*questions, *labelled])
        kinds = likeliest(
            TypeClassifier.fit(questions, labelled, {}, table).probabilities(questions)
        )
        return {"types": cache.to_array({e.id: k for e, k in zip(examples, kinds, strict=True)})}

    arrays = cache.cached("question_types", [split.sha256, labelled, vectors], classify)
    types = cache.from_array(arrays["types"])
    return [types[example.id] for example in split.examples]


def _heuristics(question: LabelledQuestion, categories: dict[str, str]) -> list[str | None]:
    by_category = question_labels.by_category(question.aliases, categories)
    return [question_labels.by_pattern(question.question), by_category]


def _distant(question: LabelledQuestion, categories: dict[str, str]) -> str:
    return next(filter(None, _heuristics(question, categories)), "other")
