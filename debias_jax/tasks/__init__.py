"""What joins examples, model inputs, loss targets and predictions, for each task."""
