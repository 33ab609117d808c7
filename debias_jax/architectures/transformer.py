"""A pretrained encoder under a classifier's head or a reader's, over word pieces."""

import abc
import dataclasses
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any, ClassVar

import flax.linen as nn

from debias_jax.architectures import fine_tuned
from debias_jax.architectures.token_features import GENERATED, TokenFeaturizer
from debias_jax.architectures.windows import Windows
from debias_jax.errors import UserError
from debias_jax.models import pretrained
from debias_jax.models.family import EncoderConfig, Head
from debias_jax.models.transformer import (
    Encoder,
    LowerLayers,
    TransformerClassifier,
    TransformerReader,
)
from debias_jax.parts import Architecture, Corpus, Task
from debias_jax.parts.method import Params
from debias_jax.settings import ReaderSettings, TransformerSettings
from debias_jax.storage import hub, weights
from debias_jax.storage.files import write_json, write_text

_FEWEST_SPECIAL_TOKENS = 3
"""For a check before any data is read. The task repeats it with the tokenizer's own count."""
_LONGEST_WARM_UP = 512
_ENCODER_INPUT = "transformer.encoder"


@dataclasses.dataclass(frozen=True)
class _TransformerArchitecture(Architecture):
    options: TransformerSettings
    origin: Mapping[str, Any] | None = dataclasses.field(default=None, kw_only=True, compare=False)
    """What a run recorded of its encoder, which holds it to the hub's commit of that time."""
    is_reader: ClassVar[bool]

    def new_featurizer(self, corpus: Corpus) -> TokenFeaturizer:
        texts = (text for example in corpus.train for text in example.texts)
        if self.options.encoder == GENERATED:
            return TokenFeaturizer.for_encoder(GENERATED, self.options.max_tokens, texts)
        files = self._files(corpus.data_dir)
        return TokenFeaturizer.for_model(files, self.options.max_tokens, texts)

    def load_featurizer(self, folder: Path, data_dir: Path | None) -> TokenFeaturizer:
        return TokenFeaturizer.load(folder)

    def pretrained(self, corpus: Corpus, featurizer: TokenFeaturizer) -> Params:
        if (name := self.options.encoder) == GENERATED:
            return {}
        files = self._files(corpus.data_dir)
        if self.options.keep_head:
            return self._fine_tuned(files).params
        tensors = files.weights()
        return pretrained.initial_params(tensors, featurizer.config, name, reader=self.is_reader)

    def kept_labels(self, data_dir: Path | None) -> tuple[str, ...] | None:
        return self._fine_tuned(self._files(data_dir)).labels if self.options.keep_head else None

    def split_frozen(
        self, task: Task, featurizer: TokenFeaturizer
    ) -> tuple[nn.Module, nn.Module] | None:
        if self.options.trained_layers is None:
            return None
        encoder = self.encoder(featurizer.config)
        layers = range(featurizer.config.layers)
        frozen = max(len(layers) - self.options.trained_layers, 0)
        lower, upper = (encoder.clone(layers=part) for part in (layers[:frozen], layers[frozen:]))
        return LowerLayers(lower), self.module(task, featurizer).clone(encoder=upper)

    def describe_inputs(self, data_dir: Path | None) -> dict[str, dict[str, Any]]:
        if self.options.encoder == GENERATED:
            return {}
        files = self._files(data_dir)
        return {_ENCODER_INPUT: files.origin() | {"sha256": files.sha256()}}

    def pinned(self, inputs: dict[str, dict[str, Any]]) -> Architecture:
        origin = inputs.get(_ENCODER_INPUT, {})
        # A commit means nothing to another model.
        is_same = origin.get("source") == self.options.encoder
        return dataclasses.replace(self, origin=origin) if is_same else self

    def export(self, params: Params, task: Task, featurizer: TokenFeaturizer, folder: Path) -> bool:
        if self.stock_head(task, featurizer.config) is None:
            return super().export(params, task, featurizer, folder)
        files = pretrained.transformers_files(
            params,
            featurizer.config,
            featurizer.tokenizer,
            task.labels,
            self.options.max_tokens,
            multi_label=task.is_multi_label,
        )
        write_json(folder / "config.json", files.config)
        write_json(folder / "tokenizer_config.json", files.tokenizer_config)
        write_text(folder / "tokenizer.json", featurizer.tokenizer.to_str())
        weights.save_tree(folder / "model.safetensors", files.weights, "pt")
        return True

    def load_export(self, task: Task, featurizer: TokenFeaturizer, folder: Path) -> Params:
        if (head := self.stock_head(task, featurizer.config)) is None:
            return super().load_export(task, featurizer, folder)
        tensors = hub.find(str(folder)).weights()
        return pretrained.convert_weights(tensors, featurizer.config, str(folder), head)

    @property
    def sources(self) -> list[str]:
        return [f"hub:{self.options.encoder}"]

    @property
    def padding_limit(self) -> int:
        limit = self.options.max_tokens
        # Longer inputs are padded to a power of two, which must not pass the table of positions.
        return min(limit, _LONGEST_WARM_UP) if limit.bit_count() == 1 else limit

    @property
    def reads_packed(self) -> bool:
        return True

    @abc.abstractmethod
    def stock_head(self, task: Task, config: EncoderConfig) -> Head | None:
        """The model's head, if `transformers` has one like it."""

    def encoder(self, config: EncoderConfig) -> Encoder:
        if (rate := self.options.dropout) is not None:
            config = config.with_dropout(rate)
        return Encoder(config, not self.is_reader, self.options.remat, self.options.fused_attention)

    def _files(self, data_dir: Path | None) -> hub.ModelFiles:
        return hub.find(self.options.encoder, data_dir, self.origin)

    def _fine_tuned(self, files: hub.ModelFiles) -> fine_tuned.FineTuned:
        stored = fine_tuned.read(files)
        if stored.is_reader != self.is_reader:
            kind = "reader" if stored.is_reader else "classifier"
            raise UserError(
                f"{files.name} is a {kind}, so its head does not fit this task. Give another "
                "model, or unset transformer.keep_head to train a new head."
            )
        return stored


@dataclasses.dataclass(frozen=True)
class ClassifierArchitecture(_TransformerArchitecture):
    is_reader = False

    def module(self, task: Task, featurizer: TokenFeaturizer) -> nn.Module:
        return TransformerClassifier(self.encoder(featurizer.config), len(task.labels))

    def stock_head(self, task: Task, config: EncoderConfig) -> Head:
        return pretrained.classifier_head(config, len(task.labels))


@dataclasses.dataclass(frozen=True)
class ReaderArchitecture(_TransformerArchitecture):
    windows: ReaderSettings
    router: Callable[[], nn.Module] | None = None
    """Makes a gating network, for a mixture of experts."""
    is_reader = True

    def adapt(self, task: Task) -> Task:
        windows = self.windows
        layout = Windows(
            max_tokens=self.options.max_tokens,
            overlap=windows.overlap,
            max_question=windows.max_question_tokens,
            empty_windows=windows.empty_windows,
        )
        layout.check_room(_FEWEST_SPECIAL_TOKENS)
        fields: dict[str, Any] = {"layout": layout, "max_span": windows.max_answer_tokens - 1}
        return dataclasses.replace(task, **fields)

    def module(self, task: Task, featurizer: TokenFeaturizer) -> nn.Module:
        router = self.router() if self.router else None
        return TransformerReader(self.encoder(featurizer.config), router, self.options.keep_head)

    def stock_head(self, task: Task, config: EncoderConfig) -> Head | None:
        return None if self.router else pretrained.READER_HEAD
