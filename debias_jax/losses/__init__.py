"""The ensemble losses of Clark et al. (2019), and logit pairing, as pure functions of arrays.

The class axis is last, under any leading axes, so the same functions serve classes
`[batch, classes]` and spans `[batch, 2, tokens]`. Each computes in float32 and leaves reduction
to its caller.
"""

from debias_jax.losses.ensembles import bias_product, entropy_penalty, learned_mixin, reweight
from debias_jax.losses.pairing import logit_pairing

__all__ = ["bias_product", "entropy_penalty", "learned_mixin", "logit_pairing", "reweight"]
