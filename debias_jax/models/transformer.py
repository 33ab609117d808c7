"""The transformer encoder of any family, whole or in two halves, and the models built on it."""

from typing import NamedTuple

import flax.linen as nn
import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Bool, Float, Int

from debias_jax.models.dropout import Dropout
from debias_jax.models.experts import Experts
from debias_jax.models.family import EncoderConfig, family_of, linear
from debias_jax.models.outputs import ModelOutput, States
from debias_jax.packed import Packed, padded


class TokenInputs(NamedTuple):
    """Word pieces, padded on the right."""

    ids: Int[Array | np.ndarray, "batch tokens"]
    segments: Int[Array | np.ndarray, "batch tokens"]
    mask: Bool[Array | np.ndarray, "batch tokens"]


class StateInputs(NamedTuple):
    """What an encoder's lower layers made of some `TokenInputs`."""

    states: Float[Array | np.ndarray, "batch tokens width"]
    segments: Int[Array | np.ndarray, "batch tokens"]
    mask: Bool[Array | np.ndarray, "batch tokens"]


Inputs = TokenInputs | StateInputs | Packed


class Encoder(nn.Module):
    """Returns padded states, even from packed pieces."""

    config: EncoderConfig
    first_only: bool = False
    """Computes the last layer at `[CLS]` alone, if that is all that the classifier reads."""
    remat: bool = False
    """Recomputes each layer in the backward pass, which trades time for memory."""
    fused_attention: bool = False
    """Uses `jax.nn.dot_product_attention` where the family can and no weight is dropped."""
    layers: range | None = None
    """Runs these layers alone: `range(k)` from pieces, or `range(k, config.layers)` from states.

    Each half has only the parameters that it uses, under their names in the whole.
    """

    def __call__(self, inputs: Inputs) -> Float[Array, "batch _tokens width"]:
        return self.last_two(inputs)[1]

    @nn.compact
    def last_two(
        self, inputs: Inputs
    ) -> tuple[Float[Array, "batch tokens width"], Float[Array, "batch _tokens width"]]:
        """The states that enter the last layer, and those that leave it."""
        config, family, mask = self.config, family_of(self.config), jnp.asarray(padded(inputs).mask)
        indices = range(config.layers) if self.layers is None else self.layers
        packed = inputs if isinstance(inputs, Packed) else None
        if isinstance(inputs, Packed):
            ids, segments = map(inputs.pack, (inputs.padded.ids, inputs.padded.segments))
            states = family.embed(ids, segments, inputs.positions)
        elif isinstance(inputs, TokenInputs):
            states = family.embed(inputs.ids, inputs.segments, None)
        else:
            states = jnp.asarray(inputs.states).reshape(-1, config.width)
        shared = family.shared() if indices else ()
        if indices.start:
            # The layers below read these too, and the states that they gave must stay true.
            shared = jax.lax.stop_gradient(shared)

        entering = states
        layer = nn.remat(family.layer_class) if self.remat else family.layer_class
        for index in indices:
            first_only = self.first_only and family.pools_first_token and index == config.layers - 1
            if first_only and packed:
                states, packed = packed.unpack(states), None
            entering = states
            states = layer(config, index, first_only, self.fused_attention, name=f"layer_{index}")(
                states, packed.texts if packed else mask, *shared
            )
        if packed:
            entering, states = packed.unpack(entering), packed.unpack(states)
        shape = len(mask), -1, config.width
        return entering.reshape(shape), states.reshape(shape)


class TransformerClassifier(nn.Module):
    """The head that `transformers` puts on each family."""

    encoder: Encoder
    classes: int

    @nn.compact
    def __call__(self, inputs: Inputs) -> ModelOutput:
        config, mask = self.encoder.config, jnp.asarray(padded(inputs).mask)
        entering, last = self.encoder.last_two(inputs)
        hidden = family_of(config).pool(States(last, mask[:, : last.shape[1]]))
        logits = linear(self.classes, name="output")(Dropout(config.head_dropout)(hidden))
        return ModelOutput(logits, hidden, tokens=States(entering, mask))


class LowerLayers(nn.Module):
    """An encoder's frozen half, with its parameters where a whole model has them."""

    encoder: Encoder

    def __call__(self, inputs: Inputs) -> StateInputs:
        return StateInputs(self.encoder(inputs), padded(inputs).segments, padded(inputs).mask)


class TransformerReader(nn.Module):
    """From a window of question and passage to start and end logits, `[batch, 2, tokens]`."""

    encoder: Encoder
    router: nn.Module | None = None
    """A gating network, which puts a mixture of experts before the output layer."""
    is_trained: bool = False
    """Whether the output layer is pretrained, so that new experts must pass its input through."""

    @nn.compact
    def __call__(self, inputs: Inputs) -> ModelOutput:
        config, pieces = self.encoder.config, padded(inputs)
        mask = jnp.asarray(pieces.mask)
        states = mixed = self.encoder(inputs)
        expert_logits = None
        if self.router is not None:
            expert_logits = self.router(States(states, mask))
            mixed = Experts(self.is_trained, name="experts")(states, nn.softmax(expert_logits))
        logits = linear(2, name="output")(family_of(config).token_features(mixed)).swapaxes(1, 2)
        texts = tuple(States(states, mask & (pieces.segments == text)) for text in (0, 1))
        return ModelOutput(logits, texts, states[:, 0], expert_logits)


class TokenTagger(nn.Module):
    """Logits for each token's tag."""

    encoder: Encoder
    tags: int

    @nn.compact
    def __call__(self, inputs: TokenInputs) -> Float[Array, "batch tokens tags"]:
        features = family_of(self.encoder.config).token_features(self.encoder(inputs))
        return linear(self.tags, name="output")(features)


class SentenceEmbedder(nn.Module):
    """Sentence-BERT (Reimers and Gurevych 2019): the mean real state, at unit length."""

    encoder: Encoder

    def __call__(self, inputs: TokenInputs) -> Float[Array, "batch width"]:
        total = jnp.sum(self.encoder(inputs), axis=1, where=inputs.mask[..., None])
        return total / jnp.linalg.norm(total, axis=-1, keepdims=True)
