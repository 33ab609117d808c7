"""The main model as its own bias, trained briefly on a sample (Utama et al. 2020)."""

import dataclasses
from typing import Any

import numpy as np

from debias_jax.architectures.trainable import PartlyFrozenModel
from debias_jax.methods.plain import plain
from debias_jax.parts import Architecture, Corpus, Encoded, Task
from debias_jax.settings import TrainSettings
from debias_jax.shortcuts import cue_model
from debias_jax.training.devices import Devices
from debias_jax.training.inference import Predictor
from debias_jax.training.objective import Objective
from debias_jax.training.setup import train_in_memory

_EXAMPLES, _EPOCHS = 2_000, 5


@dataclasses.dataclass(frozen=True)
class WeakLearner:
    """A second one, trained on another sample, judges the first one's own rows."""

    task: Task
    architecture: Architecture
    train: TrainSettings
    seed: int
    description: object
    """What the architecture is made of, as JSON, or None if that is not known."""

    def fit_predict(self, corpus: Corpus) -> dict[str, np.ndarray]:
        train = cue_model.Labelled.of(corpus.train, corpus.labels)
        task = dataclasses.replace(
            self.task, labels=corpus.labels, num_text_fields=len(corpus.train[0].texts)
        )
        featurizer = self.architecture.new_featurizer(corpus)
        brief = self.train.model_copy(update={"steps": None, "epochs": _EPOCHS})
        model = PartlyFrozenModel(self.architecture, task, featurizer, corpus)
        objective = Objective(model.module, plain(), brief.dtype)
        predictor = Predictor(objective.predict, Devices(local=True), max_shapes=4)

        def encode(examples: list[Any]) -> Encoded:
            return model.inputs(task.encode(examples, featurizer))

        def judge(seen: list[Any], *unseen: list[Any]) -> list[np.ndarray]:
            data, start = encode(seen), model.pretrained()
            params = train_in_memory(brief, objective, data, seed=self.seed, pretrained=start)
            outputs = (predictor(params, encode(rows), "Weak learner") for rows in unseen)
            return [np.array(output["log_probs"]) - train.log_prior for output in outputs]

        size = min(_EXAMPLES, len(corpus.train) // 2)
        order = np.random.default_rng(self.seed).permutation(len(corpus.train))
        first, second = ([corpus.train[row] for row in order[at : at + size]] for at in (0, size))
        judged = judge(first, *(split.examples for split in corpus.splits.values()))
        evidence = dict(zip(corpus.splits, judged, strict=True))
        (evidence["train"][order[:size]],) = judge(second, first)
        return cue_model.calibrated(evidence, train)

    def cache_key(self, corpus: Corpus) -> object:
        return self.description
