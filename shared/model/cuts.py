"""A part of a model, as a `cut` job is asked for it."""

from typing import Literal

from trtq.shared.values import Value

Secret = Literal["names", "weights", "inputs"]
"""The user's own operators and plugins go with the names, and attribute values with the weights."""

# The files of a cut, in its job's folder. Below CUT_FOLDER they are named as a spec names them.
CUT_RECORD = "cut.json"
CUT_FOLDER = "cut"
RAW_INPUTS = "raw"


class Cut(Value):
    nodes: tuple[int, ...] | None = None
    """Positions in the graph that the cut of the whole model lists. None is the whole model."""
    frozen: bool = False
    """Every size is fixed as it was in the job that failed."""
    hidden: tuple[Secret, ...] = ()
    """What is replaced."""
