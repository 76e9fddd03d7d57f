"""ONNX Runtime's outputs: computed while an engine builds, in a process of their own, and cached."""

import threading
from concurrent.futures import Future, ThreadPoolExecutor
from functools import partial

from trtq.shared.errors import CorruptArtifact, DiskFull
from trtq.shared.files import private_folder
from trtq.shared.formats.onnx.outline import read_outline
from trtq.shared.model.measurements import Cause
from trtq.shared.model.other_shapes import ends_to_verify, points_of
from trtq.shared.model.protocol import (
    REFERENCE,
    REFERENCE_BATCHES,
    REFERENCE_POINTS,
    REFERENCE_RANGE,
    REFERENCE_ROWS,
    Clearance,
    Task,
)
from trtq.shared.model.results import Step
from trtq.shared.model.specs import BATCHES_FILE, Files, Spec
from trtq.shared.settings import Settings
from trtq.shared.verification.operators import may_choose_or_draw
from trtq.storage.caches import CacheName
from trtq.storage.store import Store
from trtq.workers.heartbeat import abandon_if
from trtq.workers.host.device_lock import DeviceLock, Waiting, sharing
from trtq.workers.host.lock_file import exclusive
from trtq.workers.host.toolchains import installed_version
from trtq.workers.process import ON_CPU, Runners
from trtq.workers.scratch import lay_out, scratch


class Reference(Clearance):
    files: Files | None = None


def _runtime() -> str:
    return f"onnxruntime {installed_version('onnxruntime')}"


def _name(spec: Spec, with_ties: bool) -> CacheName:
    assert spec.model and spec.plan
    options = spec.options
    return CacheName.of(
        "reference",
        _runtime(),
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
    timed = _name(spec, with_ties)

    def over(what: str, *parts: object) -> CacheName:
        return CacheName.of("reference", f"{_runtime()}, over {what}", timed.key, *parts)

    names = {REFERENCE: timed}
    if pack := spec.files.get(BATCHES_FILE):
        names[REFERENCE_BATCHES] = over("a data set", pack, spec.profile)
    if not spec.files_in("inputs/"):
        names[REFERENCE_ROWS] = over("more generated inputs")
    if ends := ends_to_verify(spec):
        names[REFERENCE_RANGE] = over("a range of shapes", [end.shapes for end in ends])
    if points := points_of(spec):
        names[REFERENCE_POINTS] = over("a grid of shapes", [point.shapes for point in points])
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
            reason = "there is no ONNX model to compare with"
            none.set_result(Reference(cause=Cause.NO_MODEL, reason=reason))
            return none
        name, check = tuple(_names(spec).values()), partial(abandon_if, self._abandon)
        future = self._pending.pop(name, None) or self._thread.submit(self._find, spec, check)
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

    def _find(self, spec: Spec, check: Waiting) -> Reference:
        assert spec.model

        def stored() -> Reference | None:
            found = {file: digest for file, name in names.items() if (digest := self._cached(name))}
            complete = len(found) == len(names)
            return Reference(reference=_runtime(), files=found) if complete else None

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
                for event in runner.events(tick):
                    if event.event == "progress":
                        self.progress = event.steps
                    elif event.event == "report":
                        break
                else:
                    reason = f"ONNX Runtime died: {runner.death(None).message}"
                    return Reference(cause=Cause.REFERENCE_DIED, reason=reason)
                if error := event.error:
                    if error.kind == DiskFull.kind:  # This host's fault, and not the model's.
                        raise DiskFull(error.message, error.hint or "")
                    refused = error.kind == "unsupported_model"
                    cause = Cause.REFERENCE_CANNOT_RUN if refused else Cause.REFERENCE_DIED
                    return Reference(cause=cause, reason=error.message)
                made = {at: caches.merge(name, folder / at, None) for at, name in names.items()}
                return Reference(reference=_runtime(), files=made)
        finally:
            self.progress = ()
            runner.stop()

    def close(self) -> None:
        self.abandon()
        self._thread.shutdown(cancel_futures=True)
