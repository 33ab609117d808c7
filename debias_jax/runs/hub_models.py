"""A classifier or a reader that `transformers` saved, as a trained model of this library."""

import dataclasses
import logging
from typing import Any

from debias_jax.architectures.token_features import TokenFeaturizer
from debias_jax.data.examples import Split, TextExample
from debias_jax.errors import UserError
from debias_jax.models import pretrained
from debias_jax.runs.trained import TrainedModel, stored_parts
from debias_jax.storage import hub
from debias_jax.tasks.classification import ClassificationTask

_log = logging.getLogger(__name__)

_MOST_TOKENS, _WINDOW = 512, 384
_BATCH_SIZE = 16


class _ForeignClassification(ClassificationTask):
    """Its config does not say whether it was trained on texts or on pairs, so it takes either."""

    @property
    def text_counts(self) -> tuple[int, ...]:
        return 1, 2

    def align_labels(self, split: Split[TextExample]) -> None:
        """Labels that are numbers count the logits, as they do in `transformers`."""
        names: dict[str | None, str] = {str(k): label for k, label in enumerate(self.labels)}
        given = {example.label for example in split.examples}
        if given <= set(names) and given.isdisjoint(self.labels):
            meaning = ", ".join(f"{number} = {label}" for number, label in names.items())
            _log.warning("%s: its labels are read in the model's order: %s", split.source, meaning)
            split.examples = [e._replace(label=names[e.label]) for e in split.examples]
        texts = len(split.examples[0].texts)
        ClassificationTask(labels=self.labels, num_text_fields=min(texts, 2)).align_labels(split)


def load(name: str, features: str | None, *, configure_jax: bool) -> TrainedModel:
    """By its hub name or its folder. What its config rules out is refused before any download."""
    folder = hub.config_folder(name)
    hub_config = hub.load_config(folder)
    positions = pretrained.encoder_config(hub_config, name).positions
    classes = hub_config.get("architectures") or ()
    if not classes:  # Only its weights can tell whether it is a reader.
        folder = hub.model_folder(name)
    purposes = {class_name.rpartition("For")[2] for class_name in classes}
    if "SequenceClassification" in purposes:
        record = _classifier(name, hub_config, min(positions, _MOST_TOKENS))
    elif "QuestionAnswering" in purposes or hub.load_weights(folder, _is_readers_weight):
        record = _reader(name, min(positions, _WINDOW))
    else:
        raise UserError(
            f"{name} is neither a classifier nor a reader: `architectures` in its config.json has "
            f"{', '.join(classes) or 'nothing'}. Give a model that was fine-tuned, or train this "
            f"one with fit --config.transformer.encoder={name}."
        )

    settings, recipe = stored_parts(record, features, trust_code=False, configure_jax=configure_jax)
    featurizer = TokenFeaturizer.for_encoder(name, settings.transformer.max_tokens, ())
    head = pretrained.READER_HEAD
    if labels := recipe.task.labels:
        head = pretrained.classifier_head(featurizer.config, len(labels))
        recipe = dataclasses.replace(recipe, task=_ForeignClassification(labels=labels))
    tensors = hub.load_weights(hub.model_folder(name))
    params = pretrained.convert_weights(tensors, featurizer.config, name, head)
    return TrainedModel(settings, recipe, featurizer, {"model": params})


def _is_readers_weight(name: str) -> bool:
    return name == "qa_outputs.weight"


def _classifier(name: str, hub_config: dict[str, Any], max_tokens: int) -> dict[str, Any]:
    labels = [str(hub_config["id2label"][k]) for k in sorted(hub_config["id2label"], key=int)]
    problem = "regression" if len(labels) == 1 else hub_config.get("problem_type")
    if problem not in (None, "single_label_classification"):
        raise UserError(f"{name} is a model for {problem}. Give one that chooses a single label.")
    if len(set(labels)) < len(labels):
        raise UserError(f"{name}: id2label in config.json repeats a name. Give each its own.")
    config = _config(name, max_tokens) | {"name": "classifier", "task": "classification"}
    return {"config": config, "labels": labels, "texts": 1}


def _reader(name: str, window: int) -> dict[str, Any]:
    windows = {"overlap": window // 3, "max_question_tokens": window // 6}
    config = _config(name, window) | {"name": "reader", "task": "spans", "reader": windows}
    return {"config": config, "labels": (), "texts": 2}


def _config(name: str, max_tokens: int) -> dict[str, Any]:
    """Settings need a training set and a number of steps, though nothing here is trained."""
    return {
        "model": "transformer",
        "method": "none",
        "transformer": {"encoder": name, "max_tokens": max_tokens},
        "data": {"train": name},
        "train": {"steps": 1},
        "runtime": {"eval_batch_size": _BATCH_SIZE},
    }
