"""Each check of one toolchain on one GPU. It returns its evidence, or raises why there is none."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any, NamedTuple

from trtq.service import caches, submitting
from trtq.service.context import Context
from trtq.service.selftest.models import Samples
from trtq.shared.errors import TrtqError
from trtq.shared.model.results import Job, Run
from trtq.shared.options.declare import CLASSIC, FAMILIES, RTX
from trtq.shared.text import counted
from trtq.shared.units import format_ms, format_size
from trtq.shared.values import Json

_BRIEFLY = {"warmup_ms": 10, "iterations": 100}
_EXPORTED = "classifier.cache"


class NotChecked(TrtqError):
    """Nothing failed, but there is no evidence either."""


@dataclass
class Subject:
    """One toolchain on one GPU."""

    context: Context
    samples: Samples
    options: Json
    """Those that send a job there."""
    build_options: Json

    def start(self, kind: str, model: Path, **options: Any) -> Run:
        given = self.options | self.build_options | (_BRIEFLY if kind == "submit" else {}) | options
        return submitting.start(self.context, kind, model, False, given)

    @cached_property
    def first_run(self) -> Run:
        return self.start("submit", self.samples.classifier)


def _succeeded(*jobs: Job) -> Job:
    """Returns the last."""
    for job in jobs:
        if job.status != "succeeded":
            reason = job.error.message if job.error else f"the job was {job.status}."
            kind = NotChecked if job.status == "skipped" else TrtqError
            raise kind(reason, (job.error and job.error.hint) or "")
    return jobs[-1]


def _verified(run: Run) -> str:
    accuracy = _succeeded(*run.jobs).accuracy
    if not (accuracy and accuracy.passed):
        raise NotChecked(f"it ran, but was not verified: {accuracy and accuracy.reason}.")
    error = max(output.relative_error or 0 for output in accuracy.outputs)
    launches = f", on {accuracy.launches.checked} launches" if accuracy.launches else ""
    return f"matches {accuracy.reference}, relative error {error:.1e}{launches}"


def _require_warm(job: Job, kind: str) -> None:
    if (state := next((use.state for use in job.caches if use.kind == kind), "unused")) != "warm":
        raise TrtqError(f"the {kind} cache that the job before had left was {state}.", "--no-cache")


def build(subject: Subject) -> str:
    engine = _succeeded(subject.first_run.jobs[0]).engine
    assert engine
    return f"an engine of {format_size(engine.bytes)}"


def verify(subject: Subject) -> str:
    return _verified(subject.first_run)


def benchmark(subject: Subject) -> str:
    found = _succeeded(*subject.first_run.jobs).benchmark
    assert found
    if not (found.median_ms > 0 and found.layers):
        raise TrtqError("the benchmark has no time, or none for its layers.")
    graph = "with" if found.mode.cuda_graph else "without"
    return (
        f"{format_ms(found.median_ms)} ms median {graph} a CUDA graph, and the times of "
        f"{counted(len(found.layers), 'layer')}"
    )


def fp16(subject: Subject) -> str:
    return _verified(subject.start("submit", subject.samples.classifier, precision="fp16"))


def refit(subject: Subject) -> str:
    built = subject.start("build", subject.samples.classifier, refittable=True)
    engine = _succeeded(*built.jobs).engine
    assert engine
    model = subject.samples.retrained
    run = submitting.start(subject.context, "refit", engine.id, False, subject.options, model=model)
    return f"with other weights, it {_verified(run)}"


def runtime_cache(subject: Subject) -> str:
    second = subject.start("submit", subject.samples.classifier)
    _verified(second)
    _require_warm(second.jobs[-1], "runtime")
    return "a second benchmark started from the first one's kernels, and was verified"


def _timing_cache_bytes(subject: Subject) -> int:
    return sum(c.bytes for c in subject.context.store.caches.listed() if c.kind == "timing")


def _build_timing_nothing(subject: Subject, model: Path, **options: Any) -> None:
    """TensorRT fails this build if it meets a layer for which the cache has no entry."""
    run = subject.start("build", model, reuse=False, error_on_timing_cache_miss=True, **options)
    _require_warm(_succeeded(*run.jobs), "timing")


def timing_cache(subject: Subject) -> str:
    """Leaves the classifier's cache in a file, and only the narrower model's in the store."""
    context = subject.context
    if not (stored := [c for c in context.store.caches.listed() if c.kind == "timing"]):
        raise TrtqError("the builds left no timing cache.", "--no-cache")
    first = caches.export_cache(context, stored[0].key, context.settings.home / _EXPORTED)
    caches.clear(context, None, "timing")
    _succeeded(*subject.start("build", subject.samples.narrower).jobs)
    if (size := _timing_cache_bytes(subject)) == first.bytes:
        raise TrtqError(
            f"two models' timing caches both have {size} bytes, so neither has entries."
        )
    _build_timing_nothing(subject, subject.samples.narrower)
    return f"a second build found every layer in the first one's cache of {format_size(size)}"


def timing_cache_merge(subject: Subject) -> str:
    file, samples = subject.context.settings.home / _EXPORTED, subject.samples
    sizes = (file.stat().st_size, _timing_cache_bytes(subject))
    _build_timing_nothing(subject, samples.classifier, timing_cache_file=file)
    if (merged := _timing_cache_bytes(subject)) <= max(sizes):
        raise TrtqError(
            f"caches of {sizes[0]} and {sizes[1]} bytes were merged into {merged} bytes."
        )
    _build_timing_nothing(subject, samples.narrower)
    return f"two models' caches made one of {format_size(merged)}, which has the layers of both"


def data_dependent_shapes(subject: Subject) -> str:
    return f"a NonZero {_verified(subject.start('submit', subject.samples.nonzero))}"


class Feature(NamedTuple):
    name: str
    check: Callable[[Subject], str]
    after: str | None = None
    """The check that must have passed first."""
    only: tuple[str, ...] = FAMILIES


FEATURES = (
    Feature("build", build),
    Feature("verify", verify, "build"),
    Feature("benchmark", benchmark, "verify"),
    Feature("fp16", fp16, "verify"),
    Feature("refit", refit, "verify"),
    Feature("runtime cache", runtime_cache, "verify", RTX),
    Feature("timing cache", timing_cache, "build", CLASSIC),
    Feature("timing cache merge", timing_cache_merge, "timing cache", CLASSIC),
    Feature("data-dependent shapes", data_dependent_shapes, "verify", CLASSIC),
)
