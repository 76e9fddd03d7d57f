"""Tries configurations of one model, and confirms the best on fresh rounds."""
