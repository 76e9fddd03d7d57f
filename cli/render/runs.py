"""Runs and jobs, for people."""

import math
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence

from rich.text import Text

from trtq.cli.render import terminal
from trtq.cli.render.accuracy import accuracy_facts
from trtq.cli.render.points import points
from trtq.cli.render.terminal import (
    Fact,
    Row,
    facts,
    line,
    ms,
    notes,
    section,
    size,
    status,
    table,
    text,
)
from trtq.service.cells import by_cell
from trtq.service.figures import Cell
from trtq.shared.errors import Exit
from trtq.shared.formats.grammar import format_some_shapes
from trtq.shared.model.measurements import Benchmark, Environment, Summary
from trtq.shared.model.requirements import format_metrics
from trtq.shared.model.results import LIVE, Job, Naming, Run, Support
from trtq.shared.model.runtimes import RUNTIMES
from trtq.shared.stats.headline import bulk_of
from trtq.shared.text import counted, lines, quoted
from trtq.shared.units import format_joules, format_rate, format_seconds

_TOP_LAYERS = 5
_HISTOGRAM_BINS = 32
_VERIFIED = {True: "yes", None: "no", False: "wrong"}


def run_or_job(found: Run | Job) -> None:
    if isinstance(found, Job):
        job(found)
        return
    if found.decision:
        from trtq.cli.commands.deciding import render_stored

        render_stored(found.decision)
        return
    one_round = len(found.jobs) <= 2 and len({(j.cell, j.round) for j in found.jobs}) == 1
    if one_round or found.kind == "check":
        for each in found.jobs:
            job(each)
            line()
    elif found.jobs:
        cells(found.jobs)
        for name, own in by_cell(found.jobs).items():
            points(Cell(name, own), name)
        line()
    notes(found.notes)
    title = f"Run {found.id[:8]} ({found.name}) "
    if found.status == "succeeded" and any(each.found_wrong_by for each in found.jobs):
        line(title, text("has a wrong engine", "bold red"), ".")
    elif found.unproven and found.exit_code == Exit.UNDECIDED:
        line(title, text("is not verified", "yellow"), f": {found.unproven}")
    else:
        line(title, status(found.status), ".")
    if found.naming:
        naming(found.naming)
    if (error := found.error) and found.status not in LIVE:
        line(text("No decision: ", "yellow"), error.message)
        line("Try: ", error.hint or f"trtq retry {found.id[:8]}")


def naming(outcome: Naming) -> None:
    name = outcome.name
    if outcome.moved is None:
        line(f"The name '{name}' moves once the run has succeeded.")
    elif outcome.moved:
        line(f"The name '{name}' moved here, as {name}@{outcome.version}.")
    else:
        line(text(f"The name '{name}' did not move: ", "bold red"), outcome.reason or "")
    if outcome.lost_gpus:
        notes([f"It has no engine for {', '.join(outcome.lost_gpus)} any more."])


def job(job: Job) -> None:
    where = f" on {job.worker}" if job.worker else ""
    took = f" in {format_seconds(job.seconds)}" if job.seconds is not None else ""
    line(text(f"{job.kind} {job.id[:8]} ", "bold"), status(job.headline), took, where)
    facts(_job_facts(job))
    if job.support:
        _support(job.support, job.error.hint if job.error else None)
    if job.benchmark:
        _latencies(job.benchmark)
    points(Cell(job.cell, [job]))


def _job_facts(job: Job) -> Iterator[Fact]:
    if job.toolchain or job.benchmark:
        yield "runtime", f"{Cell(job.cell, [job]).runtime}, {job.precision}"
    if engine := job.engine:
        seconds = format_seconds(engine.build_seconds or 0)
        origin = "reused" if engine.reused else f"built in {seconds}"
        if job.kind == "refit":
            origin = f"refitted from {engine.parent_id[:8] if engine.parent_id else 'a file'}"
        stripped = ", without its weights" * (not engine.has_weights)
        yield "engine", f"{engine.id[:8]}, {size(engine.bytes)}, {origin}{stripped}"
    if job.found_wrong_by not in (None, job.id):
        yield "wrong", text(f"job {job.found_wrong_by:.8} found its engine wrong", "red")
    yield "progress", " > ".join(step.name for step in job.progress)
    yield "cache", ", ".join(f"{use.kind} {use.state}" for use in job.caches)
    yield "shapes", format_some_shapes(job.benchmark.shapes) if job.benchmark else None
    yield "generated", quoted(job.generated_inputs)
    yield "outputs", format_some_shapes(job.output_shapes)
    if job.accuracy:
        yield from accuracy_facts(job.accuracy)
    if job.benchmark:
        yield from _benchmark_facts(job.benchmark)
    yield from (("note", note) for note in job.notes)
    if (error := job.error) and not (job.support and job.support.errors):
        failed = job.status == "failed"
        yield "error" if failed else "reason", text(error.message, "red" if failed else "")
        yield "try", error.hint and error.hint.replace(" ID ", f" {job.id[:8]} ")
        if failed and not job.files_deleted:
            from trtq.service.decisions.registry import next_steps

            for kind, what in next_steps(job, None).items():
                yield "or", f"trtq {kind} {job.id[:8]} to {what}"
        if error.signal:
            yield "log", lines(*error.log_tail[-5:])


def _device(environment: Environment) -> str:
    if environment.gpu is None:
        return environment.cpu
    readings = (
        (environment.sm_clock_mhz, "MHz"),
        (environment.temperature_c, "°C"),
        (environment.power_w, "W"),
    )
    state = [f"{value:.0f} {unit}" for value, unit in readings if value is not None]
    return ", ".join([environment.gpu, f"driver {environment.driver}", *state])


def _benchmark_facts(benchmark: Benchmark) -> Iterator[Fact]:
    mode, qps = benchmark.mode, benchmark.throughput_qps
    latency = f"{ms(benchmark.median_ms)} ms median, {ms(benchmark.p99_ms)} ms p99"
    yield "latency", text(latency, "bold")
    yield "percentiles", ", ".join(f"{ms(t)} ms p{p}" for p, t in benchmark.percentiles.items())
    yield "throughput", f"{format_rate(qps)} queries/s"
    how = [f"{counted(benchmark.iterations, 'sample')} in {benchmark.sampling_seconds:.2f} s"]
    if RUNTIMES[benchmark.runtime].on_gpu:
        how.append("CUDA graph" if mode.cuda_graph else "no CUDA graph")
        how.append("with copies" if mode.include_copies else "no copies")
        how.append(counted(mode.streams, "stream"))
    yield "mode", ", ".join(how)
    yield "device", _device(benchmark.environment)
    if memory := benchmark.memory:
        yield "memory", f"{size(memory.total)}, of which activations {size(memory.activations)}"
    if energy := benchmark.energy:
        each = " a sample" + f" at batch {energy.batch}" * (energy.batch > 1)
        power = f"{energy.watts:.0f} W over {energy.seconds:.1f} s"
        yield "energy", f"{format_joules(energy.joules_per_sample)}{each}, {power}"
    yield from (("warning", text(warning, "yellow")) for warning in benchmark.warnings)


def _latencies(benchmark: Benchmark) -> None:
    columns = [name for name in Summary.model_fields if name != "variation"]
    series = {
        "compute": benchmark.compute,
        "enqueue": benchmark.enqueue,
        "copy in": benchmark.h2d,
        "copy out": benchmark.d2h,
        "total": benchmark.latency,
    }
    rows = [
        [name, *(ms(getattr(summary, c)) for c in columns), f"{summary.variation:.1%}"]
        for name, summary in series.items()
        if summary
    ]
    section(["ms", *(f"{column}>" for column in columns), "variation>"], rows)


def histogram(samples: dict[str, list[float]]) -> None:
    """The bulk of the total latency, beyond which a few samples would take all the room."""
    parts = [samples[name] for name in ("h2d", "compute", "d2h") if name in samples]
    bulk = bulk_of(sorted(map(sum, zip(*parts, strict=True))))
    shown = bulk.samples
    low, high = shown[0], shown[-1]
    bins = min(len(set(shown)), _HISTOGRAM_BINS)
    counts = Counter(min(int((t - low) / (high - low or 1) * bins), bins - 1) for t in shown)
    glyphs = " ▁▂▃▄▅▆▇█" if terminal.console().encoding.startswith("utf") else " .:-=+*%#"
    bars = "".join(glyphs[math.ceil(8 * counts[i] / max(counts.values()))] for i in range(bins))
    line()
    end = f" {ms(high)} ms" + f", then stalls: p99 is {ms(bulk.p99)}" * bulk.cut_short
    facts([("to p99", Text.assemble(f"{ms(low)} ", (bars, "cyan"), end))])


def layers(benchmark: Benchmark, everything: bool) -> None:
    total = sum(layer.ms for layer in benchmark.layers)
    if not total:
        return
    ranked = sorted(benchmark.layers, key=lambda layer: -layer.ms)
    shown = ranked if everything else ranked[:_TOP_LAYERS]
    rows = [[ms(layer.ms), f"{layer.ms / total:.1%}", layer.name] for layer in shown]
    section(["ms>", "share>", f"slowest of {counted(len(ranked), 'layer')}"], rows)


def _support(support: Support, hint: str | None) -> None:
    verdict = text("supported", "green") if support.supported else text("not supported", "bold red")
    fine = sum(len(subgraph.nodes) for subgraph in support.subgraphs if subgraph.supported)
    after = ", after lowering" * bool(support.lowered)
    good, bad = support.supported_subgraphs, support.unsupported_subgraphs
    parts = f": {good} supported and {bad} unsupported subgraphs"
    rows: list[Fact] = [("model", Text.assemble(verdict, after, parts))]
    rows += [("lowered", f"{', '.join(nodes)} ({name})") for name, nodes in support.lowered.items()]
    for (op, message), nodes in support.by_cause.items():
        rows.append(("unsupported", f"{', '.join(nodes)}{f' ({op})' * bool(op)}: {message}"))
    rows.append(("supported", counted(fine, "node")))
    if rest := support.not_reached:
        rows.append(("not reached", f"{counted(len(rest), 'node')}, from {rest[0]} on"))
    facts([*rows, ("try", hint)])


def cells(jobs: Sequence[Job]) -> None:
    """One row for each variant of a run, over all its rounds."""
    where = ["cell", "job", "status", "worker", "gpu", "runtime"]
    figures = ["rounds>", "median ms>", "range", "queries/s>", "verified", "metrics", "engine>"]
    found = [Cell(name, own) for name, own in by_cell(jobs).items()]
    table([*where, *figures], map(_cell_row, found))
    for each in (job for cell in found for job in cell.problems):
        assert each.error
        line(f"{each.kind} {each.id[:8]} ", status(each.status), f": {each.error.message}")


def _distinct(values: Iterable[str | None]) -> str:
    return ", ".join(dict.fromkeys(filter(None, values)))


def _cell_row(cell: Cell) -> Row:
    from trtq.service.rounds.evidence import Evidence

    jobs, medians = cell.jobs, [benchmark.median_ms for benchmark in cell.standing]
    verified = _VERIFIED[cell.accuracy.passed] if cell.accuracy else ""
    return [
        cell.name,
        next((job for job in jobs if job.benchmark), jobs[0]).id[:8],
        status(cell.status),
        _distinct(job.worker for job in jobs),
        _distinct(job.gpu for job in jobs),
        _distinct(job.toolchain.name for job in jobs if job.toolchain) or jobs[0].runtime,
        len({job.round for job in jobs}),
        ms(cell.level("median_ms")),
        f"{ms(min(medians))} to {ms(max(medians))}" if len(medians) > 1 else "",
        format_rate(cell.level("throughput_qps") or 0) if medians else "",
        "wrong" if any(job.found_wrong_by for job in jobs) else verified,
        format_metrics(Evidence("", jobs=tuple(jobs)).key_metrics),
        size(next((job.engine.bytes for job in jobs if job.engine), None)),
    ]


def job_list(jobs: Sequence[Job]) -> None:
    what = ["job", "run", "kind", "status", "model", "runtime"]
    headers = [*what, "median ms>", "worker", "created"]
    table(headers, map(_job_row, jobs), empty="No jobs. Try: trtq submit MODEL")


def _job_row(job: Job) -> Row:
    what = job.id[:8], job.run_id[:8], job.kind, status(job.headline), job.model
    runtime = job.toolchain.name if job.toolchain else job.runtime
    median = ms(job.benchmark.median_ms) if job.benchmark else ""
    return [*what, runtime, median, job.worker, f"{job.created_at.astimezone():%m-%d %H:%M}"]
