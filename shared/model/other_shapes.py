"""The shapes that a job runs beside the timed ones: the points of --at, and the ends of its range."""

from trtq.shared.model.measurements import ShapeCheck
from trtq.shared.model.points import PlannedPoint
from trtq.shared.model.specs import ENGINE_FILE, Spec


def points_of(spec: Spec) -> tuple[PlannedPoint, ...]:
    return spec.plan.points if spec.plan and spec.options.at else ()


def range_ends(spec: Spec) -> list[ShapeCheck]:
    """Each profile's smallest, tuned and largest shapes. Empty if the engine takes only one shape."""
    ends = []
    for index, profile in enumerate(spec.plan.profiles if spec.plan else ()):
        seen = []
        for position, end in enumerate(("min", "opt", "max")):
            shapes = {name: bounds[position] for name, bounds in profile.items()}
            if shapes not in seen:
                seen.append(shapes)
                ends.append(ShapeCheck(profile=index, end=end, shapes=shapes))
    # An engine file's own profiles are unknown.
    return ends if len(ends) > 1 and ENGINE_FILE not in spec.files else []


def tied_inputs(spec: Spec) -> list[str]:
    """Those whose values may suit only the timed shapes, as a length does."""
    given = spec.options.input_values
    return [
        tensor.name
        for tensor in (spec.model.inputs if spec.model else ())
        if tensor.sets_work or (tensor.dynamic and "/" in given.get(tensor.name, ""))
    ]


def ends_to_verify(spec: Spec) -> list[ShapeCheck]:
    """Less those that are points too. A comparison that only times a stored engine again has none."""
    options = spec.options
    by_default = not (tied_inputs(spec) or (spec.series and spec.engine_id))
    wanted = by_default if options.verify_range is None else options.verify_range
    if not (wanted and options.verify):
        return []
    points = [(point.profile, point.shapes) for point in points_of(spec)]
    timed = spec.plan.shapes if spec.plan else {}
    return [end for end in range_ends(spec) if (end.profile, timed | end.shapes) not in points]
