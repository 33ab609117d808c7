"""The head that a checkpoint was fine-tuned with: its kind, its labels and its weights."""

import re
from typing import NamedTuple

import numpy as np

from debias_jax.data.labels import Activation, activation_of
from debias_jax.errors import UserError
from debias_jax.models import pretrained
from debias_jax.models.family import EncoderConfig, family_of
from debias_jax.parts.method import Params
from debias_jax.storage import hub

_CLASSIFIER = "SequenceClassification"
_READER = pretrained.READER_HEAD.purpose
_OTHER_CLASS = re.compile("For(MaskedLM|PreTraining|TokenClassification|MultipleChoice)$")
_PEFT_TASKS = {"SEQ_CLS": _CLASSIFIER, "QUESTION_ANS": _READER, "TOKEN_CLS": "TokenClassification"}


class FineTuned(NamedTuple):
    """A classifier of `labels`, or with none a reader."""

    params: Params
    labels: tuple[str, ...] = ()
    activation: Activation | None = None

    @property
    def is_reader(self) -> bool:
        return not self.labels


def read(files: hub.ModelFiles) -> FineTuned:
    """The whole model. What its config rules out is refused before any weights are downloaded."""
    name = files.name
    hub_config = files.config
    config = pretrained.encoder_config(hub_config, name)
    class_name = _class_name(files, config)
    if _OTHER_CLASS.search(class_name) or class_name == f"{family_of(config).class_name}Model":
        raise _no_head(name, class_name)
    activation_of(hub_config.get("problem_type"), 0, name)  # Refuses a regression.

    weights = files.weights()
    labels: tuple[str, ...] = ()
    output = pretrained.weight_names(config, pretrained.classifier_head(config, 0))[-1].theirs
    is_classifier = class_name.endswith(_CLASSIFIER)
    if class_name.endswith(_READER) or ("qa_outputs.weight" in weights and not is_classifier):
        head = pretrained.READER_HEAD
    elif is_classifier or output in weights:
        labels = _labels(files, weights.get(output))
        head = pretrained.classifier_head(config, len(labels))
    else:
        raise _no_head(name, class_name)
    pretrained.check_auto_class(hub_config, f"AutoModelFor{head.purpose}", name)
    params = pretrained.convert_weights(weights, config, name, head)
    if class_name and class_name not in pretrained.stock_classes(config, head.purpose):
        raise UserError(
            f"{name} was saved from {class_name}, which may compute something else than the class "
            "of transformers. Give its pipeline as model= in Python. If only its training differs, "
            "delete `architectures` from its config.json."
        )
    activation = activation_of(hub_config.get("problem_type"), len(labels), name)
    return FineTuned(params, labels, activation if labels else None)


def _class_name(files: hub.ModelFiles, config: EncoderConfig) -> str:
    """The class that the model was saved from, if known. An adapter overrides its base model."""
    adapter = files.adapter_config
    if saved_from := (adapter.get("auto_mapping") or {}).get("base_model_class"):
        return saved_from
    classes = files.config.get("architectures") or [""]
    purpose = _PEFT_TASKS.get(adapter.get("task_type", ""))
    if purpose and not classes[0].endswith(purpose):
        return min(pretrained.stock_classes(config, purpose))
    return classes[0]


def _no_head(name: str, class_name: str) -> UserError:
    return UserError(
        f"{name} is neither a classifier nor a reader: its class is {class_name or 'not named'}. "
        "Give a model that was fine-tuned, or train this one with "
        f"fit --config.transformer.encoder={name}."
    )


def _labels(files: hub.ModelFiles, output_bias: np.ndarray | None) -> tuple[str, ...]:
    names = {int(number): str(label) for number, label in files.config["id2label"].items()}
    if files.base and output_bias is not None and len(output_bias) != len(names):
        # A lone adapter has no config, so only its head can say how many labels there are.
        return tuple(f"LABEL_{number}" for number in range(len(output_bias)))
    if sorted(names) != list(range(len(names))) or not names:
        raise UserError(f"{files.name}: number id2label in config.json from 0, without gaps.")
    if len(set(names.values())) < len(names):
        raise UserError(f"{files.name}: id2label in config.json repeats a name. Give each its own.")
    return tuple(label for _, label in sorted(names.items()))
