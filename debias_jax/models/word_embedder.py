"""Frozen word vectors beside a character CNN, as in Seo et al. (2017)."""

from typing import NamedTuple

import flax.linen as nn
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Bool, Float, Int

from debias_jax.models.attention import max_pool
from debias_jax.models.fast_dense import dense
from debias_jax.models.outputs import States
from debias_jax.models.word_rows import rows_of
from debias_jax.packed import PackedTexts, padded

ALPHABET_SIZE = 512


class WordInputs(NamedTuple):
    """A batch of texts, as indices into the batch's own list of distinct words.

    So the character CNN runs once per distinct word, and no model holds a vocabulary.
    Index 0 is padding, for words and for characters.
    """

    texts: tuple[Int[Array | np.ndarray, "batch _tokens"], ...]
    vectors: Float[Array | np.ndarray, "words width"]
    spellings: tuple[Int[Array | np.ndarray, "_words _characters"], ...]
    """The same words in blocks, so that short ones need not be padded like long ones."""
    forms: Int[Array | np.ndarray, " words"]
    """Equal for words that differ only in case."""


def in_second_text(mask: Bool[Array, "batch tokens"]) -> Bool[Array, "batch tokens"]:
    """Where two texts share a row, the second follows the first padding token."""
    return jnp.cumsum(~mask, axis=1) > 0


class CharacterCNN(nn.Module):
    """Max-pools filters over the windows that start inside each word."""

    filters: int
    char_width: int = 24
    filter_length: int = 5

    @nn.compact
    def __call__(self, spellings: Int[Array, "words characters"]) -> Float[Array, "words filters"]:
        real, length = spellings > 0, spellings.shape[1]
        embed = nn.Embed(ALPHABET_SIZE, self.char_width, embedding_init=nn.initializers.normal(1))
        characters = embed(spellings) * real[..., None]
        characters = jnp.pad(characters, ((0, 0), (0, self.filter_length - 1), (0, 0)))
        windows = [characters[:, shift : shift + length] for shift in range(self.filter_length)]
        features = dense(self.filters, name="filters")(jnp.concatenate(windows, axis=-1))
        return nn.relu(max_pool(States(features, real)))


class WordEmbedder(nn.Module):
    char_filters: int = 100
    match_flag: bool = False
    """Adds a feature that marks the words which the other text has too. Not in the paper."""

    @nn.compact
    def __call__(self, inputs: WordInputs | PackedTexts) -> list[States]:
        """The words of each array of rows, as `rows_of` lays them."""
        lay, inputs = rows_of(inputs).lay, padded(inputs)
        tables = [inputs.vectors]
        if self.char_filters:
            cnn = CharacterCNN(self.char_filters, name="characters")
            tables.append(jnp.concatenate([cnn(jnp.asarray(block)) for block in inputs.spellings]))
        rows = lay(inputs.texts)
        features = [[table[words] for table in tables] for words in rows]
        if self.match_flag:
            for parts, flag in zip(features, lay(_shared_words(inputs)), strict=True):
                parts.append(flag[..., None].astype(parts[0].dtype))
        return [
            States(jnp.concatenate(parts, axis=-1), jnp.greater(words, 0))
            for parts, words in zip(features, rows, strict=True)
        ]


def _shared_words(inputs: WordInputs) -> list[Bool[Array, "batch _tokens"]]:
    """For each text, the words that the other has too. The two may lie in one row."""
    first, second = inputs.forms[inputs.texts[0]], inputs.forms[inputs.texts[-1]]
    same = jnp.equal(first[:, :, None], second[:, None, :])
    if len(inputs.texts) > 1:
        return [same.any(axis=2), same.any(axis=1)]
    side = in_second_text(jnp.greater(inputs.texts[0], 0))
    return [(same & (side[:, :, None] != side[:, None, :])).any(axis=2)]
