"""Finds the first toolchain at which a model became slower or wrong."""
