"""Opens a model in any form that a user has it.

`audit`, `eval`, `compare`, `predict` and Python all open a model here, so they cannot disagree.
"""

import dataclasses
import functools
import os
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from debias_jax.data import labels as label_rule
from debias_jax.data.labels import Activation, LabelMap
from debias_jax.data.seen_rows import SeenRows
from debias_jax.errors import UserError
from debias_jax.runs import replies as reading
from debias_jax.runs.opened import OpenedModel
from debias_jax.runs.replies import Reply, Texts


def open_model(
    model: Any,
    *,
    data_dir: Path | None = None,
    trust_code: bool = False,
    activation: Activation | None = None,
) -> OpenedModel:
    """Opens a name or a folder, a `debias_jax.Model`, a pipeline, or a function from a list.

    Args:
        activation: How a classifier's outputs are read, where the model does not say.
    """
    if activation not in (None, "softmax", "sigmoid"):
        raise UserError(f"The activation {activation} is not known. Give softmax or sigmoid.")
    if isinstance(model, str | os.PathLike):
        from debias_jax.runs.load import load_model  # It imports JAX.

        return load_model(str(model), data_dir, trust_code=trust_code, activation=activation)
    if isinstance(opened := getattr(model, "opened", model), OpenedModel):
        if activation and activation != ("sigmoid" if opened.is_multi_label else "softmax"):
            raise UserError("This model is open already. Give the activation to debias_jax.load.")
        return opened
    if hasattr(model, "forward") and hasattr(model, "state_dict"):
        raise UserError(
            f"A {type(model).__name__} reads tensors, not texts. Give a function that calls it, or "
            "the folder where `save_pretrained` wrote it and its tokenizer."
        )
    if hasattr(model, "task") and hasattr(getattr(model, "model", None), "config"):
        return _of_pipeline(model, activation)
    if not callable(function := getattr(model, "predict", model)):
        raise UserError(
            f"A {type(model).__name__} is no model. Give a name, a folder or a function."
        )
    # scikit-learn keeps the classes' names beside `predict_proba`.
    classes = getattr(getattr(function, "__self__", None), "classes_", ())
    name = getattr(model, "__name__", type(model).__name__)
    return FunctionModel(name, {"source": name}, tuple(map(str, classes)), activation, function)


def refuse_reading_flags(label_map: LabelMap, activation: Activation | None) -> None:
    """For a command that was given no model."""
    if label_map or activation:
        raise UserError("--label_map and --activation say how a model is read. Give --model.")


@dataclasses.dataclass
class FunctionModel(OpenedModel):
    """A model that only Python can call."""

    function: reading.Function
    seen_rows: SeenRows | None = None

    @property
    def seen(self) -> SeenRows | None:
        return self.seen_rows

    def _ask(self, rows: Sequence[Texts]) -> list[Reply]:
        return self._reader(self.function([r[0] if len(r) == 1 else r for r in rows]), len(rows))

    @functools.cached_property
    def _reader(self) -> reading.OutputReader:
        return reading.OutputReader(self.labels, is_multi_label=self.is_multi_label)


def _of_pipeline(pipeline: Any, activation: Activation | None) -> FunctionModel:
    """A `transformers` pipeline, which takes pairs as records and gives all scores if asked."""
    config = pipeline.model.config
    name = config.name_or_path or type(pipeline).__name__
    origin = {"source": name}
    if commit := getattr(config, "_commit_hash", None):
        origin["commit"] = commit
    seen = SeenRows.load(Path(name, "assets"))
    if pipeline.task == "question-answering":

        def read(pairs: list[Any]) -> list[Any]:
            return [pipeline(question=question, context=passage) for question, passage in pairs]

        return FunctionModel(name, origin, (), None, read, seen)
    if pipeline.task not in ("text-classification", "sentiment-analysis"):
        raise UserError(f"A pipeline for {pipeline.task} is no classifier. Wrap it in a function.")
    labels = tuple(config.id2label[number] for number in sorted(config.id2label))
    known = label_rule.activation_of(config.problem_type, len(labels), name)
    activation = label_rule.checked_activation(known, activation, name)

    def classify(inputs: list[Any]) -> list[Any]:
        rows = [r if isinstance(r, str) else {"text": r[0], "text_pair": r[1]} for r in inputs]
        return pipeline(
            rows, top_k=None, truncation=True, function_to_apply=activation or "softmax"
        )

    return FunctionModel(name, origin, labels, activation, classify, seen, has_order=True)
