"""Whole experiments: checked settings in, a run folder out."""
