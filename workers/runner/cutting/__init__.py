"""Cuts a part out of a model, with the values that flowed into it."""

import trtq.graph  # noqa: F401  # It comes before onnx-ir, which it imports in a quicker way.
