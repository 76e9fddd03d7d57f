"""Loads an engine and calls it. The runner measures through this code too.

    engine = trtq.runtime.load("prod")
    outputs = engine(image=array)

It imports TensorRT, CUDA and NumPy only once they are needed.
"""

from __future__ import annotations

from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from trtq.runtime.engine import CallableEngine
    from trtq.shared.files import PathLike


def load(
    source: PathLike, *, instances: int = 1, max_graphs: int = 64, allow_code: bool = False
) -> CallableEngine:
    """Takes a bundle or a plan file, or else an engine's name or id.

    `instances` calls can run at once, and each instance keeps up to `max_graphs` CUDA graphs.
    `allow_code` lets the engine run host code that it holds, such as a plugin.
    """
    from trtq.runtime.opening import open_engine

    return open_engine(source, instances, max_graphs, allow_code)
