"""A suite's result as Markdown and as JUnit XML."""

import re
from xml.etree import ElementTree

from trtq.service.decisions.suite.result import CellResult, SuiteResult
from trtq.service.exports.formats import as_text
from trtq.service.rounds.evidence import tally
from trtq.shared.errors import Exit
from trtq.shared.model.decisions import exit_code_of
from trtq.shared.model.requirements import format_metrics
from trtq.shared.text import printable
from trtq.shared.units import format_change, format_interval, format_ms

_MOST_LAYERS = 3
_TAGS = {Exit.REGRESSION: "failure", Exit.UNDECIDED: "error"}


def _explanation(cell: CellResult) -> list[str]:
    if not (comparison := cell.comparison):
        return []
    lines = [f"{d.name}: {d.baseline} -> {d.candidate}" for d in comparison.differences]
    lines += [
        f"layer {layer.label}: {format_ms(layer.baseline_ms)} -> {format_ms(layer.candidate_ms)} ms"
        for layer in comparison.layers[:_MOST_LAYERS]
    ]
    return [*lines, *comparison.notes]


def _metrics(cell: CellResult) -> list[str]:
    before = cell.comparison and format_metrics(cell.comparison.baseline.key_metrics)
    line = format_metrics(cell.key_metrics) + (f" (baseline: {before})" if before else "")
    return [line] if cell.key_metrics else []


def as_markdown(result: SuiteResult) -> str:
    lines = [
        f"# Suite {as_text(result.title)}",
        "",
        f"Run `{result.id[:8]}`: {tally(result.counts)}. Exit code {int(result.exit_code)}.",
        "",
        "| Cell | Verdict | Baseline ms | ms | Change | Interval |",
        "|---|---|--:|--:|--:|---|",
    ]
    details = []
    for cell in result.worst_first:
        passed = not exit_code_of(cell.verdict)
        row = [
            as_text(cell.name),
            cell.verdict if passed else f"**{cell.verdict}**",
            *(format_ms(ms) if ms else "" for ms in (cell.baseline_ms, cell.ms)),
            "" if cell.change is None else format_change(cell.change),
            format_interval(cell.interval) if cell.interval else "",
        ]
        lines.append(f"| {' | '.join(row)} |")
        if passed and cell.key_metrics:
            details.append(f"- {as_text(cell.name)}: {as_text(_metrics(cell)[0])}")
        if not passed:
            details.append(f"- **{as_text(cell.name)}**: {as_text(cell.reason)}")
            details += [f"  - {as_text(line)}" for line in _metrics(cell) + _explanation(cell)]
    details += [f"- Note: {as_text(note)}" for note in result.notes]
    return "\n".join([*lines, "", *details]).rstrip() + "\n"


def _xml_text(text: str) -> str:
    return re.sub("[\ufffe\uffff]", "\ufffd", printable(text))


def as_junit(result: SuiteResult) -> str:
    """A cell that was not judged is an error: CI systems count a skipped test as a pass."""
    name = _xml_text(result.name)
    root = ElementTree.Element("testsuites")
    suite = ElementTree.SubElement(root, "testsuite", name=name, id=result.id)
    failing = {cell.name for cell in result.failing}
    for cell in result.cells:
        case = ElementTree.SubElement(suite, "testcase", classname=name, name=_xml_text(cell.name))
        tag = _TAGS[exit_code_of(cell.verdict)] if cell.name in failing else None
        said = {"type": cell.verdict, "message": _xml_text(cell.reason)} if tag else {}
        child = ElementTree.SubElement(case, tag or "system-out", said)
        lines = [cell.reason, *cell.changed_rules, *_metrics(cell), *_explanation(cell)]
        child.text = _xml_text("\n".join(lines))
    for element in (root, suite):
        element.set("tests", str(len(result.cells)))
        for tag in _TAGS.values():
            element.set(f"{tag}s", str(len(suite.findall(f"testcase/{tag}"))))
    ElementTree.indent(root)
    return '<?xml version="1.0" encoding="utf-8"?>\n' + ElementTree.tostring(root, "unicode") + "\n"
