"""Prints what `explain` found."""

from trtq.cli.render.terminal import Row, line, ms, notes, section, size, table, text
from trtq.service.explaining.contrast import ExplainedPair
from trtq.shared.formats.grammar import format_shape, format_shapes
from trtq.shared.model.explanations import Explanation, Layer, LayerGroup
from trtq.shared.text import quoted
from trtq.shared.units import format_flops

_MOST_BLOCKS, _MOST_FINDINGS = 6, 5


def _share(part: float | None, whole: float | None) -> str:
    return f"{part / whole:.0%}" if part is not None and whole else ""


def _heading(found: Explanation) -> None:
    shapes = f" at {format_shapes(found.shapes)}" if found.shapes else ""
    line(text(found.model, "bold"), f"{shapes}: {format_flops(found.flops)}")
    if found.ms:
        floor = f" Its layers' limits add up to {ms(found.floor_ms)} ms." * bool(found.floor_ms)
        line(f"Job {str(found.job_id)[:8]} took {ms(found.ms)} ms on {found.device}.{floor}")


def _group(group: LayerGroup) -> Row:
    name = (group.name or "(no block)") + f" ×{group.repeats}" * (group.repeats > 1)
    flops = format_flops(group.flops) if group.flops else ""
    return [name, ms(group.ms), f"{group.share:.0%}", flops, _share(group.limit_ms, group.ms)]


def summary(found: Explanation) -> None:
    _heading(found)
    columns = ["ms>", "share>", "FLOPs>", "of the limit>"]
    outside = {"host copies": found.copies_ms, "in no layer": found.unaccounted_ms}
    rest: list[Row] = [[n, ms(t), _share(t, found.ms), "", ""] for n, t in outside.items() if t]
    section(["work", *columns], [*map(_group, found.grouped("work")), *rest])
    if any(group.name for group in found.grouped("block")):
        section(["block", *columns], [*map(_group, found.grouped("block")[:_MOST_BLOCKS])])
    line()
    for number, finding in enumerate(found.findings[:_MOST_FINDINGS], 1):
        stake = "" if finding.ms is None else f"Up to {ms(finding.ms)} ms. "
        line(f"{number}. ", text(stake, "bold"), finding.text)
        if finding.nodes:
            line(text(f"   {quoted(finding.nodes, 2)}", "dim"))
        line(text("   Try: ", "cyan"), finding.advice)
    if (more := len(found.findings) - _MOST_FINDINGS) > 0:
        line(f"--json has {more} smaller findings.")
    notes(found.remarks)


def _layer(layer: Layer) -> Row:
    counts = "?" if layer.flops is None else format_flops(layer.flops), size(layer.bytes)
    return [
        *(layer.block.replace("*", layer.repeat), " ".join(layer.ops) or layer.name),
        *(layer.precision, " ".join(map(format_shape, layer.shapes)), ms(layer.ms), *counts),
        *(layer.bound, _share(layer.limit_ms, layer.ms)),
    ]


def layers(found: Explanation) -> None:
    _heading(found)
    columns = ["block", "nodes", "type", "result", "ms>", "FLOPs>", "bytes>", "bound", "of it>"]
    line()
    table(columns, map(_layer, found.layers))
    notes(found.remarks)


def contrast(found: ExplainedPair, whole: bool) -> None:
    for side in (found.baseline, found.candidate):
        _heading(side)
    blocks = [(b.name or "(no block)", b.baseline_ms, b.candidate_ms) for b in found.blocks]
    changes = [(each.label, each.baseline_ms, each.candidate_ms) for each in found.layers]
    for title, rows, most in (("block", blocks, 10), ("layers", changes, 5)):
        cells: list[Row] = [[name, ms(a), ms(b), f"{b - a:+.4f}"] for name, a, b in rows]
        section([title, "first ms>", "second ms>", "change>"], cells if whole else cells[:most])
    line()
    notes(dict.fromkeys([*found.baseline.notes, *found.candidate.notes]))
    line("These are single measurements. trtq compare gives a verdict.")
