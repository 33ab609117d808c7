"""Train models that do not lean on a known shortcut in their training data."""

__version__ = "0.1.0"
