"""The rewrites that `--rewrite` can name. Their code is in `graph/rewrites`."""

from collections.abc import Iterable
from typing import NamedTuple


class Rewrite(NamedTuple):
    summary: str
    exact: bool = True
    """It computes the same function, apart from rounding."""
    instead_of: str | None = None
    """Another form of the same nodes. `exact` takes that one."""


FEW_CHANNELS = 4
"""TensorRT has only slow kernels for a large convolution over this many channels, or fewer."""
FOLD, EXACT = "fold", "exact"
REWRITES = {
    FOLD: Rewrite("fixes the sizes that the profile fixes, and folds what follows from them"),
    "attention": Rewrite("brings attention to the form that gets the fast kernel"),
    "attention_operator": Rewrite("uses opset 23's Attention", instead_of="attention"),
    "space_to_depth": Rewrite("gives a strided convolution over few channels more of them"),
    "patch_matmul": Rewrite("computes a convolution over patches as a matrix product"),
    "select_early": Rewrite("computes the last layers only for the token that is kept"),
    "tanh_gelu": Rewrite("computes GELU by tanh", exact=False),
}
"""In the order in which they run. Every other one needs `fold` before it."""


def expanded(names: Iterable[str]) -> tuple[str, ...]:
    """The rewrites that these values of --rewrite stand for, in their order."""
    if not (wanted := set(names)):
        return ()
    if EXACT in wanted:
        replaced = {REWRITES[name].instead_of for name in wanted - {EXACT}}
        usual = {name for name, each in REWRITES.items() if each.exact and not each.instead_of}
        wanted |= usual - replaced
    return tuple(name for name in REWRITES if name in wanted or name == FOLD)
