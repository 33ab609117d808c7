"""Inputs for the transformer: word pieces from the encoder's own tokenizer."""

import dataclasses
import functools
import logging
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import cast

import numpy as np
from tokenizers import Encoding, Tokenizer, models, normalizers, pre_tokenizers, processors

from debias_jax.architectures import truncation, vocabulary
from debias_jax.architectures.windows import Markers
from debias_jax.errors import UserError
from debias_jax.models.family import EncoderConfig, find_family
from debias_jax.models.pretrained import encoder_config
from debias_jax.models.transformer import TokenInputs
from debias_jax.parts.encoded import Shape
from debias_jax.ragged import Ragged
from debias_jax.storage import cache, hub, migrations
from debias_jax.storage.files import write_json, write_text
from debias_jax.text import valid_unicode

_log = logging.getLogger(__name__)

GENERATED = "generated:encoder"
"""A tiny encoder with random weights and the training text's own words. It needs no download."""
_CHUNK = 500


@dataclasses.dataclass(frozen=True)
class TokenTexts:
    """Each row's texts, joined into one sequence."""

    ids: Ragged
    segments: Ragged
    truncated: int = 0
    """How many rows were cut at the token limit."""

    @property
    def lengths(self) -> np.ndarray:
        return self.ids.lengths[:, None]

    def extent(self, rows: np.ndarray) -> Shape:
        return (int(self.ids.lengths[rows].max()),)

    def collate(self, rows: np.ndarray, shape: Shape) -> TokenInputs:
        ids, (width,) = self.ids.take(rows), shape
        return TokenInputs(ids.pad(width), self.segments.take(rows).pad(width), ids.mask(width))


@dataclasses.dataclass(frozen=True)
class TokenFeaturizer:
    tokenizer: Tokenizer
    config: EncoderConfig
    markers: Markers

    @classmethod
    def for_encoder(cls, name: str, max_tokens: int, texts: Iterable[str]) -> "TokenFeaturizer":
        """The generated encoder takes its words from `texts`. Another is checked against them."""
        if name != GENERATED:
            return cls.for_model(hub.find(name), max_tokens, texts)
        tokenizer = _whole_word_tokenizer(texts)
        tokenizer.enable_truncation(max_tokens)
        config = EncoderConfig("bert", tokenizer.get_vocab_size(), max_tokens, 2, 2, 32, 2, 64)
        return cls(tokenizer, config, _markers(tokenizer.encode("a", "a")))

    @classmethod
    def for_model(
        cls, files: hub.ModelFiles, max_tokens: int | None = None, texts: Iterable[str] = ()
    ) -> "TokenFeaturizer":
        """A pretrained model's featurizer. By default, its limit is that of `transformers`."""
        config = encoder_config(files.config, files.name)
        stored = files.tokenizer()
        tokenizer = stored.tokenizer
        max_tokens = max_tokens or min(config.positions, stored.max_tokens)
        if max_tokens > config.positions:
            raise UserError(
                f"{files.name} has {config.positions} positions. Lower transformer.max_tokens."
            )
        if tokenizer.get_vocab_size(with_added_tokens=False) > config.vocabulary_size:
            raise UserError(
                f"{files.name}: its tokenizer has more tokens than its weights have embeddings. "
                "Use the tokenizer that it was trained with."
            )
        vocabulary.warn_if_unknown(files.name, tokenizer, list(texts))
        pair = tokenizer.encode("a", "a")
        config = dataclasses.replace(
            config,
            one_segment=not (stored.sends_segments and any(pair.type_ids)),
            split_special_tokens=tokenizer.encode_special_tokens,
        )
        tokenizer.enable_truncation(max_tokens, direction=stored.truncation_side)
        return cls(tokenizer, config, _markers(pair))

    @classmethod
    def load(cls, folder: Path) -> "TokenFeaturizer":
        tokenizer = Tokenizer.from_str((folder / "tokenizer.json").read_text(encoding="utf-8"))
        fields = migrations.read_asset(folder / "encoder.json")
        markers = Markers(*map(tuple, fields.pop("markers")))
        config = find_family(fields["family"]).config_class(**fields)
        tokenizer.encode_special_tokens = config.split_special_tokens
        return cls(tokenizer, config, markers)

    @property
    def max_tokens(self) -> int:
        return cast(dict, self.tokenizer.truncation)["max_length"]

    @property
    def vocabulary_size(self) -> int:
        return self.config.vocabulary_size

    def save(self, folder: Path) -> None:
        write_text(folder / "tokenizer.json", self._definition)
        fields = dataclasses.asdict(self.config) | {"markers": self.markers}
        write_json(folder / "encoder.json", fields)

    def encode(self, texts: Sequence[tuple[str, ...]]) -> TokenTexts:
        arrays = cache.cached("pieces", [self._cache_key, texts], lambda: self._encode(texts))
        if cut := int(arrays["cut"]):
            limit = arrays["lengths"].max()
            _log.info("%s of %s rows are cut to %d tokens", f"{cut:,}", f"{len(texts):,}", limit)
        self._check_embedded(arrays["ids"])
        ids = Ragged.from_lengths(arrays["ids"], arrays["lengths"])
        return TokenTexts(ids, ids.with_values(arrays["segments"]), cut)

    def pieces(self, texts: Sequence[str]) -> tuple[Ragged, Ragged]:
        """The ids and character offsets of each whole text, with no special tokens."""
        numbers: dict[str, int] = {}
        rows = np.array([numbers.setdefault(text, len(numbers)) for text in texts])
        content = [self._cache_key, list(numbers)]
        arrays = cache.cached("pieces", content, lambda: _whole_texts(self._whole, list(numbers)))
        self._check_embedded(arrays["ids"])
        ids = Ragged.from_lengths(arrays["ids"], arrays["lengths"]).take(rows)
        return ids, ids.with_values(arrays["offsets"])

    @functools.cached_property
    def _definition(self) -> str:
        return self.tokenizer.to_str()

    @property
    def _cache_key(self) -> object:
        return [self._definition, self.config.split_special_tokens]

    def _check_embedded(self, ids: np.ndarray) -> None:
        """A tokenizer may have added tokens that the model lacks, which is harmless until used."""
        if (highest := ids.max(initial=0)) >= self.vocabulary_size:
            raise UserError(
                f"The text has the token {self.tokenizer.id_to_token(highest)}, which was added to "
                "the tokenizer but has no embedding in the model. Call resize_token_embeddings in "
                "transformers and save the model again, or use its original tokenizer."
            )

    @functools.cached_property
    def _whole(self) -> Tokenizer:
        return truncation.without_limit(self.tokenizer)

    def _encode(self, texts: Sequence[tuple[str, ...]]) -> cache.Arrays:
        ids, segments, cut = [], [], 0
        for encoding in truncation.encode(self.tokenizer, self._whole, texts):
            ids.append(np.array(encoding.ids, np.int32))
            segments.append(np.array(encoding.type_ids, np.int8))
            cut += bool(encoding.overflowing)
        return {
            "ids": np.concatenate(ids),
            "lengths": np.array(list(map(len, ids))),
            "segments": np.concatenate(segments),
            "cut": np.array(cut),
        }


def _markers(pair: Encoding) -> Markers:
    """What surrounds the two texts in a tokenizer's encoding of a pair."""
    places = np.flatnonzero(np.logical_not(pair.special_tokens_mask))
    first, second = np.split(places, 2)
    ids = tuple(pair.ids)
    return Markers(ids[: first[0]], ids[first[-1] + 1 : second[0]], ids[second[-1] + 1 :])


def _whole_texts(tokenizer: Tokenizer, texts: list[str]) -> cache.Arrays:
    ids, offsets = [], []
    for start in range(0, len(texts), _CHUNK):
        chunk = list(map(valid_unicode, texts[start : start + _CHUNK]))
        encodings = tokenizer.encode_batch(chunk, add_special_tokens=False)
        for text, encoding in zip(chunk, encodings, strict=True):
            ids.append(np.array(encoding.ids, np.int32))
            # Some vocabularies join a space to the word after it, and no answer starts there.
            spans = [(end - len(text[at:end].lstrip()), end) for at, end in encoding.offsets]
            offsets.append(np.array(spans, np.int32).reshape(-1, 2))
    lengths = np.array(list(map(len, ids)))
    return {"ids": np.concatenate(ids), "offsets": np.concatenate(offsets), "lengths": lengths}


def _whole_word_tokenizer(texts: Iterable[str]) -> Tokenizer:
    split = pre_tokenizers.BertPreTokenizer()
    words = {
        word for text in texts for word, _ in split.pre_tokenize_str(valid_unicode(text).lower())
    }
    pieces = ["[PAD]", "[UNK]", "[CLS]", "[SEP]", *sorted(words)]
    tokenizer = Tokenizer(models.WordLevel({piece: i for i, piece in enumerate(pieces)}, "[UNK]"))
    tokenizer.normalizer, tokenizer.pre_tokenizer = normalizers.Lowercase(), split
    tokenizer.post_processor = processors.BertProcessing(("[SEP]", 3), ("[CLS]", 2))
    return tokenizer
