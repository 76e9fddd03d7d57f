"""The runner's actions that pass a model through `trtq.graph`, and what other actions get of it."""
