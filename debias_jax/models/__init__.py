"""Flax Linen modules from inputs to logits and a hidden state. None knows its training method.

Dropout is on exactly when a `dropout` key is passed to `apply`. Each module computes in the
type of its parameters and inputs.
"""
