"""`--verify-range`: the smallest, tuned and largest shapes of each profile, on generated values."""

from collections.abc import Callable, Iterator

from trtq.shared.errors import JobFailure
from trtq.shared.formats.arrays import Array, generate_batch
from trtq.shared.formats.batches import Batch, read_pack, write_pack
from trtq.shared.formats.grammar import format_shapes
from trtq.shared.model.measurements import Accuracy, Cause, OutputCheck, ShapeCheck
from trtq.shared.model.protocol import REFERENCE_RANGE
from trtq.shared.model.specs import Spec
from trtq.shared.verification.elements import failed, unchecked
from trtq.shared.verification.expected import Expected
from trtq.workers.runner.session import Feed, Outputs, Session
from trtq.workers.runner.work import Work

_PHASE = "Verifying the range of shapes"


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


def check_range(
    work: Work, session: Session, names: list[str], check: Callable[[Outputs, Expected], Accuracy]
) -> tuple[tuple[ShapeCheck, ...], list[OutputCheck]]:
    """The verdict at each shape, and the checks of outputs that did not pass at one."""
    verdicts: list[ShapeCheck] = []
    problems: list[OutputCheck] = []
    references = read_pack(work.folder / REFERENCE_RANGE)
    with work.phase(_PHASE):
        for (case, feed), (refusal, arrays) in zip(range_cases(work.spec), references, strict=True):
            if refusal:
                why = f"has no reference ({refusal})"
                checks = [unchecked(name, Cause.SHAPE_CANNOT_RUN, why) for name in names]
            else:
                try:
                    outputs = session.infer(feed, case.profile)
                    checks = list(check(outputs, Expected.from_arrays(arrays)).outputs)
                except JobFailure as failure:
                    if failure.kind not in ("run_failed", "unsupported_model"):
                        raise
                    why = f"was not computed ({failure.message.rstrip('.')})"
                    checks = [failed(name, why) for name in names]
            worst = max(checks, key=lambda each: each.badness)
            error = max(each.relative_error or 0 for each in checks)
            verdicts.append(
                case.model_copy(update={"passed": worst.passed, "relative_error": error})
            )
            where = f", at {format_shapes(case.shapes)}"
            problems += [
                each.model_copy(update={"problem": f"{each.problem}{where}"})
                for each in checks
                if not each.passed and each.cause != Cause.RANDOM
            ]
    return tuple(verdicts), problems
