"""The kinds of shortcut, with their bias-only models and their stress sets."""

from debias_jax.data.shortcut import Edit, Shortcut

__all__ = ["Edit", "Shortcut"]
