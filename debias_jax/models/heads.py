"""The models that stand on the transformer encoder."""

import flax.linen as nn
import jax.numpy as jnp
from jaxtyping import Array, Float

from debias_jax.models.dropout import Dropout
from debias_jax.models.experts import Experts
from debias_jax.models.family import family_of, linear
from debias_jax.models.outputs import ModelOutput, States
from debias_jax.models.transformer import Encoder, Inputs, StateInputs, TokenInputs
from debias_jax.packed import padded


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
        return StateInputs(self.encoder(inputs), padded(inputs).mask)


class TransformerReader(nn.Module):
    """From a window of question and passage to start and end logits, `[batch, 2, tokens]`."""

    encoder: Encoder
    router: nn.Module | None = None
    """A gating network, which puts a mixture of experts before the output layer."""

    @nn.compact
    def __call__(self, inputs: Inputs) -> ModelOutput:
        config, pieces = self.encoder.config, padded(inputs)
        mask = jnp.asarray(pieces.mask)
        states = mixed = self.encoder(inputs)
        expert_logits = None
        if self.router is not None:
            expert_logits = self.router(States(states, mask))
            mixed = Experts(name="experts")(states, nn.softmax(expert_logits))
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
