"""A model that ONNX Runtime runs on the CPU, timed by the wall clock."""

import json
import time
from collections import defaultdict
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from statistics import fmean, median

import numpy as np
import onnxruntime

from trtq.runtime.batching import Batch, Servable
from trtq.shared.formats.onnx.outline import read_outline
from trtq.shared.model.measurements import LayerTime, Mode
from trtq.shared.model.points import PlannedPoint
from trtq.shared.model.profiles import Profile
from trtq.shared.options import Options
from trtq.shared.stats.latency import StoppingRule
from trtq.shared.values import Json
from trtq.workers.runner.benchmark import benchmark
from trtq.workers.runner.conversion.result import assigning_blame, model_to_run
from trtq.workers.runner.inputs import make_feed
from trtq.workers.runner.onnxruntime.loading import LoadedModel, with_marked_outputs
from trtq.workers.runner.session import Feed, LayerTimes, Outputs, PreparedPoint, Session, Timing
from trtq.workers.runner.work import Work

_LAYER_PASSES = 5
_MOST_EVENTS = 10_000
"""ONNX Runtime holds several kilobytes for each node of each pass."""


def benchmark_model(work: Work) -> None:
    benchmark(work, CpuSession(work))


class CpuSession(Session):
    def __init__(self, work: Work) -> None:
        assert work.spec.model and work.spec.plan
        self._work, self._path = work, model_to_run(work)
        self.inputs, self.shapes = work.spec.model.inputs, work.spec.plan.shapes
        self.profile = work.spec.profile
        self.feed = make_feed(work, self.inputs, self.shapes)
        if (precision := work.spec.precision) in ("fp16", "bf16") and not work.spec.converts_to:
            work.note(
                f"On a CPU, ONNX Runtime computes in fp32 wherever it has no {precision} "
                "kernel, so this says little about that precision's speed or overflow on a GPU."
            )
        if work.options.mark_outputs:
            self._path = with_marked_outputs(work, self._path)
        original = assigning_blame(work, lambda path: LoadedModel(path).run(self.feed))
        with work.phase("Loading the model"), original:
            started = time.perf_counter()
            self._model = LoadedModel(self._path)
            self._model.run(self.feed)
            self._load_seconds = time.perf_counter() - started

    def launch(self) -> list[Outputs]:
        return [self._model.run(self.feed)]

    def infer(self, feed: Feed, profile: int | None = None) -> Outputs:
        return self._model.run(feed)

    def measure(self) -> Timing:
        return replace(
            _measure(self._work, self._model, self.feed), load_seconds=self._load_seconds
        )

    def prepare_point(self, point: PlannedPoint, feed: Feed) -> PreparedPoint:
        return CpuPoint(self._work, self._model, point.profile, feed)

    def time_requests(self, feed: Feed, profile: int) -> tuple[float, float]:
        return _request_ms(self._model, feed), _request_ms(self._model, feed)

    def serve(self, instances: int, most_shapes: int) -> Servable:
        assert self._work.spec.plan
        return _ServedModel(self._model, self._work.spec.plan.profiles)

    def time_layers(self, timing: Timing) -> LayerTimes:
        del self._model  # Two copies of a large model may not fit.
        prefix = str(self._work.folder / "profile")
        model = LoadedModel(self._path, enable_profiling=True, profile_file_prefix=prefix)
        nodes = len(read_outline(self._path).nodes)
        passes = min(_LAYER_PASSES, max(_MOST_EVENTS // (nodes + 1), 1))
        for _ in range(1 + passes):
            model.run(self.feed)
        times = defaultdict(list)

        def keep_time(event: Json) -> None:
            if event.get("cat") == "Node" and event["name"].endswith("_kernel_time"):
                times[event["name"].removesuffix("_kernel_time")].append(event["dur"] / 1000)

        profile = Path(model.session.end_profiling()).read_text("utf-8")
        json.loads(profile, strict=False, object_hook=keep_time)
        warm = {name: ms[1:] or ms for name, ms in times.items()}
        layers = tuple(
            LayerTime(name=name, ms=median(ms), mean_ms=fmean(ms)) for name, ms in warm.items()
        )
        return LayerTimes(layers, passes if layers else 0)


@dataclass
class _ServedModel:
    model: LoadedModel
    profiles: Sequence[Profile]

    def __call__(self, feed: Batch, /) -> Outputs:
        return self.model.run({name: np.asarray(array) for name, array in feed.items()})

    def prepare(self, *feeds: Batch) -> None:
        for feed in feeds:
            self(feed)


class CpuPoint(PreparedPoint):
    def __init__(self, work: Work, model: LoadedModel, profile: int, feed: Feed) -> None:
        self._work, self._model, self.profile = work, model, profile
        self.first_request_ms = _request_ms(model, feed)

    def launch(self, feed: Feed) -> list[Outputs]:
        return [self._model.run(feed)]

    def measure(self, feed: Feed) -> tuple[Timing, list[Outputs]]:
        return _measure(self._work, self._model, feed), self.launch(feed)


def _request_ms(model: LoadedModel, feed: Feed) -> float:
    started = time.perf_counter()
    model.run(feed)
    return (time.perf_counter() - started) * 1000


def _measure(work: Work, model: LoadedModel, feed: Feed) -> Timing:
    started = time.perf_counter()
    samples = _sample(work.options, model.bind(feed))
    return Timing(
        series={"compute": samples},
        throughput_qps=1000 / fmean(samples),
        seconds=time.perf_counter() - started,
        mode=Mode(cuda_graph=False, include_copies=False, streams=1),
        environment={"runtime_version": onnxruntime.__version__},
    )


def _sample(options: Options, infer: Callable[[], object]) -> list[float]:
    clock = time.perf_counter
    warm_until = clock() + options.warmup_ms / 1000
    while clock() < warm_until:
        infer()
    rule, started = StoppingRule(options), clock()
    samples: list[float] = []
    while not rule.done(samples, clock() - started):
        pause = clock() + 0.02
        while (before := clock()) < pause and rule.room(len(samples), 1):
            infer()
            samples.append((clock() - before) * 1000)
    return samples
