"""Metrics and requirements, for people."""

from rich.text import Text

from trtq.cli.render.terminal import Printable, text
from trtq.shared.model.measurements import Accuracy, RequirementCheck
from trtq.shared.model.requirements import format_metrics
from trtq.shared.text import counted, quoted


def metric_facts(accuracy: Accuracy) -> list[tuple[str, Printable | None]]:
    """A row for the data, one for the figures of each output, and one for each requirement."""
    by_outputs: dict[tuple[str, ...], dict[str, float]] = {}
    for figure, value in accuracy.metrics.items():
        by_outputs.setdefault(accuracy.metric_outputs.get(figure, ()), {})[figure] = value
    rows: list[tuple[str, Printable | None]] = []
    if accuracy.data_digest and accuracy.samples:
        batches = f"{accuracy.batches:,} batches" if accuracy.batches != 1 else "1 batch"
        rows.append(("data", f"{counted(accuracy.samples, 'sample')} in {batches}"))
    for outputs, figures in by_outputs.items():
        rows.append(("metrics", f"{_subject(outputs)}: {format_metrics(figures)}"))
    return rows + [("required", _requirement(check)) for check in accuracy.requirements]


def _subject(outputs: tuple[str, ...]) -> str:
    return quoted(outputs) if len(outputs) <= 3 else f"{len(outputs):,} outputs"


def _requirement(check: RequirementCheck) -> Text:
    if check.passed:
        return Text.assemble(text(check.requirement), " ", text("holds", "green"))
    verdict = "does not hold" if check.value is not None else "could not be evaluated"
    return Text.assemble(text(check.requirement), " ", text(verdict, "bold red"))
