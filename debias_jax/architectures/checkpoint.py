"""A classifier or a reader that `transformers` saved, ready to run."""

import dataclasses
from pathlib import Path
from typing import Any

from debias_jax.architectures import fine_tuned
from debias_jax.architectures.fine_tuned import Activation
from debias_jax.architectures.token_features import TokenFeaturizer
from debias_jax.architectures.transformer import ClassifierArchitecture, ReaderArchitecture
from debias_jax.parts.method import Params
from debias_jax.settings import ReaderSettings, TransformerSettings
from debias_jax.storage import hub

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
    origin: dict[str, Any]
    """The `source`, with the hub's `commit` or a folder's `sha256`, and an adapter's `base`."""

    @property
    def is_reader(self) -> bool:
        return self.architecture.is_reader


def load_checkpoint(name: str, data_dir: Path | None = None) -> Checkpoint:
    """Opens a folder, or a hub model, for which `data_dir` is searched first."""
    files = hub.find(name, data_dir)
    model = fine_tuned.read(files)
    featurizer = TokenFeaturizer.for_model(files)
    origin = files.origin()
    architecture: ClassifierArchitecture | ReaderArchitecture
    if model.is_reader:
        window = min(featurizer.max_tokens, _WINDOW)
        options = TransformerSettings(encoder=name, max_tokens=window)
        windows = ReaderSettings(overlap=window // 3, max_question_tokens=window // 6)
        architecture = ReaderArchitecture(options, windows, origin=origin)
    else:
        options = TransformerSettings(encoder=name, max_tokens=featurizer.max_tokens)
        architecture = ClassifierArchitecture(options, origin=origin)
    return Checkpoint(
        architecture, featurizer, model.params, model.labels, model.activation, origin
    )
