"""Converts an FP32 graph to FP16, BF16, INT8 or FP8."""
