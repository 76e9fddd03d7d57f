"""Repairs and shrunk models, for people."""

from trtq.cli.render.terminal import Printable, facts, line, table, text
from trtq.shared.model.repairs import Necessity, Repair
from trtq.shared.model.shrinking import Shrinking
from trtq.shared.text import counted
from trtq.shared.units import format_ms

_MOST_NODES = 20


def repair(result: Repair, writing: bool) -> None:
    word = result.headline
    style = {"repaired": "green", "broken": "bold red"}.get(word, "yellow")
    line(text(word, style), ": ", result.reason)
    if result.nodes:
        line()
        rows: list[list[Printable]] = [
            [
                node.name,
                node.op,
                f"{node.peak:.3g}" if node.peak else "",
                f"{node.error:.2g}" if node.error and not node.peak else "",
                text(node.why, "yellow" if node.need == Necessity.UNTESTED else ""),
            ]
            for node in result.nodes
        ]
        table(["kept in fp32", "op", "largest value>", "own error>", "why"], rows, indent=2)
    _times(result)
    line()
    for note in result.notes:
        line(text("Note: ", "yellow"), note)
    short = result.id[:8]
    if result.config:
        line("This --config file repeats it:")
        line()
        for row in result.config.splitlines():
            line("  ", row)
        line()
        if not writing:
            line(f"Write it with: trtq download {short} --part config -o repair.toml")
    if result.engine_id:
        line(f"Get the engine with: trtq download {short} -o model.plan")
    if result.shrinkable:
        line(f"Try: trtq shrink {result.job_id[:8]} -o small.onnx")
    elif result.outcome == "fp32_fails":
        line("Try: a --require that the fp32 engine meets")
    line(f"It took {counted(result.builds, 'build')}.")


def _times(result: Repair) -> None:
    times = {
        f"{result.precision}, which fails": result.narrow_ms,
        "repaired": result.repaired_ms,
        "fp32": result.fp32_ms,
    }
    ours = result.repaired_ms
    rows = [
        [name, format_ms(ms), f"{ours / ms:.2f}×" if ours and name != "repaired" else ""]
        for name, ms in times.items()
        if ms
    ]
    if rows:
        line()
        table(["engine", "median ms>", "the repaired one takes>"], rows, indent=2)


def shrinking(result: Shrinking, writing: bool) -> None:
    line(text(result.headline, "green" if result.files else "yellow"), ": ", result.reason)
    if result.nodes:
        line()
        rows = [[node.name, node.op] for node in result.nodes[:_MOST_NODES]]
        if more := len(result.nodes) - len(rows):
            rows.append([f"and {more:,} more", ""])
        table(["node", "op"], rows, indent=2)
        line()
        facts([("error", result.problem), ("replaced", ", ".join(result.anonymized or ()))])
    line()
    for note in result.notes:
        line(text("Note: ", "yellow"), note)
    if result.files and not writing:
        line(f"Write its files with: trtq download {result.id[:8]} -o small.onnx")
    line(f"It took {counted(result.builds, 'build')}.")
