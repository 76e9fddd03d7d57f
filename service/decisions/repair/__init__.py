"""Finds few nodes to keep in FP32, so that a narrow engine passes."""

REPAIR_BUILDS = 32
"""The default of --max-builds."""
