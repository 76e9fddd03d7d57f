"""A job's spec while it is planned: each step of the planning adds its files and its notes."""

from collections.abc import Callable
from dataclasses import dataclass, field

from trtq.shared.model.profiles import ShapePlan
from trtq.shared.model.specs import Files
from trtq.shared.model.tensors import Tensor
from trtq.shared.options import Options
from trtq.shared.values import Json


@dataclass(frozen=True)
class Shaping:
    """How one request turns its options into shapes."""

    inputs: tuple[Tensor, ...]
    plan: Callable[[Options], ShapePlan]
    built: ShapePlan | None = None
    """The plan of an engine that exists already, whose ranges cannot change."""
    resize: bool = False
    """A sweep or a suite chooses the batch size, so the rows of one file are fitted to it too."""


@dataclass
class Draft:
    options: Options
    plan: ShapePlan | None = None
    files: Files = field(default_factory=dict)
    originals: tuple[str, ...] = ()
    renamed: Json = field(default_factory=dict)
    """The new values of the options that named paths on the client."""
    notes: tuple[str, ...] = ()

    @property
    def requested(self) -> Json:
        return self.options.given() | self.renamed
