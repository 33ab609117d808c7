"""A classifier or a reader that `transformers` saved, ready to run."""

import dataclasses
from collections.abc import Mapping
from pathlib import Path
from typing import Any, Literal

from debias_jax.architectures.token_features import TokenFeaturizer
from debias_jax.architectures.transformer import ClassifierArchitecture, ReaderArchitecture
from debias_jax.errors import UserError
from debias_jax.models import pretrained
from debias_jax.parts.method import Params
from debias_jax.settings import ReaderSettings, TransformerSettings
from debias_jax.storage import hub
from debias_jax.storage.files import DataFile

Activation = Literal["softmax", "sigmoid"]

_WINDOW = 384
"""The longest window of a reader, as in the question-answering examples of `transformers`."""


@dataclasses.dataclass(frozen=True)
class Checkpoint:
    architecture: ClassifierArchitecture | ReaderArchitecture
    featurizer: TokenFeaturizer
    params: Params
    """The parameters of the architecture's module."""
    labels: tuple[str, ...]
    """In the order of the logits. A reader has none."""
    activation: Activation | None
    """What turns a classifier's logits into probabilities, if its config says."""
    origin: dict[str, str]
    """The `source`, with the hub's `commit` or the `sha256` of a folder's files."""

    @property
    def is_reader(self) -> bool:
        return self.architecture.is_reader


def load_checkpoint(name: str, data_dir: Path | None = None) -> Checkpoint:
    """Opens a hub model or a folder. What its config rules out is refused before any download."""
    location = hub.locate(name, data_dir)
    hub_config = hub.load_config(hub.config_folder(location))
    positions = pretrained.encoder_config(hub_config, name).positions
    classes = hub_config.get("architectures") or ()
    purposes = {class_name.rpartition("For")[2] for class_name in classes}
    labels: tuple[str, ...] = ()
    activation = None
    architecture: ClassifierArchitecture | ReaderArchitecture
    if "SequenceClassification" in purposes:
        labels = _labels(name, hub_config)
        activation = _activation(name, hub_config)
        options = TransformerSettings(encoder=name, max_tokens=positions)
        architecture = ClassifierArchitecture(options)
    elif "QuestionAnswering" in purposes or (
        not classes and hub.load_weights(hub.model_folder(location), "qa_outputs.weight".__eq__)
    ):
        window = min(positions, _WINDOW)
        options = TransformerSettings(encoder=name, max_tokens=window)
        windows = ReaderSettings(overlap=window // 3, max_question_tokens=window // 6)
        architecture = ReaderArchitecture(options, windows)
    else:
        raise UserError(
            f"{name} is neither a classifier nor a reader: `architectures` in its config.json has "
            f"{', '.join(classes) or 'nothing'}. Give a model that was fine-tuned, or train this "
            f"one with fit --config.transformer.encoder={name}."
        )
    featurizer = TokenFeaturizer.for_encoder(location, options.max_tokens, ())
    head = pretrained.READER_HEAD
    if labels:
        head = pretrained.classifier_head(featurizer.config, len(labels))
    folder = hub.model_folder(location)
    params = pretrained.convert_weights(hub.load_weights(folder), featurizer.config, name, head)
    origin = {"source": name, "sha256": DataFile(folder).sha256()}
    return Checkpoint(architecture, featurizer, params, labels, activation, origin)


def _labels(name: str, hub_config: Mapping[str, Any]) -> tuple[str, ...]:
    names = hub_config["id2label"]
    labels = tuple(str(names[number]) for number in sorted(names, key=int))
    if len(set(labels)) < len(labels):
        raise UserError(f"{name}: id2label in config.json repeats a name. Give each its own.")
    return labels


def _activation(name: str, hub_config: Mapping[str, Any]) -> Activation | None:
    problem = hub_config.get("problem_type")
    if problem == "regression":
        raise UserError(f"{name} is a model for regression. Give one that chooses among labels.")
    if problem == "multi_label_classification" or len(hub_config["id2label"]) == 1:
        return "sigmoid"
    return "softmax" if problem == "single_label_classification" else None
