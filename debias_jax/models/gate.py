"""The learned-mixin gate. It belongs to the objective, so a model that predicts has none."""

import flax.linen as nn
import jax.numpy as jnp
from jaxtyping import Array, Float

from debias_jax.losses.ensembles import bound_gate
from debias_jax.models.attention import max_pool
from debias_jax.models.fast_dense import dense
from debias_jax.models.outputs import States


class Gate(nn.Module):
    """`w·h + c`, whose softplus is a bias's `g` (Clark et al. 2019, sections 3.2.4 and 4)."""

    biases: int = 1
    pool_width: int = 50
    limit: float | None = None
    """The most that `g` may be."""

    @nn.compact
    def __call__(
        self, hidden: Float[Array, "batch width"] | tuple[States, ...]
    ) -> Float[Array, "batch biases"]:
        if isinstance(hidden, tuple):
            hidden = jnp.concatenate([self._pool(states) for states in hidden], axis=-1)
        logits = nn.Dense(self.biases, name="output")(hidden).astype(jnp.float32)
        return logits if self.limit is None else bound_gate(logits, self.limit)

    def _pool(self, states: States) -> Float[Array, "batch pool_width"]:
        features = dense(self.pool_width)(states.values)
        # The ReLU commutes with the maximum, so it comes second, on fewer numbers.
        return nn.relu(max_pool(States(features, states.mask)))
