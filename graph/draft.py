"""What a pass is given: the model so far, and what the user asked for."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path

import onnx_ir as ir

from trtq.shared.formats.arrays import Array
from trtq.shared.formats.grammar import Shape
from trtq.shared.model.conversion import OutOfRange


@dataclass(frozen=True)
class Calibrator:
    batches: Callable[[], Iterable[Mapping[str, Array]]] = list
    """Reads the batches anew at each call, one at a time."""
    method: str = "minmax"
    percentile: float = 99.99


@dataclass(frozen=True)
class Recipe:
    precision: str | None = None
    """None leaves the types as they are."""
    keep_fp32: Sequence[str] = ()
    from_fp16: bool = False
    """The model was exported in FP16, and is to be quantized."""
    converted_io: Sequence[str] = ()
    """The inputs and outputs that take the narrow type."""
    lower: bool = False
    ends: Sequence[Mapping[str, Shape]] = ()
    """For lowering: the inputs' shapes at the smallest and the largest end of each profile."""
    rewrites: Sequence[str] = ()
    fixed_sizes: Mapping[str, Sequence[int | None]] = field(default_factory=dict)
    """For each input, the size of each axis that has one size in every profile."""
    named_tensors: Sequence[str] = ()
    """Those that options name. No pass removes them."""
    calibrator: Calibrator = field(default_factory=Calibrator)
    on_cpu: bool = False
    has_8_bit_faults: bool = False
    """See `Toolchain`."""
    inline: bool = True
    """Off where a plugin may stand in for a function."""
    out_of_range: OutOfRange | None = None
    """For a refit: what the engine's own conversion found."""
    shapes: Mapping[str, Shape] = field(default_factory=dict)
    """Input shapes at which the outputs' shapes are compared. They do not change the result."""


@dataclass
class ModelDraft:
    model: ir.Model
    """A pass changes it, or puts another here."""
    recipe: Recipe
    scratch: Path
    """A folder in which a pass may make a temporary one."""
    raised_from: int | None = None
    """The model's own opset, once a pass has raised it."""
    not_lowered: dict[ir.Node, str] = field(default_factory=dict)
    """The nodes that could not be written out, each with its operator and feature."""
    findings: dict[str, object] = field(default_factory=dict)
    """Fields of the `Conversion` that is stored as the snapshot."""


Pass = Callable[[ModelDraft], Sequence[ir.Node]]
"""Returns the nodes that it changed or replaced, in the graph's order: none if it does not apply."""
