"""The few shapes that batches are padded to, so that each can have its kernels and its graph."""

from collections.abc import Mapping, Sequence
from math import prod

from trtq.shared.errors import BadInput
from trtq.shared.formats.grammar import Shape, format_shapes
from trtq.shared.model.profiles import Profile


def rounded_up(size: int) -> int:
    """To 1, 2, 3, 4, 6, 8, 12, 16, 24, and so on."""
    power = 1 << max(size - 1, 0).bit_length()
    return power * 3 // 4 if 2 < size <= power * 3 // 4 else power


def batch_sizes(profiles: Sequence[Profile], most: int) -> list[int]:
    """A number of rows for each size that a batch of up to `most` rows can be padded to."""
    ends = {high[0] for profile in profiles for _, _, high in profile.values() if high}
    return sorted({min(size, most) for size in (*map(rounded_up, range(1, most + 1)), *ends)})


def padded_shapes(
    profiles: Sequence[Profile], shapes: Mapping[str, Shape], all_axes: bool
) -> dict[str, Shape]:
    """The smallest that a profile holds. Only the first axis grows, unless `all_axes` may."""
    fitting = [each for profile in profiles if (each := _within(profile, shapes, all_axes))]
    if profiles and not fitting:
        problem = f"the engine takes no batch that holds {format_shapes(shapes)}."
        raise BadInput(problem, "check the request's names and shapes, and max_batch")
    return min(fitting, key=lambda each: sum(map(prod, each.values())), default=dict(shapes))


def _within(
    profile: Profile, shapes: Mapping[str, Shape], all_axes: bool
) -> dict[str, Shape] | None:
    padded = dict(shapes)
    for name, (low, _, high) in profile.items():
        if len(shape := shapes.get(name, ())) != len(low):
            return None
        padded[name] = tuple(
            min(max(rounded_up(size), least), most) if all_axes or not axis else size
            for axis, (size, least, most) in enumerate(zip(shape, low, high, strict=True))
        )
        sizes = zip(shape, low, padded[name], high, strict=True)
        if not all(max(own, least) <= size <= most for own, least, size, most in sizes):
            return None
    return padded
