"""Scores in percent: a classifier's, by class and by group, and the benchmarks' official ones.

Nothing here imports JAX.
"""

from debias_jax.metrics.classes import scores
from debias_jax.metrics.groups import Groups

__all__ = ["Groups", "scores"]
