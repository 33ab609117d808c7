"""Bias-only models. Each is fitted on examples, and predicts log-probabilities."""
