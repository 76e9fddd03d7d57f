"""Writes options as a file that --config reads."""

from collections.abc import Mapping, Sequence
from typing import Any

import tomli_w

from trtq.shared.text import one_line


def config_text(options: Mapping[str, Any], comments: Sequence[str] = ()) -> str:
    """`options` are as `Options.given` has them."""
    heading = "".join(f"# {one_line(comment)}\n" for comment in comments)
    # The file is also printed, so it spells out what is unprintable. That can only be in a string.
    text = tomli_w.dumps(options)
    return heading + "".join(
        c if c.isprintable() or c == "\n" else f"\\U{ord(c):08x}" for c in text
    )
