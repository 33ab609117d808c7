"""Train models that do not lean on a known shortcut in their training data."""

from debias_jax.api import Model, audit, compare, fit, load
from debias_jax.errors import UserError

__version__ = "0.1.0"
__all__ = ["Model", "UserError", "audit", "compare", "fit", "load"]
