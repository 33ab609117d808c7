"""New rows for a prepared run, and its model's answers to them under any parameters."""

import dataclasses
import functools
from collections.abc import Sequence
from typing import Any

import numpy as np

from debias_jax.data.shortcut import Pair
from debias_jax.parts import Encoded, Task
from debias_jax.parts.method import Params, Teacher
from debias_jax.progress import silenced
from debias_jax.ragged import Ragged
from debias_jax.runs.prepare import Prepared
from debias_jax.shortcuts.counterfactuals import Editor, FragmentEditor, edits_of
from debias_jax.shortcuts.probing import Probabilities
from debias_jax.training.devices import Devices
from debias_jax.training.inference import Outputs, Predictor
from debias_jax.training.setup import make_predictor


@dataclasses.dataclass(frozen=True)
class Workshop:
    """A `parts.method.Workshop`. Frozen layers read each new row once, for all the models."""

    prepared: Prepared

    @classmethod
    def of(cls, prepared: Prepared) -> "Workshop":
        """The one that all of its runs share, so that they compile its programs once."""
        prepared.workshop = prepared.workshop or cls(prepared)
        return prepared.workshop

    def encode(self, examples: Sequence[Any]) -> Encoded:
        prepared = self.prepared
        places = {id(example): row for row, example in enumerate(prepared.corpus.train)}
        rows = np.array([places.get(id(example), -1) for example in examples])
        biases = [_with_uniform_row(bias).take(rows) for bias in prepared.biases["train"]]
        return self._encoded(examples, biases)

    def has_cue(self, examples: Sequence[Any]) -> np.ndarray:
        return self.prepared.components.has_cue(examples)

    def edits(self, teacher: Teacher, count: int) -> list[Pair]:
        editors = self._original_editors if teacher == self.original else self._editors(teacher)
        return edits_of(editors, self.prepared.corpus.train, count)

    def edits_in_doubt(self, count: int) -> list[Pair]:
        return edits_of(self.fragment_editors, self.prepared.corpus.train, count)

    @functools.cached_property
    def fragment_editors(self) -> list[Editor]:
        """The `word_editors`, aimed at the fragments that the original is unsure of."""
        model, corpus = self._as_model(self.original), self.prepared.corpus
        return [made for e in self.word_editors if (made := FragmentEditor.of(e, model, corpus))]

    @property
    def word_editors(self) -> list[Editor]:
        """Those of the shortcuts of words, aimed at the original."""
        return [editor for editor in self._original_editors if editor.shortcut.is_of_words]

    @functools.cached_property
    def original_params(self) -> Params:
        return {"model": self.prepared.model.pretrained()}

    def original(self, rows: Encoded) -> list[np.ndarray]:
        return self.outputs(self.original_params, rows)["log_probs"]

    def outputs(self, params: Params, rows: Encoded) -> Outputs:
        """`params` are those that training changes, as in a checkpoint."""
        # Without the biases and a method's extras, all calls can share their programs.
        bare = dataclasses.replace(rows, targets=functools.partial(_bare_targets, rows))
        return self._predictor(params, bare, "Asking the model")

    def answers(self, task: Task, params: Params, inputs: Sequence[tuple[str, ...]]) -> list[str]:
        """A `stress.PredictFn`, once it has a finished model's task and parameters."""
        if not inputs:
            return []
        examples = [task.example(str(number), texts) for number, texts in enumerate(inputs)]
        rows = self._encoded(examples, task=task)
        predictions = task.decode(examples, rows, self.outputs(params, rows))
        if task.is_multi_label:  # Only the labels that the data has count.
            return [outcome.answer for outcome in task.outcomes(examples, predictions)]
        return task.answers(examples, predictions)

    @functools.cached_property
    def _original_editors(self) -> list[Editor]:
        return self._editors(self.original)

    def _editors(self, teacher: Teacher) -> list[Editor]:
        """One for each shortcut that has an edit."""
        prepared, model = self.prepared, self._as_model(teacher)
        shortcuts = prepared.components.shortcuts if prepared.task.is_classification else ()
        return [e for s in shortcuts if (e := Editor.aimed_at(model, s, prepared.corpus))]

    def _as_model(self, teacher: Teacher) -> Probabilities:
        return lambda examples: np.exp(teacher(self._encoded(examples)))

    def _encoded(
        self, examples: Sequence[Any], biases: Sequence[Ragged] = (), task: Task | None = None
    ) -> Encoded:
        prepared = self.prepared
        with silenced():
            rows = (task or prepared.task).encode(examples, prepared.featurizer, biases)
        return prepared.model.inputs(rows)

    @functools.cached_property
    def _predictor(self) -> Predictor:
        prepared, settings = self.prepared, self.prepared.settings
        objective = prepared.components.objective(prepared.model.module, settings.train)
        if settings.runtime.pack and prepared.model.reads_packed:  # One shape serves most calls.
            devices = Devices(1, local=True)
            return make_predictor(settings.runtime, objective.predict, devices, reads_packed=True)
        limit = prepared.components.architecture.padding_limit
        return Predictor.for_requests(objective.predict, settings.runtime.eval_batch_size, limit)


def _bare_targets(encoded: Encoded, rows: np.ndarray, shape: tuple[int, ...]) -> Any:
    return encoded.targets(rows, shape)._replace(biases=(), soft=None, extras={})


def _with_uniform_row(bias: Ragged) -> Ragged:
    """A classifier's bias, with one more row at its end that says nothing."""
    first = bias[0]
    uniform = np.full_like(first, -np.log(first.shape[-1]))
    return Ragged.from_lengths(
        np.concatenate([bias.flatten(), uniform]), [*bias.lengths, len(first)]
    )
