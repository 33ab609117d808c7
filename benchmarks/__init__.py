"""Training and prediction speed, against a PyTorch peer. See docs/speed.md."""
