"""Reads a file of recorded arrivals: one time in seconds on each line."""

import math
import re

import numpy as np

from trtq.shared.errors import BadInput
from trtq.shared.files import PathLike, readable
from trtq.shared.formats.arrays import Array
from trtq.shared.units import format_size

_MOST_BYTES = 2 << 20
_HINT = "a UTF-8 file with one time in seconds on each line, such as 1767225600.013, and at most one heading"


def read_gaps(name: PathLike) -> Array:
    """The times between the arrivals, with a mean of 1."""
    if (path := readable(name, "file of arrivals")).stat().st_size > _MOST_BYTES:
        raise BadInput(f"'{path}' holds over {format_size(_MOST_BYTES)}.", "give a part of it")
    times = []
    for number, line in enumerate(path.read_text("utf-8-sig", "replace").splitlines(), 1):
        is_heading = number == 1 and not re.search(r"^\W*\d", line)
        if (text := line.strip(' \t"')) and not is_heading:
            try:
                times.append(float(text))
            except ValueError:
                times.append(math.nan)
            if not math.isfinite(times[-1]):
                raise BadInput(f"line {number} of '{path}' is not a time: {text!r:.40}.", _HINT)
    if not (gaps := np.diff(np.sort(times))).any():
        raise BadInput(f"'{path}' needs at least two different times.", _HINT)
    scaled: Array = gaps / gaps.mean()
    return scaled
