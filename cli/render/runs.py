"""Runs and jobs, for people."""

import math
from collections import Counter
from collections.abc import Mapping, Sequence
from itertools import islice

from rich.text import Text

from trtq.cli.render import terminal
from trtq.cli.render.accuracy import accuracy_facts
from trtq.cli.render.metrics import metric_facts
from trtq.cli.render.terminal import Printable, facts, line, notes, section, status, table, text
from trtq.service.cells import by_cell
from trtq.shared.errors import Exit
from trtq.shared.formats.grammar import Shape, format_shapes
from trtq.shared.model.measurements import Benchmark, Energy, Environment, Summary
from trtq.shared.model.requirements import format_metrics
from trtq.shared.model.results import LIVE, Job, Naming, Run, Support, run_status
from trtq.shared.model.runtimes import RUNTIMES
from trtq.shared.stats.headline import level_of, standing_benchmarks
from trtq.shared.text import counted, lines, quoted
from trtq.shared.units import format_joules, format_ms, format_seconds, format_size

_TOP_LAYERS = 5
_MOST_OUTPUTS = 6
_HISTOGRAM_BINS = 32


def run_or_job(found: Run | Job) -> None:
    if isinstance(found, Job):
        job(found)
        return
    if found.decision:
        from trtq.cli.render.decisions import render_stored

        render_stored(found.decision)
        return
    if (
        len(found.jobs) <= 2 and len({(j.cell, j.round) for j in found.jobs}) == 1
    ) or found.kind == "check":
        for each in found.jobs:
            job(each)
            line()
    elif found.jobs:
        cells(found.jobs)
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
        _naming(found.naming)
    if (error := found.error) and found.status not in LIVE:
        line(text("No decision: ", "yellow"), error.message)
        line("Try: ", error.hint or f"trtq retry {found.id[:8]}")


def _naming(naming: Naming) -> None:
    name = naming.name
    if naming.moved is None:
        line(f"The name '{name}' moves once the run has succeeded.")
    elif naming.moved:
        line(f"The name '{name}' moved here, as {name}@{naming.version}.")
    else:
        line(text(f"The name '{name}' did not move: ", "bold red"), naming.reason or "")
    if naming.lost_gpus:
        notes([f"It has no engine for {', '.join(naming.lost_gpus)} any more."])


def job(job: Job) -> None:
    where = f" on {job.worker}" if job.worker else ""
    took = f" in {format_seconds(job.seconds)}" if job.seconds is not None else ""
    line(text(f"{job.kind} {job.id[:8]} ", "bold"), status(job.headline), took, where)
    runtime = job.toolchain.name if job.toolchain else None
    if job.benchmark and not job.toolchain:
        runtime = f"onnxruntime {job.benchmark.environment.runtime_version}"
    rows: list[tuple[str, Printable | None]] = [
        ("runtime", runtime and f"{runtime}, {job.precision}")
    ]
    if engine := job.engine:
        origin = (
            "reused" if engine.reused else f"built in {format_seconds(engine.build_seconds or 0)}"
        )
        if job.kind == "refit":
            origin = f"refitted from {engine.parent_id[:8] if engine.parent_id else 'a file'}"
        stripped = ", without its weights" * (not engine.has_weights)
        rows.append(("engine", f"{engine.id[:8]}, {format_size(engine.bytes)}, {origin}{stripped}"))
    if job.found_wrong_by not in (None, job.id):
        rows.append(("wrong", text(f"job {job.found_wrong_by:.8} found its engine wrong", "red")))
    rows.append(("progress", " > ".join(step.name for step in job.progress)))
    rows.append(("cache", ", ".join(f"{use.kind} {use.state}" for use in job.caches)))
    if job.benchmark:
        rows.append(("shapes", format_shapes(job.benchmark.shapes)))
    rows.append(("generated", quoted(job.generated_inputs)))
    rows.append(("outputs", _some_shapes(job.output_shapes)))
    if job.accuracy:
        rows += accuracy_facts(job.accuracy)
        rows += metric_facts(job.accuracy)
    if job.benchmark:
        rows += _benchmark_facts(job.benchmark)
    rows += [("note", note) for note in job.notes]
    if (error := job.error) and not (job.support and job.support.errors):
        failed = job.status == "failed"
        rows.append(("error" if failed else "reason", text(error.message, "red" if failed else "")))
        rows.append(("try", error.hint and error.hint.replace(" ID ", f" {job.id[:8]} ")))
        if failed:
            from trtq.service.decisions.registry import next_steps

            rows += [
                ("or", f"trtq {k} {job.id[:8]} to {what}")
                for k, what in next_steps(job, None).items()
            ]
        if error.signal:
            rows.append(("log", lines(*error.log_tail[-5:])))
    facts(rows)
    if job.support:
        _support(job.support)
    if job.benchmark:
        _latencies(job.benchmark)


def _some_shapes(shapes: Mapping[str, Shape]) -> str:
    """A decoder has two outputs for each of its layers."""
    more = len(shapes) - _MOST_OUTPUTS
    shown = format_shapes(dict(islice(shapes.items(), _MOST_OUTPUTS)))
    return shown + f", and {more} more" * (more > 0)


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


def _benchmark_facts(benchmark: Benchmark) -> list[tuple[str, Printable | None]]:
    mode, memory = benchmark.mode, benchmark.memory
    how = [f"{counted(benchmark.iterations, 'sample')} in {benchmark.sampling_seconds:.2f} s"]
    if RUNTIMES[benchmark.runtime].on_gpu:
        how += ["CUDA graph" if mode.cuda_graph else "no CUDA graph"]
        how += [
            "with copies" if mode.include_copies else "no copies",
            counted(mode.streams, "stream"),
        ]
    qps = benchmark.throughput_qps
    latency = f"{format_ms(benchmark.median_ms)} ms median, {format_ms(benchmark.p99_ms)} ms p99"
    percentiles = (f"{format_ms(ms)} ms p{p}" for p, ms in benchmark.percentiles.items())
    sizes = [format_size(memory.total), format_size(memory.activations)] if memory else []
    return [
        ("latency", text(latency, "bold")),
        ("percentiles", ", ".join(percentiles)),
        ("throughput", f"{qps:,.{0 if qps > 100 else 2}f} queries/s"),
        ("mode", ", ".join(how)),
        ("device", _device(benchmark.environment)),
        ("memory", ", of which activations ".join(sizes)),
        ("energy", _energy(benchmark.energy) if benchmark.energy else None),
        *(("warning", text(warning, "yellow")) for warning in benchmark.warnings),
    ]


def _energy(energy: Energy) -> str:
    each = f" at batch {energy.batch}" * (energy.batch > 1)
    return (
        f"{format_joules(energy.joules_per_sample)} a sample{each}, "
        f"{energy.watts:.0f} W over {energy.seconds:.1f} s"
    )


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
        [name, *(format_ms(getattr(summary, c)) for c in columns), f"{summary.variation:.1%}"]
        for name, summary in series.items()
        if summary
    ]
    section(["ms", *(f"{column}>" for column in columns), "variation>"], rows)


def histogram(samples: dict[str, list[float]]) -> None:
    """The bulk of the total latency, beyond which a few samples would take all the room."""
    from trtq.shared.stats.headline import bulk_of

    parts = [samples[name] for name in ("h2d", "compute", "d2h") if name in samples]
    bulk = bulk_of(sorted(map(sum, zip(*parts, strict=True))))
    shown = bulk.samples
    low, high = shown[0], shown[-1]
    bins = min(len(set(shown)), _HISTOGRAM_BINS)
    counts = Counter(min(int((ms - low) / (high - low or 1) * bins), bins - 1) for ms in shown)
    glyphs = " ▁▂▃▄▅▆▇█" if terminal.console().encoding.startswith("utf") else " .:-=+*%#"
    bars = "".join(glyphs[math.ceil(8 * counts[i] / max(counts.values()))] for i in range(bins))
    line()
    end = f" {format_ms(high)} ms" + f", then stalls: p99 is {format_ms(bulk.p99)}" * bulk.cut_short
    facts([("to p99", Text.assemble(f"{format_ms(low)} ", (bars, "cyan"), end))])


def layers(benchmark: Benchmark, everything: bool) -> None:
    total = sum(layer.ms for layer in benchmark.layers)
    if not total:
        return
    ranked = sorted(benchmark.layers, key=lambda layer: -layer.ms)
    shown = ranked if everything else ranked[:_TOP_LAYERS]
    rows = [[format_ms(layer.ms), f"{layer.ms / total:.1%}", layer.name] for layer in shown]
    section(["ms>", "share>", f"slowest of {counted(len(ranked), 'layer')}"], rows)


def _support(support: Support) -> None:
    verdict = text("supported", "green") if support.supported else text("not supported", "bold red")
    counts = (
        f": {support.supported_subgraphs} supported and "
        f"{support.unsupported_subgraphs} unsupported subgraphs"
    )
    rows: list[tuple[str, Printable | None]] = [("model", Text.assemble(verdict, counts))]
    for subgraph in support.subgraphs:
        nodes = subgraph.nodes
        shown = (
            ", ".join(nodes)
            if len(nodes) <= 12
            else f"{nodes[0]} … {nodes[-1]} ({len(nodes)} nodes)"
        )
        rows.append(("supported" if subgraph.supported else "unsupported", shown))
    rows += [(f"node {e.node} ({e.op})" if e.node else "model", e.message) for e in support.errors]
    facts(rows)


def cells(jobs: Sequence[Job]) -> None:
    """One row for each variant of a run, over all its rounds."""
    where = ["cell", "job", "status", "worker", "gpu", "runtime"]
    figures = ["rounds>", "median ms>", "range", "queries/s>", "verified", "metrics", "engine>"]
    table([*where, *figures], map(_cell_row, by_cell(jobs).values()))
    problems = {
        (j.cell, j.error.message): j
        for j in jobs
        if j.error and j.error.kind != "dependency_failed"
    }
    for (_, message), each in problems.items():
        line(f"{each.kind} {each.id[:8]} ", status(each.status), f": {message}")


def _cell_row(jobs: Sequence[Job]) -> list[Printable]:
    from trtq.service.rounds.evidence import Evidence

    def distinct(values: object) -> str:
        return ", ".join(dict.fromkeys(filter(None, values)))  # type: ignore[call-overload]

    measured = standing_benchmarks(jobs)
    medians = [benchmark.median_ms for benchmark in measured]
    checks = {job.accuracy.passed for job in jobs if job.accuracy}
    checks |= {False for job in jobs if job.found_wrong_by}
    engine = next((job.engine for job in jobs if job.engine), None)
    return [
        jobs[0].cell,
        next((job for job in jobs if job.benchmark), jobs[0]).id[:8],
        status(run_status(job.status for job in jobs)),
        distinct(job.worker for job in jobs),
        distinct(job.gpu for job in jobs),
        distinct(job.toolchain and job.toolchain.name for job in jobs) or jobs[0].runtime,
        str(len({job.round for job in jobs})),
        format_ms(level_of(medians)) if medians else "",
        f"{format_ms(min(medians))} to {format_ms(max(medians))}" if len(medians) > 1 else "",
        f"{level_of(b.throughput_qps for b in measured):,.0f}" if measured else "",
        "" if not checks else "wrong" if False in checks else "no" if None in checks else "yes",
        format_metrics(Evidence("", jobs=tuple(jobs)).key_metrics),
        format_size(engine.bytes) if engine else "",
    ]


def job_list(jobs: Sequence[Job]) -> None:
    rows: list[list[Printable]] = [
        [
            each.id[:8],
            each.run_id[:8],
            each.kind,
            status(each.headline),
            each.model,
            each.toolchain.name if each.toolchain else each.runtime,
            format_ms(each.benchmark.median_ms) if each.benchmark else "",
            each.worker or "",
            f"{each.created_at.astimezone():%m-%d %H:%M}",
        ]
        for each in jobs
    ]
    headers = [
        "job",
        "run",
        "kind",
        "status",
        "model",
        "runtime",
        "median ms>",
        "worker",
        "created",
    ]
    table(headers, rows, empty="No jobs. Try: trtq submit MODEL")
