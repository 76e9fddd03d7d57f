"""A worker that replays recorded timings through the real store, so that rounds cost nothing."""

import json
import random
import threading
from contextlib import contextmanager
from datetime import UTC, datetime
from pathlib import Path

import numpy as np
import pytest

from trtq.client import Client, Observer
from trtq.service.decisions.driver import advance, advance_due
from trtq.shared.formats.arrays import write_arrays
from trtq.shared.model.measurements import (
    STATISTICS,
    Accuracy,
    Benchmark,
    Environment,
    LayerTime,
    Mode,
    Summary,
)
from trtq.shared.model.results import Engine, EngineUse, Error, Outcome
from trtq.shared.model.routing import Gpu, Offer, Toolchain
from trtq.shared.model.specs import Spec
from trtq.shared.values import fingerprint
from trtq.storage.leases import Ending
from trtq.storage.schedules import Schedules

RECORDED = json.loads((Path(__file__).parents[1] / "data/timings.json").read_text())["rounds"]
VERSIONS = ("1.1", "1.2", "1.3", "1.4", "1.5")


def offer(name, gpu="NVIDIA H200"):
    facts = {
        "index": 0,
        "compute_capability": "9.0",
        "memory_bytes": 1,
        "driver": "1",
        "cuda": "13",
    }
    return Offer(
        name=name,
        host="host",
        gpu=Gpu(name=gpu, uuid=name, **facts) if gpu else None,
        toolchains=[Toolchain(flavour="tensorrt_rtx", version=version) for version in VERSIONS],
    )


class Replay(Observer):
    """`script(spec, version)` returns how a job departs from a plain round of the recorded BERT:
    factor, outputs, fails (an error kind), build_fails, verified, cause, throttled, state or recording.
    `luck(engine)` is a factor that stays with one build."""

    offer = staticmethod(offer)

    def __init__(self, folder):
        self.folder, self.workers, self.messages = folder, [offer("gpu0")], []
        self.script = lambda spec, version: {}
        self.luck, self.builds = lambda engine: 1, 0
        self.interrupt_after, self.takes_steps = None, True
        self.random, self.benchmarks, self.found_queue_empty = random.Random(0), 0, 0
        self.client = Client(observer=self)
        self.client.context.local = self

    def message(self, text):
        self.messages.append(text)

    def offers(self):
        return self.workers

    def detach(self, run_id):
        """The run is left in the queue, for the test to run."""

    keep_going = detach

    def close(self):
        pass

    @contextmanager
    def working_on(self, run_id, idle: threading.Event):
        """Runs one job each time that the client looks, so every test is deterministic."""

        def step():
            if self.interrupt_after == self.benchmarks:
                self.interrupt_after = None
                raise KeyboardInterrupt
            if not self.run_next(run_id):
                advance_due(self.client.context, run_id)
            idle.set()

        yield step

    def run_next(self, run_id=None):
        leases = self.client.context.store.leases
        for worker in self.workers:
            if claim := leases.claim(worker, run_id):
                leases.finish(claim, self.ending(claim, worker), [])
                self.found_queue_empty += not self.client.context.store.records.activity(
                    claim.run_id
                ).live
                if self.takes_steps:
                    advance(self.client.context, claim.run_id)
                return True
        return False

    def ending(self, claim, worker):
        spec, toolchain = Spec.model_validate(claim.spec), claim.route.toolchains(worker)[0]
        plot, store = self.script(spec, toolchain.version), self.client.context.store
        if spec.kind == "build":
            if plot.get("build_fails"):
                return Ending(
                    Outcome(toolchain=toolchain), Error(kind="build", message="no tactic.")
                )
            self.builds += 1
            return self.new_engine(claim, spec, worker, Outcome(toolchain=toolchain))
        engine = store.records.engine(claim.engine_id)
        if store.artifacts.blobs.size(engine.sha256) is None:
            gone = Error(kind="corrupt_artifact", message="the engine is gone.")
            return Ending(Outcome(toolchain=toolchain), gone)
        self.benchmarks += 1
        plot = plot | {"factor": self.luck(engine) * plot.get("factor", 1)}
        if kind := plot.get("fails"):
            return Ending(Outcome(toolchain=toolchain), Error(kind=kind, message=f"{kind}."))
        if spec.kind == "refit":
            verified = Outcome(toolchain=toolchain, accuracy=Accuracy(passed=True))
            return self.new_engine(claim, spec, worker, verified)
        outputs = {"y": np.array([1.0, -1, 1, -1]) * plot.get("outputs", 1)}
        write_arrays(path := self.folder / "outputs", outputs)
        outcome = Outcome(
            toolchain=toolchain,
            accuracy=Accuracy(
                passed=plot.get("verified", True),
                reason="--no-verify",
                precision=spec.precision,
                **{"cause": plot["cause"]} if "cause" in plot else {},
            ),
            benchmark=self.benchmark(spec, plot, worker),
            files={"outputs": store.artifacts.put(path)},
        )
        return Ending(outcome)

    def new_engine(self, claim, spec, worker, outcome):
        """Its file holds the id of its job."""
        (path := self.folder / "engine").write_text(claim.job_id)
        use = EngineUse(
            id=claim.job_id[::-1],
            bytes=1000,
            sha256=self.client.context.store.artifacts.put(path),
            build_seconds=2,
            parent_id=spec.engine_id,
        )
        made = {"toolchain": outcome.toolchain, "job_id": claim.job_id, "spec": spec, "route": "{}"}
        gpu = worker.gpu and worker.gpu.name
        engine = Engine(**dict(use), **made, gpu=gpu, snapshots={}, files={})
        return Ending(outcome.model_copy(update={"engine": use}), new_engine=engine)

    def benchmark(self, spec, plot, worker):
        usual = self.random.choice(RECORDED[plot.get("recording", "bert-6x384 1.4")])
        ms = usual * plot.get("factor", 1)
        times = Summary(**dict.fromkeys(Summary.model_fields, ms))
        layers = {"attention": ms - usual / 2, "embedding": usual / 2}
        return Benchmark(
            runtime="tensorrt",
            median_ms=ms,
            p99_ms=ms,
            throughput_qps=1000 / ms,
            iterations=300,
            stable=True,
            sampling_seconds=1,
            mode=Mode(
                cuda_graph=spec.options.cuda_graph,
                include_copies=False,
                streams=1,
                state=plot.get("state", "switched"),
            ),
            shapes=spec.plan.shapes,
            inputs_digest=fingerprint(spec.plan.shapes, spec.options.seed),
            latency=times,
            compute=times,
            as_loaded_ms=dict.fromkeys(STATISTICS, ms) if spec.alone else {},
            layers=[LayerTime(name=name, ms=t, mean_ms=t) for name, t in layers.items() if t > 0],
            environment=Environment(
                host="host",
                cpu="cpu",
                runtime_version="1",
                gpu=worker.gpu.name,
                driver=plot.get("driver", "580.1"),
                throttle_reasons=["thermal"] * bool(plot.get("throttled")),
            ),
        )


@pytest.fixture
def replay(tmp_path):
    worker = Replay(tmp_path)
    with worker.client:
        yield worker


@pytest.fixture
def model(cases):
    return cases / "convnet.onnx"


@pytest.fixture
def suite(tmp_path, model):
    """Writes a suite of two cells, with `top` before its model and `rest` after."""

    def write(top="rounds = 3\nthreshold = '10%'", rest="shapes = ['batch=1', 'batch=2']"):
        path = tmp_path / "nightly.toml"
        path.write_text(f"{top}\n[[models]]\npath = '{model}'\n{rest}\n")
        return path

    return write


@pytest.fixture
def make_due():
    def backdate(client, schedule):
        past = datetime(2020, 1, 1, tzinfo=UTC)
        Schedules(client.context.store.database).put(schedule.model_copy(update={"next_at": past}))

    return backdate


@pytest.fixture
def collect(monkeypatch):
    """Deletes every file that gc may."""
    monkeypatch.setattr("trtq.storage.gc.GRACE_SECONDS", -1)
    return lambda client: client.gc(max_size=0)
