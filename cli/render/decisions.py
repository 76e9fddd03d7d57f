"""Comparisons, suites, sweeps, bisections and locations, for people."""

from trtq.cli.render import mending
from trtq.cli.render.metrics import both_sides
from trtq.cli.render.sweeps import render_sweep
from trtq.cli.render.terminal import STYLES, Printable, facts, line, table, text
from trtq.shared.errors import Exit
from trtq.shared.model.decisions import (
    Bisection,
    Comparison,
    Decision,
    Interval,
    Location,
    Side,
    SuiteResult,
    Sweep,
    exit_code_of,
    read_decision,
)
from trtq.shared.model.repairs import Repair
from trtq.shared.model.requirements import format_metrics
from trtq.shared.model.results import Run
from trtq.shared.model.shrinking import Shrinking
from trtq.shared.text import counted
from trtq.shared.units import format_change, format_interval, format_ms, format_seconds, format_size

_MOST_LAYERS = 5
_MOST_EXPLAINED = 20
_TENSORS_AROUND = 3
_OUTCOMES = {"good": "green", "bad": "bold red"}


def render_decision(run: Run) -> None:
    if run.decision:
        render(read_decision(run.decision))


def render(decision: Decision, writing: bool = False) -> None:
    """`writing` says that the command writes the decision's files, so nobody is told how to."""
    match decision:
        case Comparison():
            _comparison(decision)
        case SuiteResult():
            _suite(decision)
        case Sweep():
            render_sweep(decision)
        case Bisection():
            _bisection(decision)
        case Location():
            _location(decision)
        case Repair():
            mending.repair(decision, writing)
        case Shrinking():
            mending.shrinking(decision, writing)
    if decision.id:
        line(text(f"Saved as run {decision.id[:8]}.", "dim"))


def verdict(name: str) -> Printable:
    return text(name, (STYLES | _OUTCOMES).get(name, "yellow"))


def ms(value: float | None) -> str:
    return "" if value is None else format_ms(value)


def percent(change: float | None) -> str:
    return "" if change is None else format_change(change)


def span(interval: Interval | None) -> str:
    return format_interval(interval) if interval else ""


def _notes(notes: tuple[str, ...]) -> None:
    for note in notes:
        line(text("Note: ", "yellow"), note)


def _side(role: str, side: Side) -> list[Printable]:
    outputs = {True: "verified", False: "wrong", None: ""}[side.verified]
    return [
        side.label if side.label.startswith(role) else f"{role} {side.label}",
        ms(side.ms),
        str(len(side.rounds)),
        str(sum(side.set_aside.values()) or ""),
        "" if side.build_seconds is None else format_seconds(side.build_seconds),
        "" if side.engine_bytes is None else format_size(side.engine_bytes),
        "" if side.memory_bytes is None else format_size(side.memory_bytes),
        outputs,
    ]


def _comparison(result: Comparison) -> None:
    line(verdict(result.verdict), ": ", result.reason)
    line()
    table(
        ["", "ms>", "rounds>", "set aside>", "build>", "engine>", "GPU memory>", "outputs"],
        [_side("baseline", result.baseline), _side("candidate", result.candidate)],
        indent=2,
    )
    both_sides(result.baseline, result.candidate)
    _why(result)
    line()
    _notes(result.notes)
    other_model = any(difference.group == "model" for difference in result.differences)
    if result.verdict == "broken" and other_model and not result.candidate.failure:
        line("If the model is meant to give other outputs, add --ignore-outputs.")


def _why(result: Comparison) -> None:
    if result.differences:
        line()
        rows = [[d.name, d.baseline, d.candidate] for d in result.differences]
        table(["what differs", "baseline", "candidate"], rows, indent=2)
    if result.layers and result.times_differ and result.verdict != "same":
        line()
        rows = [
            [ms(g.baseline_ms), ms(g.candidate_ms), f"{g.share:.0%}", g.label]
            for g in result.layers[:_MOST_LAYERS]
        ]
        rows += [["", "", f"{part.share:.0%}", part.label] for part in result.beyond(_MOST_LAYERS)]
        headers = ["baseline ms>", "candidate ms>", "of the change>", "layers that moved most"]
        table(headers, rows, indent=2)
        facts([("note", result.layer_caveat)])


def _suite(result: SuiteResult) -> None:
    cells = result.worst_first
    rows: list[list[Printable]] = [
        [
            c.name,
            verdict(c.verdict),
            ms(c.baseline_ms),
            ms(c.ms),
            percent(c.change),
            span(c.interval),
            str(c.rounds or ""),
            str(c.builds or ""),
            format_metrics(c.comparison.baseline.key_metrics if c.comparison else {}),
            format_metrics(c.key_metrics),
        ]
        for c in cells
    ]
    times = ["baseline ms>", "ms>", "change>", "interval", "rounds>", "builds>"]
    table(["cell", "verdict", *times, "baseline metrics", "metrics"], rows)
    line()
    settled = "new" if result.sets_baselines and not result.trial else None
    open_cells = [cell for cell in cells if exit_code_of(cell.verdict) and cell.verdict != settled]
    regressed = [cell for cell in open_cells if exit_code_of(cell.verdict) == Exit.REGRESSION]
    for cell in open_cells[:_MOST_EXPLAINED]:
        line(text(f"{cell.name}: ", "bold"), cell.reason)
        if (found := cell.comparison) and exit_code_of(cell.verdict) == Exit.REGRESSION:
            layers = [("layers", f"{g.label} ({g.share:.0%} of the change)") for g in found.layers]
            changes = [(d.name, f"{d.baseline} -> {d.candidate}") for d in found.differences]
            facts(changes + layers[:1])
    if len(open_cells) > _MOST_EXPLAINED:
        line(f"--json and --markdown explain the other {len(open_cells) - _MOST_EXPLAINED}.")
    if result.trial:
        line("This was a trial: the baselines and the history are as they were.")
    elif settled and (new := result.counts.get(settled)):
        line(
            f"This run becomes the baseline of {counted(new, 'cell')} that had none to be judged by."
        )
    if any(cell.comparison and not cell.comparison.candidate.failure for cell in regressed):
        when = " once it is merged" * result.trial
        line(f"To accept a change{when}: trtq baseline promote {result.id[:8]} --cell NAME")
    _notes(result.notes)
    counts = ", ".join(f"{count} {name}" for name, count in result.counts.items())
    line(text(f"Suite {result.title}: ", "bold"), counts, ".")


def _bisection(result: Bisection) -> None:
    probes = {probe.toolchain: probe for probe in result.probes}
    rows: list[list[Printable]] = [[result.toolchains[0], "reference", "", "", "", ""]]
    for name in result.toolchains[1:]:
        if probe := probes.get(name):
            found = probe.comparison
            figures = [
                percent(found.change),
                span(found.interval),
                str(len(found.candidate.rounds)),
            ]
            rows.append([name, verdict(probe.outcome), found.verdict, *figures])
        else:
            rows.append([name, text("not tried", "dim"), "", "", "", ""])
    table(["toolchain", "", "verdict", "change>", "interval", "rounds>"], rows)
    line()
    line(result.reason)
    if result.first_bad:
        _why(probes[result.first_bad].comparison)
        line()


def _location(result: Location) -> None:
    line(result.reason)
    if result.first:
        index = result.tensors.index(result.first)
        near = result.tensors[max(index - _TENSORS_AROUND, 0) : index + _TENSORS_AROUND + 1]
        rows: list[list[Printable]] = [
            [
                check.tensor,
                check.node,
                check.op,
                "" if check.relative_error is None else f"{check.relative_error:.2g}",
                text("right", "green") if check.passed else text(check.problem or "", "red"),
            ]
            for check in near
        ]
        line()
        table(["tensor", "node", "op", "relative error>", ""], rows, indent=2)
        line()
