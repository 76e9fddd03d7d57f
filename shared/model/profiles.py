"""Turns shape options into optimization profiles and the shapes to benchmark."""

import re
from collections.abc import Mapping, Sequence
from typing import Any, NoReturn

from trtq.shared.errors import BadInput, suggest
from trtq.shared.formats.grammar import Shape, format_shape, shell_pair
from trtq.shared.formats.grids import Dims, combinations, format_dims
from trtq.shared.model.dimensions import MISWRITTEN, Range, flag_for, formulas_among, is_batch
from trtq.shared.model.points import PlannedPoint
from trtq.shared.model.tensors import Tensor, describe
from trtq.shared.options import Options
from trtq.shared.options.model import ProfileRequest, ShapeOptions
from trtq.shared.text import counted, quoted
from trtq.shared.values import Value

Bounds = tuple[Shape, Shape, Shape]
"""The smallest, the tuned and the largest shape."""
Profile = dict[str, Bounds]
Request = ProfileRequest | ShapeOptions


class ShapePlan(Value):
    profiles: tuple[Profile, ...] = ()
    """Empty when no input is dynamic."""
    shapes: dict[str, Shape] = {}
    """What to run: every input's extents, or its values where those are a shape."""
    points: tuple[PlannedPoint, ...] = ()
    formulas: dict[str, str] = {}
    """Those that --dim gave, which hold for the engine's later benchmarks too."""
    notes: tuple[str, ...] = ()


def plan_shapes(inputs: Sequence[Tensor], options: Options) -> ShapePlan:
    resolver = _Resolver(inputs, options, {})
    if options.profiles and (options.min_shapes or options.opt_shapes or options.max_shapes):
        resolver.refuse("--profile and top-level shape ranges were both given.", "use one form")
    several = [one.model_copy(update={"dim": options.dim | one.dim}) for one in options.profiles]
    requests: Sequence[Request] = several if several else (options,)
    profiles = tuple(map(resolver.profile, requests))
    plan = resolver.plan(profiles, {})
    return plan if profiles[0] else plan.model_copy(update={"profiles": ()})


def plan_for_engine(
    inputs: Sequence[Tensor],
    profiles: Sequence[Profile],
    options: Options,
    formulas: Mapping[str, str] | None = None,
) -> ShapePlan:
    """Chooses shapes within the profiles that an engine was built with."""
    resolver = _Resolver(inputs, options, formulas or {})
    ranges = resolver.ranges_in(options)
    ranged = any(low != high for low, _, high in ranges.values())
    if ranged or options.profiles or options.min_shapes or options.opt_shapes or options.max_shapes:
        resolver.refuse("a built engine's ranges cannot change.", "give --shapes or --dim NAME=N")
    plan = resolver.plan(profiles or [{}], {name: size for name, (size, _, _) in ranges.items()})
    return plan.model_copy(update={"profiles": tuple(profiles)})


def profile_for(
    dims: Dims, shapes: Mapping[str, Shape], profiles: Sequence[Profile], preferred: int
) -> int:
    """The profile that runs a point: the `preferred` one if it can, and else the first that can."""
    misses = []
    for index in sorted(range(len(profiles)), key=lambda index: index != preferred):
        outside = (
            item for item in profiles[index].items() if not _within(shapes[item[0]], item[1])
        )
        if (miss := next(outside, None)) is None:
            return index
        name, (low, _, high) = miss
        misses.append(
            f"profile {index} takes '{name}' from {format_shape(low)} to {format_shape(high)}, "
            f"not {format_shape(shapes[name])}"
        )
    raise BadInput(
        f"the point {format_dims(dims)} is outside every profile: {'; '.join(misses)}.",
        "leave it out of --at, or build with a range that covers it",
    )


def shape_for(input: str, given: Mapping[str, Shape]) -> Shape | None:
    """The shape under the input's name, or else under the first name with a `*` that fits it."""
    for name in sorted(given, key=lambda name: name != input):
        if re.fullmatch(".*".join(map(re.escape, name.split("*"))), input, re.DOTALL):
            return given[name]
    return None


class _Resolver:
    def __init__(
        self, inputs: Sequence[Tensor], options: Options, formulas: Mapping[str, str]
    ) -> None:
        self.inputs = {tensor.name: tensor for tensor in inputs}
        self.options, self.shapes = options, self.by_name(options.shapes, "--shapes")
        self.notes: list[str] = []
        self.dimensions = sorted({e for t in inputs for e in t.shape if isinstance(e, str)})
        own = {name: text for name, text in options.dim.items() if isinstance(text, str)}
        self.given_formulas = {**formulas, **own}
        self.formulas = formulas_among(self.dimensions, self.given_formulas)
        self.grid = combinations(options.at)
        for dims in self.grid:
            self.check_dimensions({name: (size,) * 3 for name, size in dims.items()}, "--at")

    def refuse(self, problem: str, hint: str) -> NoReturn:
        raise BadInput(f"{problem} The inputs are: {describe(self.inputs.values())}.", hint)

    def by_name(self, given: Mapping[str, Shape], flag: str) -> dict[str, Shape]:
        """Checks shapes against the inputs. As in trtexec, a name may hold a `*`."""
        for name, shape in given.items():
            if all(shape_for(input, {name: shape}) is None for input in self.inputs):
                near = suggest(name, list(self.inputs))
                self.refuse(f"{flag} names '{name}', which is not an input.{near}", "name an input")
        shapes = {n: found for n in self.inputs if (found := shape_for(n, given)) is not None}
        for name, shape in shapes.items():
            self._check(self.inputs[name], shape, flag)
        return shapes

    def _check(self, tensor: Tensor, shape: Shape, flag: str) -> None:
        given = f"{flag} gives '{tensor.name}' {format_shape(shape)}"
        if tensor.holds_shape:
            if len(shape) != (count := (*tensor.fixed_shape, 1)[0]):
                self.refuse(f"{given}, but it holds {counted(count, 'value')}.", "give that many")
            return
        if len(shape) != len(tensor.shape):
            self.refuse(f"{given}, but its rank is {len(tensor.shape)}.", "give a size per axis")
        for axis, (size, extent) in enumerate(zip(shape, tensor.shape, strict=True)):
            if isinstance(extent, int) and size != extent:
                self.refuse(
                    f"{given}, but axis {axis} is fixed at {extent}.",
                    "keep that size, or export the model with that axis dynamic",
                )
            if size < 0:
                self.refuse(f"{given}, which has a negative size.", "give the size to use")

    def ranges_in(self, request: Request) -> dict[str, Range]:
        """What its --dim says, apart from formulas."""
        ranges = {}
        for name, given in request.dim.items():
            self._check_name(name, "--dim")
            if not isinstance(given, str):
                ranges[name] = given
            elif given != self.given_formulas.get(name):
                hint = f"--dim {shell_pair(name, '=', given)}, outside --profile"
                self.refuse(f"a formula for '{name}' holds in every profile.", hint)
        self.check_dimensions(ranges, "--dim")
        return ranges

    def _check_name(self, name: str, flag: str) -> None:
        if name not in (names := self.dimensions):
            self.refuse(
                f"no input has a dimension '{name}'.{suggest(name, names)}",
                f"{flag} with one of {quoted(names)}" if names else f"leave out {flag}",
            )

    def check_dimensions(self, dim: Mapping[str, Range], flag: str) -> None:
        for name, (low, best, high) in dim.items():
            self._check_name(name, flag)
            # A cache may be empty, but not all that the model is given.
            nothing = high == 0 and all(name in t.shape for t in self.inputs.values() if t.shape)
            if nothing and flag == "--at":
                self.refuse(f"at {name}=0, every input is empty.", "leave that size out of --at")
            if not 0 <= low <= best <= high or nothing:
                self.refuse(
                    f"the range {low}:{best}:{high} of '{name}' is empty or out of order.",
                    f"--dim {shell_pair(name, '=', 'MIN:OPT:MAX')}, with 0 ≤ MIN ≤ OPT ≤ MAX"
                    + " and MAX above 0" * nothing,
                )

    def _named_sizes(self, shapes: Mapping[str, Shape]) -> dict[str, int]:
        """The size that `shapes` give each named dimension."""
        sizes: dict[str, int] = {}
        for name, shape in shapes.items():
            if self.inputs[name].holds_shape:
                continue
            for extent, size in zip(self.inputs[name].shape, shape, strict=True):
                if isinstance(extent, str) and sizes.setdefault(extent, size) != size:
                    self.refuse(
                        f"the dimension '{extent}' is both {sizes[extent]} and {size}.",
                        "give it one size in every input",
                    )
        return sizes

    def profile(self, request: Request) -> Profile:
        asked, explicit = self.ranges_in(request), self._explicit_bounds(request)
        shapes, timed = self.shapes, self._named_sizes(self.shapes)
        low, best, high = (
            self._named_sizes({name: bounds[end] for name, bounds in explicit.items()})
            for end in range(3)
        )
        following = {name for name, each in self.formulas.items() if each.holds(name, timed)}
        ranges = {name: (size, size, size) for name, size in timed.items() if name not in following}
        ranges |= self._covering_the_grid(timed)
        ranges |= asked | {name: (low[name], best[name], high[name]) for name in best}
        for name in asked.keys() & best.keys():
            if ranges[name] != asked[name]:
                self.refuse(f"--dim and the shape ranges disagree on '{name}'.", "drop one of them")
        dynamic = {name: tensor for name, tensor in self.inputs.items() if tensor.dynamic}
        unshaped = [t for name, t in dynamic.items() if name not in explicit and name not in shapes]
        ranges = self._defaults(unshaped, ranges) | ranges
        # A size that was given for a formula stands, since exporters do write wrong ones.
        for name in self.formulas:
            ranges[name] = ranges.get(name) or self._worked_out(name, ranges)
        return {
            name: explicit.get(name) or _bounds(tensor, ranges, shapes.get(name))
            for name, tensor in dynamic.items()
        }

    def _covering_the_grid(self, timed: Dims) -> dict[str, Range]:
        """For dimensions of --at that are given no range. It is tuned for `timed`, or the last point."""
        ranges = {}
        for name, last in self.grid[-1].items() if self.grid else ():
            sizes = [best := timed.get(name, last), *(dims[name] for dims in self.grid)]
            ranges[name] = min(sizes), best, max(sizes)
        return ranges

    def _explicit_bounds(self, request: Request) -> Profile:
        lows = self.by_name(request.min_shapes, "--min-shapes")
        bests = self.by_name(request.opt_shapes, "--opt-shapes")
        highs = self.by_name(request.max_shapes, "--max-shapes")
        profile: Profile = {}
        for name in lows | bests | highs:
            best = bests.get(name, self.shapes.get(name))
            if best is None or (name in lows) != (name in highs):
                self.refuse(
                    f"the range of '{name}' is incomplete.",
                    "give --min-shapes, --opt-shapes and --max-shapes together",
                )
            profile[name] = bounds = lows.get(name, best), best, highs.get(name, best)
            if not _within(best, bounds):
                self.refuse(
                    f"the range of '{name}' is out of order: "
                    f"{', '.join(map(format_shape, bounds))}.",
                    "keep min ≤ opt ≤ max on every axis",
                )
        return profile

    def _defaults(self, tensors: Sequence[Tensor], ranges: Mapping[str, Range]) -> dict[str, Range]:
        """Gives a batch the size 1. Any other size that is missing is refused, all at once."""
        defaults: dict[str, Range] = {}
        missing = {
            flag_for(tensor, ""): f"the values of input '{tensor.name}' are a shape"
            for tensor in tensors
            if tensor.holds_shape
        }
        for tensor in tensors:
            for axis, extent in enumerate(() if tensor.holds_shape else tensor.shape):
                if isinstance(extent, int) or extent in ranges or extent in self.formulas:
                    continue
                flag = flag_for(tensor, name := extent or "", self.dimensions)
                if is_batch(axis, name):
                    note = f"No batch size was given, so using batch 1 ({flag} sets it)."
                    self.notes.append(note)
                    defaults[name] = 1, 1, 1
                else:
                    which = f"'{name}'" if name else f"on axis {axis}"
                    unsized = f"input '{tensor.name}' has a dynamic dimension {which}"
                    missing.setdefault(flag, unsized)
        if missing:
            lacking = "no size was" if len(missing) == 1 else "none were"
            problem = f"{'; '.join(missing.values())}, and {lacking} given."
            self.refuse(problem, f"add {' '.join(missing)}")
        return defaults

    def _worked_out(self, name: str, ranges: Mapping[str, Range]) -> Range:
        formula, meant = self.formulas[name], MISWRITTEN.get(name)
        if meant and name not in self.given_formulas and "sequence_length" in formula.variables:
            self.notes.append(f"The dimension '{name}' is taken as '{meant}', which Optimum means.")
        return formula.range(ranges) or self.refuse(
            f"the dimension '{name}' has no valid size at those of {quoted(formula.variables)}.",
            f"change them, or add --dim {shell_pair(name, '=', 'N')}",
        )

    def _moved(self, shapes: Mapping[str, Shape], sizes: Mapping[str, int]) -> dict[str, Shape]:
        """The shapes with other sizes for some dimensions. Formulas move by as much as their values."""
        old = self._named_sizes(shapes)
        new: dict[Any, int] = {**old, **sizes}
        for name, formula in self.formulas.items():
            before, after = formula.size(old), formula.size(new)
            if name in old and name not in sizes and before is not None and after is not None:
                new[name] += after - before
        return {
            name: shape
            if self.inputs[name].holds_shape
            else tuple(map(new.get, self.inputs[name].shape, shape))
            for name, shape in shapes.items()
        }

    def plan(self, profiles: Sequence[Profile], sizes: Mapping[str, int]) -> ShapePlan:
        timed, points = self._choose(profiles, sizes), []
        for dims in self.grid:
            shapes = self._moved(timed, dims)
            index = profile_for(dims, shapes, profiles, self.options.use_profile)
            points.append(PlannedPoint(dims=dims, shapes=shapes, profile=index))
        return ShapePlan(
            profiles=tuple(profiles),
            shapes=timed,
            points=tuple(points),
            formulas=self.given_formulas,
            notes=tuple(dict.fromkeys(self.notes)),
        )

    def _choose(self, profiles: Sequence[Profile], sizes: Mapping[str, int]) -> dict[str, Shape]:
        """The shapes to run, within the profile that --use-profile names."""
        if (index := self.options.use_profile) >= len(profiles):
            self.refuse(f"there is no profile {index}.", f"--use-profile below {len(profiles)}")
        tuned = {name: bounds[1] for name, bounds in profiles[index].items()}
        moved = self._moved(tuned, {**sizes, **self._named_sizes(self.shapes)})
        chosen = {}
        for name, tensor in self.inputs.items():
            if (bounds := profiles[index].get(name)) is None:
                chosen[name] = tensor.fixed_shape
                continue
            chosen[name] = shape = self.shapes.get(name, moved[name])
            if not _within(shape, bounds):
                self.refuse(
                    f"the shape {format_shape(shape)} of '{name}' is outside the profile, which "
                    f"runs from {format_shape(bounds[0])} to {format_shape(bounds[2])}.",
                    "choose a shape within it, or build with a wider range",
                )
        return chosen


def _bounds(tensor: Tensor, ranges: Mapping[str, Range], shape: Shape | None) -> Bounds:
    if tensor.holds_shape:
        assert shape is not None
        return shape, shape, shape
    axes = []
    for axis, extent in enumerate(tensor.shape):
        if isinstance(extent, str):
            axes.append(ranges[extent])
        else:
            size = shape[axis] if shape else 1 if extent is None else extent
            axes.append((size, size, size))
    low, best, high = zip(*axes, strict=True)
    return low, best, high


def _within(shape: Shape, bounds: Bounds) -> bool:
    return all(a <= b <= c for a, b, c in zip(bounds[0], shape, bounds[2], strict=True))


def as_requested(profile: Profile) -> dict[str, dict[str, Shape]]:
    """The options that ask for a profile."""
    ends = enumerate(("min_shapes", "opt_shapes", "max_shapes"))
    return {key: {name: bounds[end] for name, bounds in profile.items()} for end, key in ends}
