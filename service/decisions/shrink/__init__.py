"""Cuts a model that fails down to few nodes that fail in the same way."""

SHRINK_BUILDS = 128
"""The default of --max-builds."""
