"""Starts, follows and reads runs."""

from __future__ import annotations

from typing import Any

from trtq.client.base import ClientBase
from trtq.client.routes import route, starts
from trtq.client.staging import ModelLike, path_of
from trtq.service import control, runs, submitting
from trtq.service.targets import stored_engine
from trtq.shared.api.operations import Use
from trtq.shared.files import PathLike
from trtq.shared.model.access import Role
from trtq.shared.model.results import Engine, Job, LogLine, Run
from trtq.storage.filters import LIST_FILTERS


class RunMethods(ClientBase):
    @starts("submit", model=Use.MODEL)
    def submit(
        self, model: ModelLike, *, name: str | None = None, detach: bool = False, **options: Any
    ) -> Run:
        """Builds, verifies and benchmarks an ONNX model or a `FILE.py:FUNCTION` network.

        `name` moves to the engine once it is verified. The run's `naming` says whether it did.
        """
        return submitting.start(self.context, "submit", path_of(model), detach, options, name)

    @starts("build", model=Use.MODEL)
    def build(
        self, model: ModelLike, *, name: str | None = None, detach: bool = False, **options: Any
    ) -> Run:
        """Builds an engine, and does not run it. `name` moves to the engine once it is built."""
        return submitting.start(self.context, "build", path_of(model), detach, options, name)

    @starts("check", model=Use.MODEL)
    def check(self, model: ModelLike, *, detach: bool = False, **options: Any) -> Run:
        """Asks TensorRT's parser which nodes it supports. Each job's `support` has the answer."""
        return submitting.start(self.context, "check", path_of(model), detach, options)

    @starts("bench", engine=Use.ENGINE, model=Use.MODEL)
    def bench(
        self,
        engine: PathLike,
        *,
        model: ModelLike | None = None,
        detach: bool = False,
        **options: Any,
    ) -> Run:
        """Verifies and benchmarks an engine, by id or file. A file is verified against `model`."""
        path = None if model is None else path_of(model)
        return submitting.start(self.context, "bench", engine, detach, options, model=path)

    @starts("refit", engine=Use.ENGINE, model=Use.WEIGHTS)
    def refit(
        self,
        engine: PathLike,
        model: ModelLike,
        *,
        name: str | None = None,
        detach: bool = False,
        **options: Any,
    ) -> Run:
        """Makes a new engine with the weights of an ONNX, .npz or .safetensors file.

        `name` moves to the new engine once it is verified.
        """
        path = path_of(model)
        return submitting.start(self.context, "refit", engine, detach, options, name, path)

    def wait(self, id: str, *, timeout: float | None = None) -> Run | Job:
        """Waits for a run or job to end. With no broker, this runs what is left of it."""
        if self.settings.server_url:
            return self.show(self._remote.follow(id, timeout))
        return control.wait(self.context, id, timeout)

    @route("POST /runs/{id}/cancel", Role.SUBMIT)
    def cancel(self, id: str) -> Run | Job:
        """Cancels a run, or a job and those that depend on it. What has ended stays as it is."""
        return control.cancel(self.context, id)

    @route("POST /runs/{id}/retry", Role.SUBMIT)
    def retry(self, id: str, *, detach: bool = False) -> Run | Job:
        """Runs again what failed or was cancelled. A run that decides then decides anew."""
        return control.retry(self.context, id, detach)

    @route("GET /runs/{id}", Role.READ)
    def show(self, id: str) -> Run | Job:
        """The run or job with this id, or unique prefix of one. `last` is the newest run."""
        return runs.show(self.context, id)

    @route("GET /runs/{id}/run", Role.READ)
    def run(self, id: str) -> Run:
        """The run with this id, or the one that a job or engine with this id belongs to."""
        return runs.read_run(self.context, self.context.store.records.find(id).run_id)

    @route("GET /engines/{id}", Role.READ)
    def engine(self, id: str) -> Engine:
        """The engine with this id or name, or that of the job or run with this id."""
        return stored_engine(self.context.store, id)

    @route("GET /jobs", Role.READ, filters=LIST_FILTERS)
    def jobs(
        self, *, limit: int = 20, before: str | None = None, **filters: str | None
    ) -> list[Job]:
        """The newest jobs. `before` is the last id of the previous page.

        The filters are status, kind, model, worker, gpu, toolchain, precision, runtime, run_id,
        commit and tag.
        """
        return runs.list_jobs(self.context, limit, before, filters)

    @route("GET /runs/{id}/logs", Role.READ)
    def logs(self, id: str) -> list[LogLine]:
        """The log of a job, or of all jobs of a run."""
        found = self.context.store.records.find(id)
        return self.context.store.records.log(found.run_id, found.job_id)

    @route("GET /runs/{id}/samples", Role.READ)
    def samples(self, id: str) -> dict[str, list[float]]:
        """A benchmark's raw times in milliseconds, by series: compute, enqueue, h2d, d2h."""
        return runs.samples(self.context, id)

    @route("GET /runs/{id}/network", Role.READ)
    def network_text(self, id: str) -> str:
        """The network as TensorRT parsed it, layer by layer."""
        return runs.network_text(self.context, id)
