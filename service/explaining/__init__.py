"""`trtq explain`: where an engine's time goes, how far that is from the limit, and what to try.

`sources` reads the store and the model. All else computes on values.
"""
