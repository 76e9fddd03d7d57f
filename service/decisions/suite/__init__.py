"""Judges many cells, each a model in one configuration, against their baselines."""
