"""Exact passes that make a graph build. They run only after TensorRT has refused it."""
