"""A config that trains a Flax NNX module against a shortcut. It runs from any folder:

    debias-jax --config=examples/own_nnx_model.py --workdir=run
    debias-jax export --workdir=run --output=model --trust_code

The reviews are generated. Each opens with a digit that usually gives its label away, except in the
shifted set.
"""

import jax
from flax import nnx
from ml_collections import ConfigDict

from debias_jax.parts import ModelOutput


class BagOfTokens(nnx.Module):
    """The library gives `vocabulary_size`, `classes` and `rngs`, and `options.model` the rest.

    It also switches dropout and BatchNorm between training and prediction.
    """

    def __init__(self, vocabulary_size: int, classes: int, width: int, *, rngs: nnx.Rngs) -> None:
        self.embed = nnx.Embed(vocabulary_size, width, rngs=rngs)
        self.dense = nnx.Linear(width, width, rngs=rngs)
        self.norm = nnx.BatchNorm(width, momentum=0.9, rngs=rngs)
        self.dropout = nnx.Dropout(0.1, rngs=rngs)
        self.output = nnx.Linear(width, classes, rngs=rngs)

    def __call__(self, inputs: tuple[jax.Array, ...]) -> ModelOutput:
        ids, _, mask = inputs
        pooled = self.embed(ids).mean(axis=1, where=mask[..., None])
        hidden = nnx.relu(self.norm(self.dense(pooled)))
        return ModelOutput(self.output(self.dropout(hidden)), hidden)


def get_config() -> ConfigDict:
    config = ConfigDict({"name": "own_nnx_model", "task": "classification", "with_baseline": True})
    config.model = f"{__file__}:BagOfTokens"
    config.options = {"model": {"width": 32}}
    config.variant = "indicator"
    config.bias = "first_token"
    config.method = "bias_product"
    config.data = {
        "train": "generated:reviews:train",
        "dev": "generated:reviews:dev",
        "ood": "generated:reviews:shifted",
    }
    config.transformer = {"encoder": "generated:encoder"}  # A plain module borrows its tokenizer.
    config.train = {"epochs": 4, "batch_size": 64, "learning_rate": 3e-3, "schedule": "linear"}
    config.runtime = {"max_shapes": 1}
    return config
