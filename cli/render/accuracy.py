"""What verification found, for people: the verdict, the metrics and the requirements."""

from collections.abc import Iterator

from rich.text import Text

from trtq.cli.render.terminal import Fact, text
from trtq.shared.formats.grammar import format_some_shapes
from trtq.shared.model.measurements import Accuracy, RequirementCheck, ShapeCheck
from trtq.shared.model.requirements import format_metrics
from trtq.shared.text import counted, quoted

_VERDICTS = {True: ("verified", "green"), False: ("wrong", "red"), None: ("not verified", "yellow")}


def accuracy_facts(accuracy: Accuracy) -> Iterator[Fact]:
    yield "accuracy", _verdict(accuracy)
    if accuracy.passed is None:
        yield "verified", quoted(check.name for check in accuracy.outputs if check.passed)
    several = len({check.profile for check in accuracy.shapes}) > 1
    yield from (("range", _shape(check, several)) for check in accuracy.ends)
    if accuracy.data_digest and accuracy.samples:
        batches = f"{accuracy.batches:,} batches" if accuracy.batches != 1 else "1 batch"
        yield "data", f"{counted(accuracy.samples, 'sample')} in {batches}"
    by_outputs: dict[tuple[str, ...], dict[str, float]] = {}
    for figure, value in accuracy.metrics.items():
        by_outputs.setdefault(accuracy.metric_outputs.get(figure, ()), {})[figure] = value
    for outputs, figures in by_outputs.items():
        subject = quoted(outputs) if len(outputs) <= 3 else f"{len(outputs):,} outputs"
        yield "metrics", f"{subject}: {format_metrics(figures)}"
    yield from (("required", _requirement(check)) for check in accuracy.requirements)


def _verdict(accuracy: Accuracy) -> Text:
    launches = accuracy.launches
    if accuracy.passed is None:
        return text(f"not verified: {accuracy.reason}", "yellow")
    if not accuracy.passed:
        if launches and launches.wrong:
            return text(f"wrong on {launches.wrong:,} of {launches.checked:,} launches", "bold red")
        return text("wrong", "bold red")
    if accuracy.reference is None:
        return Text.assemble(text("verified", "green"), " by its requirements, with no reference")
    worst = max((check.relative_error or 0 for check in accuracy.outputs), default=0)
    return Text.assemble(
        text("verified", "green"),
        f" against {accuracy.reference}: {counted(len(accuracy.outputs), 'output')}, "
        f"relative error {worst:.1e}",
        f", on {launches.checked:,} launches" if launches else "",
    )


def _shape(check: ShapeCheck, with_profile: bool) -> Text:
    where = f"profile {check.profile}, " * with_profile + check.end
    return Text.assemble(
        text(*_VERDICTS[check.passed]), text(f" at {format_some_shapes(check.shapes)} ({where})")
    )


def _requirement(check: RequirementCheck) -> Text:
    failure = "does not hold" if check.value is not None else "could not be evaluated"
    verdict = text("holds", "green") if check.passed else text(failure, "bold red")
    return Text.assemble(text(check.requirement), " ", verdict)
