"""Finds the first tensor that departs from ONNX Runtime's, by making tensors outputs."""
