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

from debias_jax.architectures.token_features import TokenFeaturizer, encoder_folder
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
from debias_jax.storage.files import DataFile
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
        tagger = hub.locate(self.helpers.tagger, corpus.data_dir)
        return GroupBias(functools.partial(entity_types, tagger)).fit_predict(corpus)

    def cache_key(self, corpus: Corpus) -> None:
        """The tags have a cache of their own."""


def entity_types(tagger: str, passages: Sequence[str]) -> Ragged:
    """Each word's entity type, counted from 1, or 0. A word takes the tag of its first piece."""
    words = tokenize(passages)
    if tagger == generated.TAGGER:
        types = [[None, "LOC", "PER"].index(generated.tag(word)) for word in words.vocabulary]
        return words.ids.with_values(np.array(types)[words.ids.values])
    folder = encoder_folder(tagger)
    return cache.cached_rows("entities", _identity(folder), passages, lambda new: _tag(folder, new))


def sentence_vectors(encoder: str, sentences: Sequence[str]) -> np.ndarray:
    """Unit vectors from Sentence-BERT, or for `generated:vectors:N`, from a bag of words."""
    if encoder.startswith("generated:"):
        words = tokenize(sentences)
        table = word_vectors.load(encoder, None, list).lookup(words.vocabulary)
        sums = np.array([table[words.ids[row]].sum(axis=0) for row in range(len(sentences))])
        return sums / np.maximum(np.linalg.norm(sums, axis=1, keepdims=True), 1e-9)
    folder = encoder_folder(encoder)

    def embed(new: list[str]) -> Ragged:
        featurizer = TokenFeaturizer.for_encoder(str(folder), _SENTENCE_TOKENS, ())
        texts = featurizer.encode([(sentence,) for sentence in new])
        model = SentenceEmbedder(Encoder(featurizer.config))
        return Ragged.from_matrix(np.array(_run(model, folder, None, texts, "Embedding sentences")))

    return cache.cached_rows("sentences", _identity(folder), sentences, embed).to_matrix()


def _tag(folder: Path, passages: list[str]) -> Ragged:
    config = hub.load_config(folder)
    tags = [config["id2label"][key] for key in sorted(config["id2label"], key=int)]
    if "O" not in tags:
        raise UserError(f"{folder} is no entity tagger: it has no label O. Check helpers.tagger.")
    entities = [tag.removeprefix("B-").removeprefix("I-") for tag in tags]
    numbers = np.array([["O", *sorted(set(entities) - {"O"})].index(name) for name in entities])
    window = min(_WINDOW, pretrained.encoder_config(config, str(folder)).positions)
    featurizer = TokenFeaturizer.for_encoder(str(folder), window, ())
    windows = Windows(max_tokens=window, overlap=min(_OVERLAP, window // 4))
    encoded: Any = windows.encode([QAExample("", "", passage) for passage in passages], featurizer)
    alone = encoded.texts.markers._replace(between=())
    texts = _PassagesAlone(**vars(encoded.texts) | {"markers": alone})
    model = TokenTagger(Encoder(featurizer.config), len(tags))
    head = pretrained.Head("TokenClassification", len(tags))
    best = _run(model, folder, head, texts, "Tagging", lambda logits: jnp.argmax(logits, axis=-1))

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
    folder: Path,
    head: pretrained.Head | None,
    texts: Texts,
    title: str,
    reduce: Callable[[Any], Any] = lambda output: output,
) -> list[np.ndarray]:
    params = pretrained.convert_weights(
        hub.load_weights(folder), model.encoder.config, str(folder), head
    )

    def predict(params: Any, batch: Any) -> dict[str, Any]:
        return {"output": reduce(model.apply({"params": params["model"]}, batch.inputs))}

    predictor = Predictor(predict, Devices(local=True), batch_size=32, max_shapes=12)
    return predictor({"model": params}, Encoded(texts), title)["output"]


def _identity(folder: Path) -> list[object]:
    """A model's key in the cache: its files' checksums on the hub, or else their times."""
    return [DataFile(path).stamp() for path in sorted(folder.glob("model*.safetensors"))]
