"""Pretrained models that label the data: the entity tagger and the sentence encoder.

They run on this host alone, and their results are cached by content.
"""

import dataclasses
import functools
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

import flax.linen as nn
import jax.numpy as jnp
import numpy as np

from debias_jax.architectures.token_features import TokenFeaturizer
from debias_jax.architectures.windows import Windows, WindowTexts
from debias_jax.data import generated, word_vectors
from debias_jax.data.corpus import Corpus
from debias_jax.data.examples import QAExample
from debias_jax.data.words import tokenize
from debias_jax.errors import UserError
from debias_jax.models import pretrained
from debias_jax.models.transformer import Encoder, SentenceEmbedder, TokenInputs, TokenTagger
from debias_jax.parts.encoded import Encoded, Texts
from debias_jax.ragged import Ragged
from debias_jax.settings import HelperSettings
from debias_jax.shortcuts.word_groups import GroupBias
from debias_jax.storage import cache, hub
from debias_jax.training.devices import Devices
from debias_jax.training.inference import Predictor

_WINDOW = 512
_OVERLAP = 64
_SENTENCE_TOKENS = 256


@dataclasses.dataclass(frozen=True)
class EntityBias:
    """Scores a word by the entity type that a tagger gives it."""

    helpers: HelperSettings

    @property
    def sources(self) -> list[str]:
        return [f"hub:{self.helpers.tagger}"]

    def fit_predict(self, corpus: Corpus) -> dict[str, Ragged]:
        grouper = functools.partial(entity_types, self.helpers.tagger, data_dir=corpus.data_dir)
        return GroupBias(grouper).fit_predict(corpus)

    def cache_key(self, corpus: Corpus) -> None:
        """The tags have a cache of their own."""


def entity_types(tagger: str, passages: Sequence[str], data_dir: Path | None = None) -> Ragged:
    """Each word's entity type, counted from 1, or 0. A word takes the tag of its first piece."""
    words = tokenize(passages)
    if tagger == generated.TAGGER:
        types = [[None, "LOC", "PER"].index(generated.tag(word)) for word in words.vocabulary]
        return words.ids.with_values(np.array(types)[words.ids.values])
    files = hub.find(tagger, data_dir)
    return cache.cached_rows("entities", files.sha256(), passages, lambda new: _tag(files, new))


def sentence_vectors(
    encoder: str, sentences: Sequence[str], data_dir: Path | None = None
) -> np.ndarray:
    """Unit vectors from Sentence-BERT, or for `generated:vectors:N`, from a bag of words."""
    if encoder.startswith("generated:"):
        words = tokenize(sentences)
        table = word_vectors.load(encoder, None, list).lookup(words.vocabulary)
        sums = np.array([table[words.ids[row]].sum(axis=0) for row in range(len(sentences))])
        return sums / np.maximum(np.linalg.norm(sums, axis=1, keepdims=True), 1e-9)
    files = hub.find(encoder, data_dir)

    def embed(new: list[str]) -> Ragged:
        featurizer = TokenFeaturizer.for_model(files, _SENTENCE_TOKENS)
        texts = featurizer.encode([(sentence,) for sentence in new])
        model = SentenceEmbedder(Encoder(featurizer.config))
        return Ragged.from_matrix(np.array(_run(model, files, None, texts, "Embedding sentences")))

    return cache.cached_rows("sentences", files.sha256(), sentences, embed).to_matrix()


def _tag(files: hub.ModelFiles, passages: list[str]) -> Ragged:
    config = files.config
    tags = [config["id2label"][key] for key in sorted(config["id2label"], key=int)]
    if "O" not in tags:
        raise UserError(
            f"{files.name} is no entity tagger: it has no label O. Check helpers.tagger."
        )
    entities = [tag.removeprefix("B-").removeprefix("I-") for tag in tags]
    numbers = np.array([["O", *sorted(set(entities) - {"O"})].index(name) for name in entities])
    window = min(_WINDOW, pretrained.encoder_config(config, files.name).positions)
    featurizer = TokenFeaturizer.for_model(files, window)
    windows = Windows(max_tokens=window, overlap=min(_OVERLAP, window // 4))
    encoded: Any = windows.encode([QAExample("", "", passage) for passage in passages], featurizer)
    alone = encoded.texts.markers._replace(between=())
    texts = _PassagesAlone(**vars(encoded.texts) | {"markers": alone})
    model = TokenTagger(Encoder(featurizer.config), len(tags))
    head = pretrained.Head("TokenClassification", len(tags))
    best = _run(model, files, head, texts, "Tagging", lambda logits: jnp.argmax(logits, axis=-1))

    offsets = tokenize(passages).offsets
    types = Ragged.from_lengths(np.zeros(offsets.lengths.sum(), np.int8), offsets.lengths)
    for row, passage in enumerate(encoded.example_index):
        # Where two windows overlap, each word is left to the one that has more text around it.
        skip = windows.overlap // 2 if row and encoded.example_index[row - 1] == passage else 0
        starts = texts.offsets[row][skip:, 0]
        found = numbers[best[row][texts.place(row)][skip:]]
        words = np.flatnonzero(np.isin(offsets[passage][:, 0], starts))
        types[passage][words] = found[np.searchsorted(starts, offsets[passage][words, 0])]
    return types


@dataclasses.dataclass(frozen=True)
class _PassagesAlone(WindowTexts):
    """`[CLS] window [SEP]`, as a tagger was trained."""

    def collate(self, rows: np.ndarray, shape: tuple[int, ...]) -> TokenInputs:
        inputs = super().collate(rows, shape)
        return inputs._replace(segments=np.zeros_like(inputs.segments))


def _run(
    model: nn.Module,
    files: hub.ModelFiles,
    head: pretrained.Head | None,
    texts: Texts,
    title: str,
    reduce: Callable[[Any], Any] = lambda output: output,
) -> list[np.ndarray]:
    params = pretrained.convert_weights(files.weights(), model.encoder.config, files.name, head)

    def predict(params: Any, batch: Any) -> dict[str, Any]:
        return {"output": reduce(model.apply({"params": params["model"]}, batch.inputs))}

    predictor = Predictor(predict, Devices(local=True), batch_size=32, max_shapes=12)
    return predictor({"model": params}, Encoded(texts), title)["output"]
