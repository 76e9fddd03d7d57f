"""ONNX Runtime's outputs: computed while an engine builds, in a process of their own, and kept."""

import threading
from collections.abc import Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from functools import cache
from typing import NamedTuple

from trtq.shared.errors import CorruptArtifact, DiskFull
from trtq.shared.files import private_folder
from trtq.shared.formats.onnx.outline import read_outline
from trtq.shared.model.measurements import Cause
from trtq.shared.model.protocol import (
    REFERENCE,
    REFERENCE_BATCHES,
    REFERENCE_RANGE,
    Event,
    ProgressEvent,
    Report,
    ReportEvent,
    Task,
)
from trtq.shared.model.results import Step
from trtq.shared.model.specs import BATCHES_FILE, Files, Spec
from trtq.shared.settings import Settings
from trtq.shared.verification.operators import may_choose_or_draw
from trtq.storage.caches import CacheName
from trtq.storage.store import Store
from trtq.workers.heartbeat import Abandoned
from trtq.workers.host.device_lock import DeviceLock, Waiting, sharing
from trtq.workers.host.lock_file import exclusive
from trtq.workers.host.toolchains import installed_version
from trtq.workers.process import ON_CPU, Runners
from trtq.workers.scratch import lay_out, scratch


class Reference(NamedTuple):
    files: Files | None = None
    cause: Cause | None = None
    """Why there is none."""
    reason: str | None = None


@cache
def reference_runtime() -> str:
    return f"onnxruntime {installed_version('onnxruntime')}"


def _name(spec: Spec, with_ties: bool) -> CacheName:
    assert spec.model and spec.plan
    options = spec.options
    return CacheName.of(
        "reference",
        reference_runtime(),
        installed_version("numpy"),  # Its generators make the inputs.
        spec.model.digest,
        spec.plan.shapes,
        spec.files_in("inputs/", "weights/"),
        [options.seed, options.raw_inputs, options.mark_outputs, options.mark_shape_outputs],
        options.input_values,
        # What counts as a near tie depends on the tolerance. Nothing else does.
        with_ties and [spec.tolerated, options.rtol, options.atol],
    )


def _names(spec: Spec, with_ties: bool = True) -> dict[str, CacheName]:
    """The cache entry of each file that the job needs: the timed batch's, and any others'."""
    names = {REFERENCE: _name(spec, with_ties)}
    if pack := spec.files.get(BATCHES_FILE):
        description = f"{reference_runtime()}, over a data set"
        names[REFERENCE_BATCHES] = CacheName.of(
            "reference", description, names[REFERENCE].key, pack, spec.profile
        )
    if spec.options.verify_range and spec.plan:
        description = f"{reference_runtime()}, over a range of shapes"
        names[REFERENCE_RANGE] = CacheName.of(
            "reference", description, names[REFERENCE].key, spec.plan.profiles
        )
    return names


class References:
    def __init__(
        self, store: Store, settings: Settings, runners: Runners, gpu: str | None = None
    ) -> None:
        """They give way to measurements on the CPU, and on the GPU with this UUID."""
        self._lock_dir, self._gpu = settings.lock_dir, gpu
        self._store, self._home, self._runners = store, settings.home, runners
        self._thread = ThreadPoolExecutor(1, "trtq-reference")
        self._pending: dict[tuple[CacheName, ...], Future[Reference]] = {}
        self._abandon = threading.Event()
        self.progress: tuple[Step, ...] = ()
        """How far the reference is that is being computed."""

    def request(self, spec: Spec, keep: bool = False) -> Future[Reference]:
        """With `keep`, the next request for the same outputs gets this very future."""
        if not (spec.options.verify and spec.model and spec.plan):
            none: Future[Reference] = Future()
            none.set_result(
                Reference(None, Cause.NO_MODEL, "there is no ONNX model to compare with")
            )
            return none
        name = tuple(_names(spec).values())
        future = self._pending.pop(name, None) or self._thread.submit(
            self._find, spec, self._abandon
        )
        self._pending = {key: other for key, other in self._pending.items() if not other.done()}
        if keep:
            self._pending[name] = future
        return future

    def abandon(self) -> None:
        """Stops the work that was begun for a job that has ended badly."""
        self._abandon.set()
        self._abandon, self._pending = threading.Event(), {}

    def _cached(self, name: CacheName) -> str | None:
        if digest := self._store.caches.current(name):
            try:
                self._store.artifacts.fetch(digest)
                return digest
            except CorruptArtifact:
                self._store.caches.set_aside(name, digest)
        return None

    def _find(self, spec: Spec, abandon: threading.Event) -> Reference:
        assert spec.model

        def check() -> None:
            if abandon.is_set():
                raise Abandoned

        def stored() -> Reference | None:
            found = {file: digest for file, name in names.items() if (digest := self._cached(name))}
            return Reference(found) if len(found) == len(names) else None

        with sharing(self._lock_dir, self._gpu, check) as lock:
            model = self._store.artifacts.fetch(spec.model.files[spec.model.entry], "model")
            names = _names(spec, may_choose_or_draw(read_outline(model)))
            if found := stored():
                return found
            # Rounds that start together would each compute it.
            lock.leave()
            locks = private_folder(self._home / "locks")
            with exclusive(locks, f"reference-{names[REFERENCE].key[:2]}", check):
                lock.share(check)
                return stored() or self._compute(spec, names, lock, check)

    def _compute(
        self, spec: Spec, names: dict[str, CacheName], lock: DeviceLock, check: Waiting
    ) -> Reference:
        assert spec.model
        caches, artifacts = self._store.caches, self._store.artifacts

        def tick() -> None:
            check()
            if lock.wanted:
                runner.pause()
                lock.leave()
                lock.share(check)
                runner.resume()

        runner = self._runners.start(ON_CPU)
        try:
            with scratch(self._home) as folder:
                files = spec.model.files | spec.files_in("inputs/", "weights/", BATCHES_FILE)
                lay_out(artifacts, files, folder)
                runner.send(Task(action="reference", spec=spec, folder=str(folder)))
                report = self._follow(runner.events(tick))
                if report is None:
                    reason = f"ONNX Runtime died: {runner.death(None).message}"
                    return Reference(None, Cause.REFERENCE_DIED, reason)
                if error := report.error:
                    if error.kind == DiskFull.kind:  # This host's fault, and not the model's.
                        raise DiskFull(error.message, error.hint or "")
                    refused = error.kind == "unsupported_model"
                    cause = Cause.REFERENCE_CANNOT_RUN if refused else Cause.REFERENCE_DIED
                    return Reference(None, cause, error.message)
                return Reference(
                    {file: caches.merge(name, folder / file, None) for file, name in names.items()}
                )
        finally:
            self.progress = ()
            runner.stop()

    def _follow(self, events: Iterator[Event]) -> Report | None:
        for event in events:
            match event:
                case ProgressEvent(steps=steps):
                    self.progress = steps
                case ReportEvent(report=report):
                    return report
        return None

    def close(self) -> None:
        self.abandon()
        self._thread.shutdown(cancel_futures=True)
