"""Suites, with their baselines, histories and schedules, for people."""

from collections import Counter
from collections.abc import Sequence

from trtq.cli.render import terminal
from trtq.cli.render.terminal import Printable, line, ms, percent, span, table, text, verdict, when
from trtq.service.decisions.suite.result import SuiteResult
from trtq.service.rounds.evidence import tally
from trtq.shared.errors import Exit
from trtq.shared.model.decisions import exit_code_of
from trtq.shared.model.estimates import WorkEstimate
from trtq.shared.model.requirements import format_metrics
from trtq.shared.model.suites import Baseline, History, HistoryPoint, Schedule
from trtq.shared.text import counted

_MOST_EXPLAINED = 20


def work(estimate: WorkEstimate) -> None:
    rows = [[c.name, str(c.builds), str(c.measurements), c.why] for c in estimate.cells]
    table(["cell", "builds>", "measurements>", ""], rows)
    line()
    line(estimate.describe())


def suite(result: SuiteResult) -> None:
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
            terminal.facts(changes + layers[:1])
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
    terminal.notes(result.notes)
    line(text(f"Suite {result.title}: ", "bold"), tally(result.counts), ".")


def baselines(found: Sequence[Baseline]) -> None:
    rows = [
        [
            b.name,
            b.cell,
            (b.job_id or b.run_id)[:8],
            when(b.set_at),
            b.user,
            "" if b.current else "ended",
            b.note,
        ]
        for b in found
    ]
    none = "No baseline. Set one with: trtq baseline set NAME ID"
    table(["name", "cell", "id", "set", "by", "", "note"], rows, empty=none)


def promoted(new: Sequence[Baseline]) -> None:
    run, suite = new[0].run_id, new[0].name
    now = "was already" if all(baseline.replaces == run for baseline in new) else "is now"
    line(f"Run {run[:8]} {now} the baseline of {counted(len(new), 'cell')} of {suite}.")
    replaced = Counter(
        baseline.replaces for baseline in new if baseline.replaces not in (None, run)
    )
    for old, cells in replaced.items():
        line(f"It replaces run {str(old)[:8]} in {counted(cells, 'cell')}.")
    if replaced:
        line("To go back: trtq baseline promote ID, with --cell NAME for only some cells.")


def cells(latest: Sequence[HistoryPoint]) -> None:
    rows: list[list[Printable]] = [
        [p.suite, p.cell, when(p.at), verdict(p.verdict), ms(p.ms)] for p in latest
    ]
    none = "No history. It starts with: trtq suite run FILE"
    table(["suite", "cell", "last run", "verdict", "ms>"], rows, empty=none)


def history(found: History) -> None:
    from trtq.service.suites.history import open_alarm

    line(text(f"{found.cell}, in suite {found.suite}", "bold"))
    if alarm := open_alarm(found):
        since = "in the newest run," if alarm is found.points[-1] else "since run"
        line(verdict(alarm.verdict), f" {since} {alarm.run_id[:8]}: trtq show {alarm.run_id[:8]}")
    shifts = {shift.run_id: shift for shift in found.shifts}
    rows: list[list[Printable]] = []
    breaks = found.in_another_state
    for point in found.points:
        marks = ["baseline"] * (point.run_id == found.baseline_run_id)
        marks += ["another GPU state, not compared with the run above"] * (point.run_id in breaks)
        if shift := shifts.get(point.run_id):
            marks.append(f"level shift {percent(shift.change)} ({span(shift.interval)})")
            marks += [f"in commits {shift.commits}"] * bool(shift.commits)
        interval = " to ".join(map(ms, point.interval_ms or ()))
        figures = ms(point.ms), interval, verdict(point.verdict)
        built = point.toolchain or "", (point.commit or "")[:12]
        remarks = text(", ".join(marks), "bold" if shift else "")
        rows.append([when(point.at), point.run_id[:8], *figures, *built, remarks])
    table(["when", "run", "ms>", "interval", "verdict", "runtime", "commit", ""], rows)
    if drift := found.drift:
        change = f", {percent(drift.change)} ({span(drift.interval)})."
        first = "From the first runs" + " in this GPU state" * bool(breaks)
        to = "latest" if found.points[-1].rounds else "last that was measured"
        trend = drift.verdict if alarm else verdict(drift.verdict)
        line(f"{first} to the {to}: ", trend, change)


def schedules(found: Sequence[Schedule]) -> None:
    rows = [
        [
            s.name,
            s.cron,
            s.timezone,
            when(s.next_at),
            (s.last_run_id or "")[:8],
            s.file + " (--rebuild)" * s.rebuild,
            s.last_error or "",
        ]
        for s in found
    ]
    headers = ["name", "cron", "zone", "next, local time", "last run", "file", "last error"]
    table(headers, rows, empty='No schedule. Add one with: trtq schedule add FILE "0 2 * * *"')
