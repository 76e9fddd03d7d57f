"""Verifies other shapes than the timed ones, on generated values."""

from collections.abc import Callable, Collection, Mapping, Sequence
from functools import partial
from typing import NamedTuple

from trtq.shared.errors import JobFailure
from trtq.shared.formats.arrays import Array, generate_batch
from trtq.shared.formats.batches import Batch, read_pack, write_pack
from trtq.shared.formats.grammar import Shape, format_some_shapes
from trtq.shared.model.measurements import Accuracy, Cause, OutputCheck, ShapeCheck
from trtq.shared.model.other_shapes import ends_to_verify, points_of, range_ends, tied_inputs
from trtq.shared.model.protocol import REFERENCE_POINTS, REFERENCE_RANGE
from trtq.shared.model.specs import Spec
from trtq.shared.text import quoted
from trtq.shared.verification.accuracy import summarize
from trtq.shared.verification.elements import failed, unchecked
from trtq.shared.verification.expected import Expected
from trtq.workers.runner.evaluation import ElementCheck
from trtq.workers.runner.session import Feed, Outputs, Session
from trtq.workers.runner.work import Work

CANNOT_RUN = ("run_failed", "unsupported_model")
"""The kinds of failure which mean that a runtime does not compute these shapes."""


class ShapeFinding(NamedTuple):
    case: ShapeCheck
    where: str
    """The shapes, as a message names them."""
    checks: Sequence[OutputCheck]

    @property
    def passed(self) -> bool | None:
        return max(self.checks, key=lambda each: each.badness).passed if self.checks else None


def feed_at(spec: Spec, shapes: Mapping[str, Shape]) -> dict[str, Array]:
    assert spec.model and spec.plan
    every, options = {**spec.plan.shapes, **shapes}, spec.options
    return generate_batch(spec.model.inputs, every, options.seed, options.input_values)


def write_shape_references(work: Work, expect: Callable[[Feed], Expected]) -> None:
    """Packs the outputs at each shape. One that cannot run has no arrays, and the reason as name."""

    def entry(shapes: Mapping[str, Shape]) -> Batch:
        try:
            return Batch("", expect(feed_at(work.spec, shapes)).to_arrays())
        except JobFailure as failure:
            return Batch(failure.message.rstrip("."), {})

    write_pack(work.folder / REFERENCE_RANGE, (entry(e.shapes) for e in ends_to_verify(work.spec)))
    write_pack(work.folder / REFERENCE_POINTS, (entry(p.shapes) for p in points_of(work.spec)))


def check_at_shape(
    work: Work, run: Callable[[], Outputs], reference: Batch | None, check: ElementCheck
) -> Accuracy:
    """`reference` is an entry of `write_shape_references`. Shapes that only it runs are wrong."""
    first, *others = work.found["output_shapes"]
    if reference and reference.name:
        cause, why = Cause.SHAPE_CANNOT_RUN, "has no reference"
        checks = [unchecked(first, cause, f"{why} ({reference.name})")]
        checks += [unchecked(name, cause, why) for name in others]
    else:
        try:
            return check(run(), Expected.from_arrays(reference.arrays) if reference else None)
        except JobFailure as failure:
            if failure.kind not in CANNOT_RUN:
                raise
            checks = [failed(first, f"was not computed ({failure.message.rstrip('.')})")]
            checks += [failed(name, "was not computed") for name in others]
    return summarize(Accuracy(passed=None), checks)


def verify_ends(work: Work, session: Session, check: ElementCheck) -> list[ShapeFinding]:
    if not (ends := ends_to_verify(work.spec)):
        return []
    findings = []
    with work.phase("Verifying the range of shapes"):
        for end, reference in zip(ends, read_pack(work.folder / REFERENCE_RANGE), strict=True):
            run = partial(session.infer, feed_at(work.spec, end.shapes), end.profile)
            checks = check_at_shape(work, run, reference, check).outputs
            findings.append(ShapeFinding(end, format_some_shapes(end.shapes), checks))
    return findings


def with_shapes(
    timed: Accuracy, findings: Sequence[ShapeFinding], required: Collection[str] = ()
) -> Accuracy:
    """Adds the verdict at each shape to the `timed` one. Each output takes its worst.

    Where only the values of `required` outputs differ, the shape is not verified and fails nothing.
    """
    verdicts, by_name = list(timed.shapes), {each.name: each for each in timed.outputs}
    for case, where, checks in findings:
        judged = [c for c in checks if c.name not in required or c.passed or _is_grave(c)]
        passed = ShapeFinding(case, where, judged).passed
        if passed and len(judged) < len(checks):
            passed = None
        measured = () if any(each.unmeasurable for each in checks) else checks
        error = max((each.relative_error or 0 for each in measured), default=None)
        verdicts.append(case.model_copy(update={"passed": passed, "relative_error": error}))
        for each in judged:
            open_or_wrong = not each.passed and each.cause != Cause.RANDOM
            before = by_name.get(each.name)
            if open_or_wrong and (before is None or each.badness[0] > before.badness[0]):
                problem = f"{each.problem}, at {where}"
                by_name[each.name] = each.model_copy(update={"problem": problem})
    found = summarize(timed, tuple(by_name.values())) if by_name and findings else timed
    return found.model_copy(update={"shapes": tuple(verdicts)})


def _is_grave(check: OutputCheck) -> bool:
    """No requirement stands in for a shape that cannot run, a wrong shape or a NaN."""
    wrong = check.passed is False and check.wrongness != "values"
    return wrong or check.cause == Cause.SHAPE_CANNOT_RUN


def note_gaps(work: Work, accuracy: Accuracy, shapes_run: Sequence[Mapping[str, Shape]]) -> None:
    """Says which ends of the range were left out, and which the user's own batches did not reach."""
    spec, options = work.spec, work.options
    ends = range_ends(spec) if options.verify else []
    if options.verify_range and not ends:
        work.note("The engine takes one shape, so --verify-range has no other to check.")
    if ends and options.verify_range is None and (tied := tied_inputs(spec)):
        work.note(
            f"The ends of the range were not verified, since the values of {quoted(tied)} may not "
            "suit them. To verify them, add --verify-range, with --input-values that do."
        )
    if accuracy.cause not in (None, Cause.RANDOM) and any(
        end.passed is None for end in accuracy.ends
    ):
        work.note(
            "An end of the range was not verified. Narrow the range, or if the engine will never "
            "get those shapes, add --no-verify-range."
        )
    unreached = [
        f"{format_some_shapes(end.shapes)} ({end.end})"
        for end in ends
        if end.end != "opt" and not any(end.shapes.items() <= run.items() for run in shapes_run)
    ]
    if unreached and (options.inputs or options.raw_inputs):
        how = "Only generated values ran there" if accuracy.shapes else "Nothing ran there"
        work.note(f"Your data does not reach {' or '.join(unreached)}. {how}.")
