"""Takes parts out of a model, for `shrink`."""
