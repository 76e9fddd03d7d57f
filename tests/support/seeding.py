"""Fills a store with finished TensorRT runs, whose medians are the recorded H200 timings.

All else about them (samples, layers, phases) is made up to fit, for pages to have something to show.
"""

import json
import time
from functools import cache
from itertools import cycle, islice
from pathlib import Path
from types import SimpleNamespace

import numpy as np
from sqlalchemy import insert

from trtq.service.decisions.bisect.result import Bisection, Probe
from trtq.service.decisions.locate.result import Location, TensorCheck
from trtq.service.decisions.suite.result import CellResult, SuiteResult
from trtq.service.decisions.sweep.result import Sweep, Trial
from trtq.shared.formats.grammar import format_shapes
from trtq.shared.model.measurements import (
    Accuracy,
    Benchmark,
    Environment,
    LayerTime,
    Mode,
    OutputCheck,
)
from trtq.shared.model.results import EngineUse, Outcome, Phase
from trtq.shared.model.routing import Gpu, Offer, Route, Toolchain
from trtq.shared.model.specs import Spec
from trtq.shared.model.suites import HistoryPoint
from trtq.shared.stats.latency import summarize
from trtq.shared.text import printable
from trtq.storage.matrix import entry_columns
from trtq.storage.plans import Decided
from trtq.storage.queue import NewJob, NewRun, new_id
from trtq.storage.tables import EventRow, JobRow, PlanRow, RunRow, SampleRow, TagRow

RECORDED = json.loads((Path(__file__).parents[1] / "data/timings.json").read_text())["rounds"]
OLD, NEW = (Toolchain(flavour="tensorrt_rtx", version=v) for v in ("1.4.0.76", "1.5.0.114"))
BERT_OLD, BERT_NEW = RECORDED["bert-6x384 1.4"], RECORDED["bert-6x384 1.5"]
H200 = "NVIDIA H200"
HOSTILE = ("<script>window.hacked=1</script>", "=cmd()", '"><img src=x onerror=hacked=1>$\\frac{$|')

_PHASES = (
    Phase(name="Parsing", depth=0, start=0, end=0.3),
    Phase(name="Building", depth=0, start=0.3, end=2.1),
    Phase(name="Optimizing graph", depth=1, start=0.4, end=1.6),
)


@cache
def benchmark_columns(ms, toolchain, gpu, layer, tensor, passed, streams, stalls=0):
    """`layer` may be several names. With no `ms`, the outputs were wrong before any was timed."""
    check = OutputCheck(name=tensor, passed=passed, relative_error=2e-4, elements=384)
    accuracy = Accuracy(passed=passed, reference="onnxruntime", rtol=0.01, outputs=[check])
    if ms is None:
        outcome = Outcome(toolchain=toolchain, accuracy=accuracy).to_json()
        untimed = dict.fromkeys(["shapes", "median_ms", "p99_ms", "throughput_qps"])
        return {"outcome": outcome, "verified": passed} | untimed, b""
    samples = (ms * np.random.default_rng(0).normal(1, 0.0026, 300)).astype("<f4")
    samples[:stalls] *= 20
    summary = summarize(samples)
    attention = max(ms - 0.3, ms / 10)
    names = [layer] if isinstance(layer, str) else layer
    times = dict.fromkeys(names, attention / len(names))
    times |= {"gemm": (ms - attention) * 0.7, "norm": (ms - attention) * 0.3}
    benchmark = Benchmark(
        runtime="tensorrt",
        median_ms=ms,
        p99_ms=summary.p99,
        throughput_qps=1000 / ms,
        iterations=len(samples),
        stable=True,
        sampling_seconds=0.2,
        mode=Mode(cuda_graph=True, include_copies=False, streams=streams, state="switched"),
        shapes={tensor: (1, 128)},
        inputs_digest="0" * 16,
        latency=summary,
        compute=summary,
        layers=[LayerTime(name=n, ms=t, mean_ms=t, sources=(n,)) for n, t in times.items()],
        environment=Environment(
            host="rack1", cpu="x86", runtime_version=toolchain.version, gpu=gpu
        ),
    )
    outcome = Outcome(toolchain=toolchain, benchmark=benchmark, accuracy=accuracy)
    columns = {
        "outcome": outcome.to_json(),
        "shapes": printable(format_shapes(benchmark.shapes)),
        "verified": passed,
        "median_ms": ms,
        "p99_ms": summary.p99,
        "throughput_qps": 1000 / ms,
    }
    return columns, samples.tobytes()


@cache
def _build(toolchain, reused):
    engine = EngineUse(
        id="e" * 16, bytes=45_000_000, sha256="0" * 64, build_seconds=2.1, reused=reused
    )
    return Outcome(toolchain=toolchain, engine=engine, phases=_PHASES).to_json()


class Seeder:
    """Collects rows, and writes them when it is left, or on `save`."""

    def __init__(self, store):
        self.store = store
        self._rows = {RunRow: [], TagRow: [], JobRow: [], SampleRow: [], EventRow: []}

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self.save()

    def save(self):
        with self.store.database.write() as session:
            for table, rows in self._rows.items():
                if rows:
                    session.connection().execute(insert(table), rows)
                rows.clear()

    def run(self, rounds=BERT_OLD[:3], *, model="bert.onnx", label=None, kind="submit", **more):
        """One run, with a build and a benchmark for each of `rounds`. Returns its id."""
        at, run_id = more.setdefault("at", time.time() - 3600), new_id()
        commit, tags = more.pop("commit", None), more.pop("tags", {})
        self._rows[TagRow] += [{"run_id": run_id, "name": k, "value": v} for k, v in tags.items()]
        self._rows[RunRow].append(
            {"id": run_id, "kind": kind, "name": printable(label or model), "submitter": "ci"}
            | {"created_at": at, "request": {}, "notes": [], "commit_sha": commit}
        )
        self.cell(run_id, rounds, model=model, **more)
        return run_id

    def cell(
        self, run_id, rounds, *, model="bert.onnx", cell="", toolchain=OLD, gpu=H200, at=None,
        precision="fp16", layer="attention", tensor="input_ids", passed=True, streams=1,
        reused=False, worker="rack1-gpu0", stalls=0, weights="a", engine_id=None,
    ):  # fmt: skip
        """`weights` tells two model files of one name apart."""
        at, entry = at or time.time() - 3600, None
        spec = {
            "model": {"name": printable(model), "files": {"model/m": weights}, "entry": "model/m"},
            "plan": {"shapes": {tensor: [1, 128]}},
            "requested": {"precision": precision} | ({"streams": streams} if streams > 1 else {}),
        }
        for number, ms in enumerate(rounds, 1):
            measured, samples = benchmark_columns(
                ms, toolchain, gpu, layer, tensor, passed, streams, stalls
            )
            common = dict.fromkeys([*measured, "depends_on", "error", "entry", "entry_facts"]) | {
                "run_id": run_id, "status": "succeeded", "ready": True, "priority": 5,
                "route": "{}", "model": printable(model), "cell": printable(cell), "round": number,
                "runtime": "tensorrt", "precision": precision, "attempts": 1, "attempts_left": 2,
                "worker": worker, "gpu": gpu, "toolchain": toolchain.name, "created_at": at,
                "engine_id": engine_id,
            }  # fmt: skip
            build = common | {"id": new_id(), "kind": "build", "spec": spec | {"kind": "build"}}
            build |= {"started_at": at + 2, "finished_at": at + 5}
            build |= {"outcome": _build(toolchain, reused)}
            benchmark = common | measured | {"id": new_id(), "depends_on": build["id"]}
            benchmark |= {"kind": "benchmark", "spec": spec | {"kind": "benchmark"}}
            benchmark |= {"started_at": at + 5.25, "finished_at": at + 7}
            if not passed:
                error = {"kind": "verification_failed", "message": f"'{tensor}' is wrong."}
                benchmark |= {"status": "failed", "error": error}
            entry = entry or entry_columns(
                SimpleNamespace(**benchmark), Outcome.model_validate(measured["outcome"])
            )
            self._rows[JobRow] += [build, benchmark | entry]
            self._rows[SampleRow].append(
                {"job_id": benchmark["id"], "series": "compute", "milliseconds": samples}
            )
            self._rows[EventRow] += [
                {"run_id": run_id, "job_id": job["id"], "at": at, "kind": "log"}
                | {"text": printable(f"Timing {layer}")}
                for job in (build, benchmark)
            ]

    def nights(self, count, rounds, start=0, **more):
        """A run of three rounds on each of `count` days, drawn in turn from `rounds`."""
        medians, first = cycle(rounds), time.time() - 40 * 86400
        return [
            self.run(list(islice(medians, 3)), at=first + day * 86400, **more)
            for day in range(start, start + count)
        ]


def offer(name="rack1-gpu0", **more):
    gpu = Gpu(
        name=H200,
        uuid=f"GPU-{name}",
        index=0,
        compute_capability="9.0",
        memory_bytes=141 << 30,
        driver="580.82",
        cuda="13.0",
    )
    return Offer(name=name, host="rack1", gpu=gpu, toolchains=(OLD, NEW), **more)


def enqueue(store, model="bert.onnx", **on):
    """Queues a build, which only the test itself will claim. Returns the job's id."""
    job = NewJob(Spec(kind="build"), Route(on=on), model, 5)
    store.queue.add(NewRun("build", model, "ci", {}), [job])
    return job.id


def start(store, model="bert.onnx", worker="rack1-gpu0", step="Computing profile costs"):
    """A build that is half done. Returns its claim."""
    job_id = enqueue(store, model)
    claim = store.leases.claim(offer(worker), store.records.find(job_id).run_id)
    steps = [{"name": "Building"}, {"name": step, "done": 21, "total": 54}]
    store.leases.renew(claim, steps, [(time.time(), "log", f"Began {step}")])
    return claim


def open_plan(store, run_id, plan=None):
    fresh = {"state": "open", "revision": 0, "ended_jobs": 0, "stepped_at": 0}
    with store.database.write() as session:
        session.add(PlanRow(run_id=run_id, plan=plan, **fresh))


def decide(store, run_id, step):
    """Gives a seeded run a plan, and ends it with that step."""
    open_plan(store, run_id)
    store.plans.store_step(store.plans.get(run_id), step, 0)


def decisions(client, name="bert.onnx", **names):
    """One stored run of each kind of decision, all about a model `name`. Returns ids by kind."""
    store, before, after = client.context.store, f"{name} 1.5", f"{name} 1.4"
    with Seeder(store) as seed:
        kinds = ("compare", "suite", "sweep", "bisect", "locate")
        ids = {kind: seed.run((), model=name, kind=kind) for kind in kinds}
        for run_id in ids.values():
            seed.cell(run_id, BERT_NEW, model=name, cell=before, toolchain=NEW, **names)
            seed.cell(run_id, BERT_OLD[:5], model=name, cell=after, **names)
    slower = client.comparison(f"{ids['compare']}:{before}", f"{ids['compare']}:{after}")
    figures = {"change": slower.change, "interval": slower.interval, "ms": slower.candidate.ms}
    cells = [
        CellResult(name=before, verdict="new", reason="It has no baseline.", ms=BERT_NEW[0]),
        CellResult(name=after, verdict="slower", reason=slower.reason, comparison=slower, **figures),
        CellResult(name=f"{name} L4", verdict="skipped", reason="No worker has an L4."),
    ]  # fmt: skip
    trials = [
        Trial(name=before, options={}, latency_ms=0.3765, throughput=2656, on_frontier=True),
        Trial(name=after, options={}, latency_ms=0.4238, throughput=2360),
        Trial(name=f"{name} int8", options={}, dropped="its outputs are wrong"),
    ]
    tensor = TensorCheck(tensor=names.get("tensor", "scores"), node=name, op="Mul", passed=False)
    about = {"model": name, "reason": f"What the rounds of {name} show."}
    probe = Probe(toolchain=after, outcome="bad", comparison=slower)
    for kind, decision in {
        "compare": slower,
        "sweep": Sweep(id="", trials=trials, winner=before, max_latency_ms=0.4, **about),
        "bisect": Bisection(
            id="", toolchains=(before, after), probes=[probe], first_bad=after, **about
        ),
        "locate": Location(id="", job_id="", first=tensor, tensors=[tensor], **about),
    }.items():
        decide(store, ids[kind], Decided(decision.model_copy(update={"id": ids[kind]})))
    point = HistoryPoint(
        suite=name,
        cell=after,
        run_id=ids["suite"],
        at=time.time(),
        verdict="slower",
        rounds=slower.candidate.rounds,
        ms=slower.candidate.ms,
        interval_ms=slower.candidate.interval_ms,
    )
    suite = SuiteResult(id=ids["suite"], name=name, cells=cells)
    decide(store, ids["suite"], Decided(suite, points=[point]))
    return ids
