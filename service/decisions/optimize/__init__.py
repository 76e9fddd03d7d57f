"""`trtq optimize`: searches for a graph, a precision and options that make an engine faster."""

OPTIMIZE_BUILDS = 32
"""The default for --max-builds. It is here so that the command need not import the search."""
