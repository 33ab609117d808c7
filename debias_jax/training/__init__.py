"""The one trainer: objective, step, batching, devices, checkpoints and loop."""
