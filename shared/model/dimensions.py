"""Dynamic dimensions that were given no size.

One that is a formula of others is computed, whether the formula is its name, as `length // 2`, or
comes from --dim. A batch defaults to 1, and no other is guessed.
"""

import ast
import math
import operator
import re
from collections.abc import Callable, Collection, Mapping
from fractions import Fraction
from graphlib import CycleError, TopologicalSorter
from itertools import product
from typing import Any, NamedTuple, Self

from trtq.shared.errors import BadInput
from trtq.shared.formats.grammar import shell_pair
from trtq.shared.model.tensors import Tensor
from trtq.shared.text import quoted

Range = tuple[int, int, int]
"""The smallest, the tuned and the largest size."""

_LONGEST = 200
_MOST_VARIABLES = 8
_LARGEST_POWER = 1 << 64


def _power(base: Fraction, exponent: Fraction) -> Fraction:
    if exponent.denominator != 1 or abs(exponent) > 64 or abs(base) > _LARGEST_POWER:
        raise OverflowError
    return base ** int(exponent)


_OPERATORS: dict[type, Callable[..., Any]] = {
    ast.Add: operator.add,
    ast.Sub: operator.sub,
    ast.Mult: operator.mul,
    ast.Div: operator.truediv,
    ast.FloorDiv: operator.floordiv,
    ast.Mod: operator.mod,
    ast.USub: operator.neg,
    ast.Pow: _power,
}
_FUNCTIONS: dict[str, Callable[..., Any]] = {
    **dict.fromkeys(("floor", "floortoint"), math.floor),
    **dict.fromkeys(("ceil", "ceiling", "ceiltoint"), math.ceil),
    **dict.fromkeys(("trunc", "trunctoint", "trunctofloat"), math.trunc),
    **dict.fromkeys(("round", "roundtoint"), round),
    **dict.fromkeys(("tofloat", "identity"), operator.pos),
    **dict.fromkeys(("inttruediv", "floattruediv"), operator.truediv),
    **dict.fromkeys(("floordiv", "cleandiv"), operator.floordiv),
    **dict.fromkeys(("mod", "pythonmod"), operator.mod),
    **dict.fromkeys(("pow", "powbynatural", "floatpow"), _power),
    "ceildiv": lambda a, b: -(-a // b),
    "modularindexing": lambda a, divisor, modulus: a // divisor % modulus,
    "abs": abs,
    "min": min,
    "max": max,
}
"""As PyTorch's exporter and SymPy write them, in any letter case."""
MISWRITTEN = {"past_sequence_length + 1": "past_sequence_length + sequence_length"}
"""Optimum names a decoder's total length as if there were always one new token."""
# What exporters call a first axis that they know nothing more about.
_ANONYMOUS = re.compile(r"(?i)|n|b|bs|none|\?|-1|unk_*\d*|s\d+|dynamic.*|.*dynamic_?(axes|dim).*")


class Formula(NamedTuple):
    tree: ast.expr
    variables: tuple[str, ...]

    @classmethod
    def parse(cls, name: str, dimensions: Collection[str]) -> Self | None:
        """None for a plain name. `seq-len` is one, unless `seq` and `len` are dimensions too."""
        if len(name) > _LONGEST or name.isidentifier():
            return None
        try:
            tree = ast.parse(name.strip(), mode="eval").body
        except (SyntaxError, ValueError):
            return None
        called = [node.func for node in ast.walk(tree) if isinstance(node, ast.Call)]
        names = [n.id for n in ast.walk(tree) if isinstance(n, ast.Name) and n not in called]
        formula = cls(tree, tuple(dict.fromkeys(names)))
        if not 0 < len(formula.variables) <= _MOST_VARIABLES or not set(names) <= set(dimensions):
            return None
        # Sizes that differ, so that a difference of two of them is no divisor of zero.
        trial = {variable: 1009 + 17 * n for n, variable in enumerate(formula.variables)}
        return None if formula.size(trial) is None else formula

    def size(self, sizes: Mapping[str, int]) -> int | None:
        """None where it has no value, as after a division by zero."""
        try:
            return math.floor(_value(self.tree, sizes))
        except (ArithmeticError, LookupError, TypeError, ValueError):
            return None

    def holds(self, name: str, sizes: Mapping[str, int]) -> bool:
        """Whether `sizes` give the dimension `name` this formula's value."""
        return name in sizes and self.size(sizes) == sizes[name]

    def range(self, ranges: Mapping[str, Range]) -> Range | None:
        """A formula may fall as a variable grows, so every corner of the ranges is tried."""
        own = [ranges[name] for name in self.variables]
        points = [tuple(best for _, best, _ in own), *product(*((a, c) for a, _, c in own))]
        found = [self.size(dict(zip(self.variables, point, strict=True))) for point in points]
        sizes = [size for size in found if size is not None]
        if len(sizes) < len(found) or sizes[0] < 0:
            return None
        return max(min(sizes), 0), sizes[0], max(sizes)


def _value(node: ast.expr, sizes: Mapping[str, int]) -> Fraction:
    match node:
        case ast.Name(id=name):
            return Fraction(sizes[name])
        case ast.Constant(value=int() | float() as number):
            return Fraction(str(number))
        case ast.UnaryOp(op=op, operand=operand):
            return Fraction(_OPERATORS[type(op)](_value(operand, sizes)))
        case ast.BinOp(left=left, op=op, right=right):
            return Fraction(_OPERATORS[type(op)](_value(left, sizes), _value(right, sizes)))
        case ast.Call(func=ast.Name(id=name), args=arguments, keywords=[]):
            return Fraction(_FUNCTIONS[name.lower()](*(_value(a, sizes) for a in arguments)))
    raise TypeError


def formulas_among(dimensions: Collection[str], given: Mapping[str, str]) -> dict[str, Formula]:
    """The dimensions that follow from others, each after those. `given` is what --dim says."""
    found = {}
    for name in dimensions:
        if name in given:
            if not (formula := Formula.parse(f"({given[name]})", dimensions)):
                raise BadInput(
                    f"'{given[name]}' is not a size, a range, or a formula of {quoted(dimensions)}.",
                    f"--dim {shell_pair(name, '=', 'N')}, or MIN:OPT:MAX, or a formula such as a+b",
                )
        else:
            meant = Formula.parse(MISWRITTEN.get(name, name), dimensions)
            formula = meant or Formula.parse(name, dimensions)
        if formula:
            found[name] = formula
    try:
        order = TopologicalSorter({name: each.variables for name, each in found.items()})
        return {name: found[name] for name in order.static_order() if name in found}
    except CycleError as cycle:
        raise BadInput(
            f"the dimension '{cycle.args[1][0]}' follows from itself.", "give it a size with --dim"
        ) from None


def flag_for(tensor: Tensor, dimension: str, others: Collection[str] = ()) -> str:
    """What gives a named dimension its size, or else the input its shape, ready for a shell."""
    new = dimension.removeprefix("total_")
    if new != dimension and new in others and f"past_{new}" in others:
        return f"--dim {shell_pair(dimension, '=', f'past_{new}+{new}')}"
    if dimension:
        return f"--dim {shell_pair(dimension, '=', 'N')}"
    sizes = [str(extent) if isinstance(extent, int) else "N" for extent in tensor.shape]
    if tensor.holds_shape:
        sizes = ["N"] * (*tensor.fixed_shape, 1)[0]
    return f"--shapes {shell_pair(tensor.name, ':', 'x'.join(sizes) or 'scalar')}"


def is_batch(axis: int, name: str) -> bool:
    anonymous = axis == 0 and _ANONYMOUS.fullmatch(name)
    return bool(anonymous or re.fullmatch(r"(?i)[a-z_]*batch\w*", name))
