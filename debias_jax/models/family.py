"""What an encoder family is. Each is a file in `encoders/`, named after its `model_type`."""

import abc
import dataclasses
import functools
import importlib
import pkgutil
from collections.abc import Iterator, Mapping
from typing import Any, ClassVar, Literal, NamedTuple

import flax.linen as nn
import jax
import numpy as np
from jaxtyping import Array, Float, Int, Shaped

from debias_jax.models import encoders
from debias_jax.models.fast_dense import dense
from debias_jax.models.outputs import States

ACTIVATIONS = {
    "gelu": lambda x: 0.5 * x * (1 + jax.lax.erf(x * 0.5**0.5)),
    "gelu_new": nn.gelu,
    "gelu_fast": nn.gelu,
    "gelu_pytorch_tanh": nn.gelu,
    "relu": nn.relu,
    "silu": nn.silu,
    "swish": nn.silu,
}
INITIALIZER = nn.initializers.normal(0.02)
linear = functools.partial(dense, kernel_init=INITIALIZER)
embedding = functools.partial(nn.Embed, embedding_init=INITIALIZER)

Ids = Int[Array | np.ndarray, "batch tokens"]
Texts = Shaped[Array, "batch tokens"]
"""Tells a row's texts apart, and those from its padding. A mask does that for a row of one text."""
HubConfig = Mapping[str, Any]
Supported = dict[str, tuple[object, ...]]


@dataclasses.dataclass(frozen=True)
class EncoderConfig:
    """The sizes that every family has. A family with more to say subclasses it."""

    family: str
    """The `model_type` of the hub's config."""
    vocabulary_size: int
    positions: int
    """The most tokens in a row."""
    segments: int
    """How many kinds of token type are embedded, if any."""
    layers: int
    width: int
    heads: int
    inner_width: int
    activation: str = "gelu"
    epsilon: float = 1e-12
    dropout: float = 0.1
    attention_dropout: float = 0.1
    head_dropout: float = 0.1
    one_segment: bool = False
    """Both texts of a pair take the first token type, because the tokenizer sends no other."""
    split_special_tokens: bool = False
    """The tokenizer reads a text's `[SEP]` as plain text. tokenizer.json has no key for this."""

    def with_dropout(self, rate: float) -> "EncoderConfig":
        """A copy in which every rate of dropout is `rate`."""
        rates: Any = {name: rate for name in vars(self) if name.endswith("dropout")}
        return dataclasses.replace(self, **rates)


class Head(NamedTuple):
    """What stands on the encoder, as `transformers` names it after `For` in a class's name."""

    purpose: Literal["SequenceClassification", "QuestionAnswering", "TokenClassification"]
    outputs: int


class Weight(NamedTuple):
    """A parameter's path here, and its name and shape in PyTorch. Kernels are transposed there."""

    ours: str
    theirs: str
    shape: tuple[int, ...]


def linear_weights(
    ours: str, theirs: str, inputs: int, outputs: int, *, bias: bool = True
) -> Iterator[Weight]:
    yield Weight(f"{ours}/kernel", f"{theirs}.weight", (outputs, inputs))
    if bias:
        yield Weight(f"{ours}/bias", f"{theirs}.bias", (outputs,))


def norm_weights(ours: str, theirs: str, width: int, *, bias: bool = True) -> Iterator[Weight]:
    yield Weight(f"{ours}/scale", f"{theirs}.weight", (width,))
    if bias:
        yield Weight(f"{ours}/bias", f"{theirs}.bias", (width,))


def embedding_weights(ours: str, theirs: str, rows: int, width: int) -> Iterator[Weight]:
    if rows:
        yield Weight(f"{ours}/embedding", f"{theirs}.weight", (rows, width))


class Layer(nn.Module):
    """A transformer layer, called with the states, their `Texts`, and what `Family.shared` gives.

    Its states are `[batch * tokens, width]`, the layout that its matrix products want.
    """

    config: Any
    index: int
    first_only: bool = False
    """Returns the first token's states alone, `[batch, width]`."""
    fused_attention: bool = False


@dataclasses.dataclass(frozen=True)
class Family(abc.ABC):
    """Reads a hub config, builds its encoder and heads, and names their weights.

    The methods that take arrays are called inside a compact module, which owns what they create.
    """

    config: Any

    class_name: ClassVar[str]
    """How the names of its classes in `transformers` begin."""
    prefix: ClassVar[str]
    """The encoder's name within a `transformers` model that has a head."""
    config_keys: ClassVar[Mapping[str, str]]
    """The hub's key for each field of the config."""
    config_class: ClassVar[type[EncoderConfig]] = EncoderConfig
    layer_class: ClassVar[type[Layer]]

    @classmethod
    def supported(cls, hub_config: HubConfig) -> Supported:
        """Keys of the hub's config, and the only values that are implemented."""
        return {cls.config_keys["activation"]: tuple(ACTIVATIONS), "is_causal": (None, False)}

    @classmethod
    def read_config(cls, hub_config: HubConfig) -> dict[str, Any]:
        """The fields of `config_class`, but for `family`."""
        return {ours: hub_config[theirs] for ours, theirs in cls.config_keys.items()}

    def write_config(self) -> dict[str, Any]:
        """The inverse of `read_config`."""
        return {theirs: getattr(self.config, ours) for ours, theirs in self.config_keys.items()}

    @abc.abstractmethod
    def embed(self, ids: Ids, segments: Ids, positions: Ids | None) -> Float[Array, "rows width"]:
        """The first layer's input. Without `positions`, each row counts from zero."""

    def shared(self) -> tuple[Array, ...]:
        """What every layer reads besides its states."""
        return ()

    @property
    def pools_first_token(self) -> bool:
        """Whether `pool` reads the first token alone."""
        return True

    @abc.abstractmethod
    def pool(self, states: States) -> Float[Array, "batch width"]:
        """A classifier's last hidden layer, before dropout."""

    def token_features(
        self, states: Float[Array, "batch tokens width"]
    ) -> Float[Array, "batch tokens width"]:
        """The input of a reader's or a tagger's output layer."""
        return states

    @abc.abstractmethod
    def encoder_weights(self) -> Iterator[Weight]:
        """The weights within `encoder` here, and within `prefix` there."""

    @abc.abstractmethod
    def head_weights(self, head: Head) -> Iterator[Weight]:
        """The weights above the encoder, by their whole names. The last layer is `output`."""


def model_types() -> list[str]:
    return sorted(file.name.replace("_", "-") for file in pkgutil.iter_modules(encoders.__path__))


def find_family(model_type: str) -> type[Family]:
    return importlib.import_module(f"{encoders.__name__}.{model_type.replace('-', '_')}").FAMILY


def family_of(config: EncoderConfig) -> Family:
    return find_family(config.family)(config)
