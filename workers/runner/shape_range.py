"""`--verify-range`: the smallest, tuned and largest shapes of each profile, on generated values."""

from collections.abc import Callable, Iterator

from trtq.shared.errors import JobFailure
from trtq.shared.formats.arrays import Array, generate_batch
from trtq.shared.formats.batches import Batch, read_pack, write_pack
from trtq.shared.formats.grammar import format_shapes
from trtq.shared.model.measurements import Accuracy, Cause, ShapeCheck
from trtq.shared.model.protocol import REFERENCE_RANGE
from trtq.shared.model.specs import Spec
from trtq.shared.verification.accuracy import summarize
from trtq.shared.verification.elements import failed, unchecked
from trtq.shared.verification.expected import Expected
from trtq.workers.runner.session import Feed, Outputs, Session
from trtq.workers.runner.work import Work


def range_cases(spec: Spec) -> Iterator[tuple[ShapeCheck, dict[str, Array]]]:
    assert spec.model and spec.plan
    for index, profile in enumerate(spec.plan.profiles):
        seen = []
        for position, end in enumerate(("min", "opt", "max")):
            shapes = {name: bounds[position] for name, bounds in profile.items()}
            if shapes not in seen:
                seen.append(shapes)
                every, seed = spec.plan.shapes | shapes, spec.options.seed
                feed = generate_batch(spec.model.inputs, every, seed, spec.options.input_values)
                yield ShapeCheck(profile=index, end=end, shapes=shapes), feed


def write_range_reference(work: Work, expect: Callable[[Feed], Expected]) -> None:
    """Packs the outputs at each shape. One that cannot run has no arrays, and the reason as name."""

    def entries() -> Iterator[Batch]:
        for _, feed in range_cases(work.spec):
            try:
                yield Batch("", expect(feed).to_arrays())
            except JobFailure as failure:
                yield Batch(failure.message.rstrip("."), {})

    write_pack(work.folder / REFERENCE_RANGE, entries())


def with_range(
    work: Work, session: Session, timed: Accuracy, check: Callable[[Outputs, Expected], Accuracy]
) -> Accuracy:
    """Adds the verdict at each shape to the `timed` one. Each output takes its worst."""
    verdicts: list[ShapeCheck] = []
    by_name = {each.name: each for each in timed.outputs}
    references = read_pack(work.folder / REFERENCE_RANGE)
    with work.phase("Verifying the range of shapes"):
        for (case, feed), (refusal, arrays) in zip(range_cases(work.spec), references, strict=True):
            if refusal:
                why = f"has no reference ({refusal})"
                checks = [unchecked(name, Cause.SHAPE_CANNOT_RUN, why) for name in by_name]
            else:
                try:
                    outputs = session.infer(feed, case.profile)
                    checks = list(check(outputs, Expected.from_arrays(arrays)).outputs)
                except JobFailure as failure:
                    if failure.kind not in ("run_failed", "unsupported_model"):
                        raise
                    why = f"was not computed ({failure.message.rstrip('.')})"
                    checks = [failed(name, why) for name in by_name]
            passed = max(checks, key=lambda each: each.badness).passed
            error = max(each.relative_error or 0 for each in checks)
            verdicts.append(case.model_copy(update={"passed": passed, "relative_error": error}))
            for each in checks:
                open_or_wrong = not each.passed and each.cause != Cause.RANDOM
                if open_or_wrong and each.badness[0] > by_name[each.name].badness[0]:
                    problem = f"{each.problem}, at {format_shapes(case.shapes)}"
                    by_name[each.name] = each.model_copy(update={"problem": problem})
    if not verdicts:
        work.note("No input is dynamic, so --verify-range has no other shape to check.")
    return summarize(timed, tuple(by_name.values())).model_copy(update={"shapes": tuple(verdicts)})
