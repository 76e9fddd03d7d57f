"""Measures sides in turn, round by round, and says when there is a verdict."""
