"""The main model as its own bias, trained briefly on a sample (Utama et al. 2020)."""

import dataclasses
from typing import Any

import numpy as np

from debias_jax.architectures.partly_frozen import PartlyFrozenModel
from debias_jax.data.shortcut import Shortcut
from debias_jax.methods.plain import plain
from debias_jax.parts import Architecture, Corpus, Encoded, Task
from debias_jax.settings import Settings, TrainSettings, is_address
from debias_jax.shortcuts import cue_model
from debias_jax.training.devices import Devices
from debias_jax.training.inference import Predictor
from debias_jax.training.objective import Objective
from debias_jax.training.setup import train_in_memory

_EXAMPLES, _EPOCHS = 2_000, 5
_UNUSED_KEYS = {"name", "method", "entropy_weight", "gate", "with_baseline", "runtime", "data"}


class Weak(Shortcut):
    """`weak`: whatever the main model learns first."""

    takes_argument = False

    @property
    def description(self) -> str:
        return "a briefly trained model finds easy"

    def bias(self, settings: Settings, task: Task, architecture: Architecture) -> "WeakLearner":
        # A user's code may change, or read other files, while the settings stay the same.
        is_built_in = not (is_address(settings.model) or is_address(settings.task))
        config = settings.model_dump(mode="json", exclude=_UNUSED_KEYS) if is_built_in else None
        return WeakLearner(task, architecture, settings.train, settings.seed, config)

    def edit(self, corpus: Corpus) -> None:
        """No edit, since it names no words."""


@dataclasses.dataclass(frozen=True)
class WeakLearner:
    """The bias of `weak`. A second learner, with another sample, judges the first one's rows."""

    task: Task
    architecture: Architecture
    train: TrainSettings
    seed: int
    config: object
    """What the architecture is made of, as JSON, or None if that is not known."""

    def fit_predict(self, corpus: Corpus) -> dict[str, np.ndarray]:
        problems = cue_model.Labelled.problems(corpus.train, corpus.labels)
        task = dataclasses.replace(
            self.task, labels=corpus.labels, num_text_fields=len(corpus.train[0].texts)
        )
        featurizer = self.architecture.new_featurizer(corpus)
        brief = self.train.model_copy(update={"steps": None, "epochs": _EPOCHS})
        model = PartlyFrozenModel(self.architecture, task, featurizer, corpus)
        objective = Objective(
            model.module, task.adapt(plain()), brief.dtype, adapt_logits=task.adapt_logits
        )
        predictor = Predictor(objective.predict, Devices(local=True), max_shapes=4)

        def encode(examples: list[Any]) -> Encoded:
            return model.inputs(task.encode(examples, featurizer))

        def judge(seen: list[Any], *unseen: list[Any]) -> list[np.ndarray]:
            data, start = encode(seen), model.pretrained()
            params = train_in_memory(brief, objective, data, seed=self.seed, pretrained=start)
            outputs = (predictor(params, encode(rows), "Weak learner") for rows in unseen)
            shape = (-1, len(problems), len(problems[0].labels))
            return [np.reshape(output["log_probs"], shape).copy() for output in outputs]

        size = min(_EXAMPLES, len(corpus.train) // 2)
        order = np.random.default_rng(self.seed).permutation(len(corpus.train))
        first, second = ([corpus.train[row] for row in order[at : at + size]] for at in (0, size))
        judged = judge(first, *(split.examples for split in corpus.splits.values()))
        log_probs = dict(zip(corpus.splits, judged, strict=True))
        (log_probs["train"][order[:size]],) = judge(second, first)

        def evidence(train: cue_model.Labelled) -> dict[str, np.ndarray]:
            number = corpus.labels.index(train.name) if train.name else 0
            return {name: table[:, number] - train.log_prior for name, table in log_probs.items()}

        return cue_model.calibrated(corpus, problems, evidence)

    def cache_key(self, corpus: Corpus) -> object:
        return self.config and [self.config, self.architecture.describe_inputs(corpus.data_dir)]
