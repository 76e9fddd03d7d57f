"""`Client`, which only forwards: to the service, or to a server.

Each public method says which, with a decorator from `routes`. Its signature is then its request over
HTTP, and the server answers that request by calling the same method.

Every command imports this, so a method imports what only it needs when it is called.
"""

from __future__ import annotations

import os
import sys
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import replace
from datetime import datetime
from pathlib import Path
from typing import TYPE_CHECKING, Any, Literal, Self, TextIO, overload

from trtq.client import services
from trtq.client.outputs import check_output
from trtq.client.routes import LateRemote, anywhere, job_filters, local, route, row_filters, starts
from trtq.client.staging import ModelLike, Staging
from trtq.service import caches, control, maintenance, names, runs, submitting, tokens
from trtq.service.context import Context
from trtq.service.decisions.repair import REPAIR_BUILDS
from trtq.service.decisions.shrink import SHRINK_BUILDS
from trtq.service.exports.repro import Repro, reproduce_by_id
from trtq.service.observer import Observer
from trtq.service.planning.engines import stored_engine
from trtq.shared.api.operations import Use
from trtq.shared.errors import BadInput
from trtq.shared.files import STDOUT, PathLike
from trtq.shared.model.access import NewToken, Role, Token
from trtq.shared.model.estimates import WorkEstimate
from trtq.shared.model.names import NameMove
from trtq.shared.model.results import Engine, Job, LogLine, Run, Worker
from trtq.shared.model.self_test import SelfTest
from trtq.shared.settings import LOGIN_FILE, Settings, keep_login, settings_folder
from trtq.shared.stats.policy import THRESHOLD
from trtq.shared.values import Json
from trtq.storage.caches import Cache
from trtq.storage.gc import Collected
from trtq.workers.host import toolchains
from trtq.workers.host.doctor import Finding, examine, examine_server
from trtq.workers.host.private_fleet import PrivateFleet, Service
from trtq.workers.host.toolchains import InstalledToolchain

if TYPE_CHECKING:
    from trtq.service.decisions.bisect.result import Bisection
    from trtq.service.decisions.locate.result import Location
    from trtq.service.decisions.repair.result import Repair
    from trtq.service.decisions.shrink.result import Shrinking
    from trtq.service.decisions.suite.result import SuiteResult
    from trtq.service.decisions.sweep.result import Sweep
    from trtq.service.rounds.result import Comparison
    from trtq.shared.model.suites import Baseline, History, HistoryPoint, Schedule
    from trtq.shared.model.triton import TritonExport, TritonModel


class Client:
    """Does all that the `trtq` command does, and returns typed results."""

    def __init__(
        self,
        *,
        home: PathLike | None = None,
        broker_url: str | None = None,
        database_url: str | None = None,
        artifacts_url: str | None = None,
        server_url: str | None = None,
        token: str | None = None,
        observer: Observer | None = None,
    ) -> None:
        """Settings that are not given come from the environment, then from trtq.toml.

        With a `server_url` and its `token`, the client works through `trtq serve`.
        """
        self._flags = {
            "home": home,
            "broker_url": broker_url,
            "database_url": database_url,
            "artifacts_url": artifacts_url,
            "server_url": server_url,
            "token": token,
        }
        self.context = Context(Settings.load(**self._flags), observer, services.local_workers)
        """For trtq's own code. It is no part of the public API."""
        self.remote = LateRemote(self.context)
        """The way to a server, which is no part of it either."""

    @property
    def settings(self) -> Settings:
        """Where this client keeps things, and whom it talks to."""
        return self.context.settings

    @settings.setter
    def settings(self, settings: Settings) -> None:
        self.context.settings = settings

    @property
    def observer(self) -> Observer:
        """Who is told what happens while this client waits."""
        return self.context.observer

    @observer.setter
    def observer(self, observer: Observer) -> None:
        self.context.observer = observer

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    @anywhere
    def close(self) -> None:
        """Stops the spare runners and closes the connections."""
        self.remote.close()
        self.context.close()

    # Starting a run

    @starts("submit", model=Use.MODEL)
    def submit(
        self, model: ModelLike, *, name: str | None = None, detach: bool = False, **options: Any
    ) -> Run:
        """Builds, verifies and benchmarks an ONNX model or a `FILE.py:FUNCTION` network.

        `name` moves to the engine once it is verified. The run's `naming` says whether it did.
        """
        return self._from_model("submit", model, detach, options, name)

    @starts("build", model=Use.MODEL)
    def build(
        self, model: ModelLike, *, name: str | None = None, detach: bool = False, **options: Any
    ) -> Run:
        """Builds an engine, and does not run it. `name` moves to the engine once it is built."""
        return self._from_model("build", model, detach, options, name)

    @starts("check", model=Use.MODEL)
    def check(self, model: ModelLike, *, detach: bool = False, **options: Any) -> Run:
        """Asks TensorRT's parser which nodes it supports. Each job's `support` has the answer."""
        return self._from_model("check", model, detach, options)

    def _from_model(
        self, kind: str, model: ModelLike, detach: bool, options: Json, name: str | None = None
    ) -> Run:
        with Staging() as files:
            given, path = files.options(options), files.model(model)
            return submitting.from_model(self.context, kind, path, detach, given, name)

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
        with Staging() as files:
            path = None if model is None else files.model(model)
            return submitting.bench(self.context, engine, path, detach, files.options(options))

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
        with Staging() as files:
            given = files.options(options)
            return submitting.refit(self.context, engine, files.model(model), detach, given, name)

    # Following

    @anywhere
    def wait(self, id: str, *, timeout: float | None = None) -> Run | Job:
        """Waits for a run or job to end. With no broker, this runs what is left of it."""
        if self.settings.server_url:
            return self.remote().wait(id, timeout)
        return control.wait(self.context, id, timeout)

    @route("POST /runs/{id}/cancel", Role.SUBMIT)
    def cancel(self, id: str) -> Run | Job:
        """Cancels a run, or a job and those that depend on it. What has ended stays as it is."""
        return control.cancel(self.context, id)

    @route("POST /runs/{id}/retry", Role.SUBMIT)
    def retry(self, id: str, *, detach: bool = False) -> Run | Job:
        """Runs again what failed or was cancelled. A run that decides then decides anew."""
        return control.retry(self.context, id, detach)

    # Reading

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

    @route("GET /jobs", Role.READ, filters=job_filters)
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
        return runs.logs(self.context, id)

    @route("GET /runs/{id}/samples", Role.READ)
    def samples(self, id: str) -> dict[str, list[float]]:
        """A benchmark's raw times in milliseconds, by series: compute, enqueue, h2d, d2h."""
        return runs.samples(self.context, id)

    @route("GET /runs/{id}/network", Role.READ)
    def network_text(self, id: str) -> str:
        """The network as TensorRT parsed it, layer by layer."""
        return runs.network_text(self.context, id)

    # Names of engines

    @route("GET /names", Role.READ)
    def names(self) -> list[NameMove]:
        """The latest move of every name, which says what the name stands for."""
        return self.context.store.names.current()

    @route("GET /names/{name}", Role.READ)
    def name_history(self, name: str) -> list[NameMove]:
        """Every move of a name, the newest first."""
        return self.context.store.names.history(name)

    @route("POST /names/{name}", Role.SUBMIT)
    def set_name(self, name: str, id: str, *, give_to: str | None = None) -> NameMove:
        """Moves a name to the engines of an id or of another name, if their jobs succeeded.

        The name is then the caller's, or that of the token `give_to`.
        """
        return names.set_name(self.context, name, id, give_to)

    @route("POST /names/{name}/rollback", Role.SUBMIT)
    def rollback_name(self, name: str, *, to: int | None = None) -> NameMove:
        """Moves a name back to a version: by default, the one that its present version replaced."""
        return names.roll_back(self.context, name, to)

    @route("DELETE /names/{name}", Role.SUBMIT)
    def remove_name(self, name: str) -> NameMove:
        """Ends a name, so that gc may take its engines. Its history stays."""
        return names.remove(self.context, name)

    # Files

    @route("GET /runs/{id}/inputs", Role.READ)
    def input_hashes(self, id: str) -> list[str]:
        """The SHA-256 of each file that a run was given. No output replaces one of those."""
        records = self.context.store.records
        return records.input_hashes(records.find(id).run_id)

    @route("GET /runs/{id}/download", Role.READ, output=Use.OUTPUT)
    def download(self, id: str, output: PathLike, *, part: str = "engine") -> None:
        """Writes the engine, or: timing-cache, times, profile, layer-info, outputs, debug, network.

        `onnx` is the graph that the runtime was given. Any external weights go to OUTPUT.data.
        An engine that a check has found wrong is written only as the part `wrong-engine`.
        Of a repair, `config` is the file for --config. Of a shrink, this writes the small model, and
        its other files beside it.
        """
        runs.download(self.context, id, output, part)

    @route("GET /engines/{id}/triton", Role.READ)
    def triton_model(
        self, id: str, *, model_name: str | None = None, batching: bool | None = None
    ) -> TritonModel:
        """What `download_triton` would write: the configuration, the plans' hashes and the notes."""
        from trtq.service.exports.triton import describe_for_triton

        return describe_for_triton(self.context.store, id, model_name, batching)

    @anywhere
    def download_triton(
        self,
        id: str,
        repository: PathLike,
        *,
        model_name: str | None = None,
        batching: bool | None = None,
        config: Literal["keep", "replace"] | None = None,
    ) -> TritonExport:
        """Adds an engine, or one for each kind of GPU, to a Triton repository as a new version.

        `batching` says whether the first axis is the batch, where the model does not show it.
        `config` says what to do with a config.pbtxt that is there and may not fit.
        """
        from trtq.service.exports.triton_repository import write_repository

        def fetch(digest: str, target: Path) -> None:
            if self.settings.server_url:
                self.remote().fetch(digest, target)
            else:
                self.context.store.artifacts.export(digest, target, "engine")

        model = self.triton_model(id, model_name=model_name, batching=batching)
        return write_repository(model, repository, fetch, config)

    @route("GET /runs/{id}/repro", Role.READ, output=Use.OUTPUT)
    def repro(self, id: str, *, output: PathLike | None = None) -> Repro:
        """The trtexec command for a job or run. `output` names a zip file for a bug report."""
        return reproduce_by_id(self.context.store, id, output)

    @route("GET /runs/{id}/report", Role.READ, output=Use.OUTPUT)
    def report(self, id: str, output: PathLike) -> Path:
        """Writes one self-contained HTML file about a run, job, comparison, sweep or suite."""
        from trtq.web.report import write_report

        return write_report(self.context.store, id, output)

    @route("GET /rows", Role.READ, filters=row_filters)
    def rows(
        self,
        id: str | None = None,
        *,
        table: str = "jobs",
        since: str | datetime | None = None,
        until: str | datetime | None = None,
        **filters: str | None,
    ) -> Iterator[Json]:
        """Streams the rows of `jobs`, `layers`, `outputs` or `metrics`, the oldest first.

        The filters are status, kind, model, gpu, toolchain, precision, runtime, worker, label, commit
        and tag.
        `since` and `until` bound when a job was created: a time, an ISO date, or an age like `7d`.
        """
        from trtq.service.exports.tables import select_rows

        return select_rows(self.context.store, id, table, since, until, filters)

    @anywhere
    def export(
        self,
        id: str | None = None,
        output: PathLike | TextIO | None = None,
        *,
        format: str | None = None,
        table: str = "jobs",
        columns: Sequence[str] | None = None,
        since: str | datetime | None = None,
        until: str | datetime | None = None,
        **filters: str | None,
    ) -> int:
        """Writes `rows` to a file, a stream or standard output, and returns how many.

        `format` is csv, jsonl or markdown. It defaults to what the file's suffix says, then to csv.
        """
        from trtq.service.exports.tables import write_rows

        rows = self.rows(id, table=table, since=since, until=until, **filters)
        if isinstance(output, str | os.PathLike) and output != STDOUT:
            check_output(self, output, "export", id)
            return write_rows(rows, table, Path(output), format, columns)
        stream = sys.stdout if output is None or isinstance(output, str) else output
        return write_rows(rows, table, stream, format, columns)

    # Deciding. With `detach`, each returns its run at once, and `wait` gives the decision.

    @route("POST /comparison", Role.READ, baseline=Use.SIDE, candidate=Use.SIDE)
    def comparison(
        self,
        baseline: PathLike,
        candidate: PathLike,
        *,
        threshold: float = THRESHOLD,
        cell: str | None = None,
        ignore_outputs: bool = False,
    ) -> Comparison:
        """Judges what has been measured, and saves nothing.

        A side is a run, a job, a baseline's name, or a folder of trtexec --exportTimes files.
        `ID:CELL`, or `cell` for both sides, picks one cell of several.
        """
        from trtq.service.rounds.stored import compare_named

        store = self.context.store
        return compare_named(store, baseline, candidate, threshold, cell, ignore_outputs)

    @starts("compare", baseline=Use.SIDE, candidate=Use.SIDE)
    def compare(
        self,
        baseline: PathLike,
        candidate: PathLike,
        *,
        threshold: float = THRESHOLD,
        cell: str | None = None,
        ignore_outputs: bool = False,
        commit: str | None = None,
        tag: Mapping[str, str] | None = None,
    ) -> Comparison:
        """As `comparison`, and saves the result as a run."""
        from trtq.service.decisions.compare.plan import save
        from trtq.service.rounds.stored import compare_named

        store, options = self.context.store, self.context.options({"commit": commit, "tag": tag})
        found = compare_named(store, baseline, candidate, threshold, cell, ignore_outputs)
        return save(self.context, found, options)

    @starts("remeasure")
    def remeasure(
        self,
        baseline: str,
        candidate: str,
        *,
        threshold: float = THRESHOLD,
        cell: str | None = None,
        max_rounds: int | None = None,
        ignore_outputs: bool = False,
        detach: bool = False,
        commit: str | None = None,
        tag: Mapping[str, str] | None = None,
    ) -> Comparison | Run:
        """As `compare_paired`, on the engines of two stored sides. More are built if they run out."""
        from trtq.service.decisions import running
        from trtq.service.decisions.compare import remeasure
        from trtq.service.rounds.result import Comparison

        terms, about = (threshold, cell, max_rounds, ignore_outputs), {"commit": commit, "tag": tag}
        proposal = remeasure.propose(self.context, (baseline, candidate), *terms, about, detach)
        return running.decide(self.context, proposal, Comparison, detach)

    @overload
    def compare_paired(
        self,
        models: ModelLike | Sequence[ModelLike],
        *,
        detach: Literal[False] = ...,
        **options: Any,
    ) -> Comparison: ...
    @overload
    def compare_paired(
        self, models: ModelLike | Sequence[ModelLike], *, detach: bool, **options: Any
    ) -> Comparison | Run: ...
    @starts("compare-paired", models=Use.MODEL, configs=Use.OPTIONS)
    def compare_paired(
        self,
        models: ModelLike | Sequence[ModelLike],
        *,
        toolchains: Sequence[str] = (),
        configs: Sequence[Mapping[str, Any]] = (),
        threshold: float = THRESHOLD,
        max_rounds: int | None = None,
        ignore_outputs: bool = False,
        detach: bool = False,
        **options: Any,
    ) -> Comparison | Run:
        """Runs both sides in turn on one GPU until there is a verdict, or for `max_rounds` (10).

        Two models, toolchains or configs are the baseline's and the candidate's; one is shared.
        `options` are shared too, and win over the configs.
        """
        from trtq.service.decisions import running
        from trtq.service.decisions.compare.plan import propose
        from trtq.service.rounds.result import Comparison

        with Staging() as files:
            sides = files.models(models), toolchains, [files.options(each) for each in configs]
            terms, given = (threshold, max_rounds, ignore_outputs), files.options(options)
            proposal = propose(self.context, *sides, *terms, given, patient=detach)
        return running.decide(self.context, proposal, Comparison, detach)

    @overload
    def bisect(
        self,
        model: ModelLike,
        toolchains: Sequence[str],
        *,
        detach: Literal[False] = ...,
        **options: Any,
    ) -> Bisection: ...
    @overload
    def bisect(
        self, model: ModelLike, toolchains: Sequence[str], *, detach: bool, **options: Any
    ) -> Bisection | Run: ...
    @starts("bisect", model=Use.MODEL)
    def bisect(
        self,
        model: ModelLike,
        toolchains: Sequence[str],
        *,
        threshold: float = THRESHOLD,
        max_rounds: int | None = None,
        detach: bool = False,
        **options: Any,
    ) -> Bisection | Run:
        """Finds the first toolchain at which the model is slower than at the first, or wrong."""
        from trtq.service.decisions import running
        from trtq.service.decisions.bisect.plan import propose
        from trtq.service.decisions.bisect.result import Bisection

        with Staging() as files:
            path, given = files.model(model), files.options(options)
            proposal = propose(
                self.context, path, toolchains, threshold, max_rounds, given, patient=detach
            )
        return running.decide(self.context, proposal, Bisection, detach)

    @overload
    def locate(
        self,
        id: str,
        *,
        detach: Literal[False] = ...,
        commit: str | None = ...,
        tag: Mapping[str, str] | None = ...,
    ) -> Location: ...
    @overload
    def locate(
        self,
        id: str,
        *,
        detach: bool,
        commit: str | None = ...,
        tag: Mapping[str, str] | None = ...,
    ) -> Location | Run: ...
    @starts("locate")
    def locate(
        self,
        id: str,
        *,
        detach: bool = False,
        commit: str | None = None,
        tag: Mapping[str, str] | None = None,
    ) -> Location | Run:
        """Finds the first tensor of a run or job that departs from ONNX Runtime's."""
        from trtq.service.decisions import running
        from trtq.service.decisions.locate.plan import propose
        from trtq.service.decisions.locate.result import Location

        proposal = propose(self.context, id, {"commit": commit, "tag": tag}, patient=detach)
        return running.decide(self.context, proposal, Location, detach)

    @overload
    def repair(
        self,
        id: str,
        *,
        detach: Literal[False] = ...,
        max_builds: int = ...,
        commit: str | None = ...,
        tag: Mapping[str, str] | None = ...,
    ) -> Repair: ...
    @overload
    def repair(
        self,
        id: str,
        *,
        detach: bool,
        max_builds: int = ...,
        commit: str | None = ...,
        tag: Mapping[str, str] | None = ...,
    ) -> Repair | Run: ...
    @starts("repair")
    def repair(
        self,
        id: str,
        *,
        max_builds: int = REPAIR_BUILDS,
        detach: bool = False,
        commit: str | None = None,
        tag: Mapping[str, str] | None = None,
    ) -> Repair | Run:
        """Finds few nodes to keep in FP32, so that the narrow engine of a run or job passes."""
        from trtq.service.decisions import running
        from trtq.service.decisions.repair.plan import propose
        from trtq.service.decisions.repair.result import Repair

        about = {"commit": commit, "tag": tag}
        proposal = propose(self.context, id, max_builds, about, patient=detach)
        return running.decide(self.context, proposal, Repair, detach)

    @overload
    def shrink(
        self,
        id: str,
        *,
        detach: Literal[False] = ...,
        about: str | None = ...,
        anonymize: bool = ...,
        max_builds: int = ...,
        commit: str | None = ...,
        tag: Mapping[str, str] | None = ...,
    ) -> Shrinking: ...
    @overload
    def shrink(
        self,
        id: str,
        *,
        detach: bool,
        about: str | None = ...,
        anonymize: bool = ...,
        max_builds: int = ...,
        commit: str | None = ...,
        tag: Mapping[str, str] | None = ...,
    ) -> Shrinking | Run: ...
    @starts("shrink")
    def shrink(
        self,
        id: str,
        *,
        about: str | None = None,
        anonymize: bool = False,
        max_builds: int = SHRINK_BUILDS,
        detach: bool = False,
        commit: str | None = None,
        tag: Mapping[str, str] | None = None,
    ) -> Shrinking | Run:
        """Cuts the model of a failed run or job down to few nodes that fail in the same way.

        `about` is the wrong output or refused node to follow. `download` writes the result.
        """
        from trtq.service.decisions import running
        from trtq.service.decisions.shrink.plan import propose
        from trtq.service.decisions.shrink.result import Shrinking

        given = {"commit": commit, "tag": tag}
        proposal = propose(self.context, id, about, anonymize, max_builds, given, detach)
        return running.decide(self.context, proposal, Shrinking, detach)

    @overload
    def sweep(self, model: ModelLike, *, detach: Literal[False] = ..., **options: Any) -> Sweep: ...
    @overload
    def sweep(self, model: ModelLike, *, detach: bool, **options: Any) -> Sweep | Run: ...
    @starts("sweep", model=Use.MODEL, vary=Use.VARIED)
    def sweep(
        self,
        model: ModelLike,
        *,
        batches: Sequence[int] = (),
        precisions: Sequence[str] = (),
        vary: Mapping[str, Sequence[Any]] | None = None,
        dynamic_batch: bool = False,
        max_latency_ms: float | Mapping[str, float] | None = None,
        max_memory: int | None = None,
        minimize: Literal["energy", "latency", "memory"] | None = None,
        repair: bool = False,
        detach: bool = False,
        **options: Any,
    ) -> Sweep | Run:
        """Tries every combination, and confirms the one of highest throughput within the limits.

        `max_latency_ms` is for the median, or by statistic: `{"p99": 8}`. `max_memory` is in bytes.
        `minimize` takes the place of throughput. `dynamic_batch` builds for batch 1 up to each size.
        With `repair`, a narrow configuration that is wrong is repaired, and tried again.
        `vary` lists values by option. `rounds` is the number of rounds that confirm (3).
        """
        from trtq.service.decisions import running
        from trtq.service.decisions.sweep.goals import Goal
        from trtq.service.decisions.sweep.plan import propose
        from trtq.service.decisions.sweep.result import Sweep
        from trtq.service.planning.variants import Axes

        axes = Axes(batches, precisions, vary or {}, dynamic_batch)
        goal = Goal.of(max_latency_ms, max_memory, minimize)
        with Staging() as files:
            path, given = files.model(model), files.options(options)
            proposal = propose(self.context, path, axes, goal, repair, given, detach)
        return running.decide(self.context, proposal, Sweep, detach)

    # Suites

    @route(
        "POST /suites/run",
        Role.SUBMIT,
        starts_run=True,
        file=Use.SUITE,
        max_wait=Use.NOT_SENT,
        markdown=Use.NOT_SENT,
        junit=Use.NOT_SENT,
        webhook=Use.NOT_SENT,
    )
    def run_suite(
        self,
        file: PathLike,
        *,
        fresh: bool = False,
        trial: bool = False,
        cells: Sequence[str] = (),
        rebuild: bool = False,
        max_wait: float | None = None,
        markdown: PathLike | None = None,
        junit: PathLike | None = None,
        webhook: str | None = None,
        **options: Any,
    ) -> SuiteResult:
        """Runs a suite and judges every cell. `options` win over the file's.

        Unless `fresh`, it resumes an interrupted run of the same suite from the last 12 hours.
        A `trial` changes neither the baselines nor the history. `cells` names the only ones to run.
        A cell that has not changed is only measured, unless `rebuild`.
        """
        from trtq.service.decisions.suite.planning import SuiteRequest
        from trtq.service.suites.runs import Delivery, run

        delivery = Delivery(max_wait, markdown, junit, webhook)
        with Staging() as files:
            request = SuiteRequest(file, files.options(options), trial, cells, rebuild)
            return run(self.context, request, fresh, delivery)

    @route("POST /suites/start", Role.SUBMIT, starts_run=True, file=Use.SUITE)
    def start_suite(
        self,
        file: PathLike,
        *,
        fresh: bool = False,
        trial: bool = False,
        cells: Sequence[str] = (),
        rebuild: bool = False,
        **options: Any,
    ) -> str:
        """Queues a suite and returns its run's id at once. `resume_suite` gives the result."""
        from trtq.service.decisions.suite.planning import SuiteRequest
        from trtq.service.suites.runs import start_detached

        with Staging() as files:
            request = SuiteRequest(file, files.options(options), trial, cells, rebuild)
            return start_detached(self.context, request, fresh)

    @route("POST /suites/estimate", Role.SUBMIT, file=Use.SUITE)
    def estimate_suite(
        self,
        file: PathLike,
        *,
        trial: bool = False,
        cells: Sequence[str] = (),
        rebuild: bool = False,
        **options: Any,
    ) -> WorkEstimate:
        """What a new run of the suite would build and measure, and for how long. It starts nothing."""
        from trtq.service.decisions.suite.planning import SuiteRequest, dry_run

        with Staging() as files:
            request = SuiteRequest(file, files.options(options), trial, cells, rebuild)
            return dry_run(self.context, request)

    @route(
        "POST /suites/{id}/resume",
        Role.SUBMIT,
        max_wait=Use.NOT_SENT,
        markdown=Use.NOT_SENT,
        junit=Use.NOT_SENT,
        webhook=Use.NOT_SENT,
    )
    def resume_suite(
        self,
        id: str = "last",
        *,
        max_wait: float | None = None,
        markdown: PathLike | None = None,
        junit: PathLike | None = None,
        webhook: str | None = None,
    ) -> SuiteResult:
        """Runs what is left of a suite's run, if anything is, and gives its result."""
        from trtq.service.suites.runs import Delivery, resume

        return resume(self.context, id, Delivery(max_wait, markdown, junit, webhook))

    @route("GET /baselines", Role.READ)
    def baselines(self, name: str | None = None, *, history: bool = False) -> list[Baseline]:
        """The current baselines, and with `history` those that they replaced."""
        from trtq.service.suites import baselines

        return baselines.listed(self.context, name, history)

    @route("POST /baselines", Role.ADMIN)
    def set_baseline(self, name: str, id: str, *, note: str = "") -> Baseline:
        """Names a run, a job or `ID:CELL`, for `compare`. gc keeps its files."""
        from trtq.service.suites import baselines

        return baselines.set_baseline(self.context, name, id, note)

    @route("POST /suites/{id}/promote", Role.ADMIN)
    def promote(
        self, id: str = "last", *, cells: Sequence[str] = (), note: str = ""
    ) -> list[Baseline]:
        """Makes a suite's run the baseline of these cells, or of all that ran whole and right.

        `last` is the newest run that was not a trial, and a suite's name is the newest of its own.
        """
        from trtq.service.suites import baselines

        return baselines.promote(self.context, id, cells, note)

    @route("DELETE /baselines", Role.ADMIN)
    def remove_baseline(self, name: str, *, cell: str | None = None) -> list[Baseline]:
        """Ends a baseline, or one cell's. It stays in the history."""
        from trtq.service.suites import baselines

        return baselines.remove_baseline(self.context, name, cell)

    @route("GET /cells", Role.READ)
    def cells(self, suite: str | None = None) -> list[HistoryPoint]:
        """The latest point of every cell that has a history."""
        from trtq.service.suites.history import latest_points

        return latest_points(self.context.store, suite)

    @route("GET /history", Role.READ)
    def history(
        self, cell: str, *, suite: str | None = None, limit: int = 365, threshold: float = THRESHOLD
    ) -> History:
        """A cell over its latest runs. `cell` is its name, or words that only its name holds."""
        from trtq.service.suites.history import history

        return history(self.context.store, cell, suite, limit, threshold)

    @route("POST /schedules", Role.ADMIN, file=Use.SUITE)
    def add_schedule(
        self,
        file: PathLike,
        cron: str,
        *,
        timezone: str = "UTC",
        name: str | None = None,
        rebuild: bool = False,
    ) -> Schedule:
        """Replaces any schedule of that name. The scheduler reads the file anew at each turn.

        A server keeps the suite and the files that it names as they are now.
        """
        from trtq.service.suites import schedules

        return schedules.add(self.context, file, cron, timezone, name, rebuild)

    @route("DELETE /schedules", Role.ADMIN)
    def remove_schedule(self, name: str) -> None:
        """Ends a schedule. Its runs and baselines stay."""
        from trtq.service.suites import schedules

        schedules.remove(self.context, name)

    @route("GET /schedules", Role.READ)
    def schedules(self) -> list[Schedule]:
        """Every schedule, with its next time and its last run."""
        from trtq.service.suites import schedules

        return schedules.listed(self.context)

    @local("schedule run")
    def run_due_schedules(self, *, webhook: str | None = None) -> list[str]:
        """One tick of a scheduler: reports what has ended, and returns the runs that it started."""
        from trtq.service.suites import schedules

        return schedules.tick(self.context, webhook)

    @local("schedule run")
    def run_scheduler(self, *, webhook: str | None = None) -> None:
        """Makes this process a scheduler, until SIGTERM or Ctrl-C."""
        from trtq.workers.scheduler import serve

        serve(self.context, webhook)

    # Services

    @local("up")
    def up(self, *, dashboard: bool = True, slots: int | None = None) -> list[Service]:
        """Starts a private Redis, one worker per GPU and the dashboard. Later runs use them.

        `slots` is how many jobs each worker prepares at once.
        """
        try:
            return services.up(self.context, dashboard, slots)
        finally:
            self.settings = Settings.load(**self._flags)

    @local("down")
    def down(self, *, now: bool = False) -> list[Service]:
        """Stops what `up` started. Running jobs finish first, unless `now` is set."""
        stopped = PrivateFleet(self.settings).down(now, self.observer.message)
        self.settings = Settings.load(**self._flags)
        return stopped

    @local("worker")
    def work(
        self,
        *,
        name: str | None = None,
        gpu: str | None = None,
        labels: Mapping[str, str] | None = None,
        allow_code: bool = False,
        events: bool = False,
        slots: int | None = None,
        exit_when_idle: float | None = None,
        drain_time: float | None = None,
        state_file: PathLike | None = None,
    ) -> None:
        """Makes this process a worker, until SIGTERM or Ctrl-C.

        `gpu` is an index, UUID or "none". With `events`, Flower can watch its jobs. `slots` is how
        many jobs it prepares at once. It returns after `exit_when_idle` seconds with no job. Jobs
        that still run `drain_time` seconds after the signal are handed back. `state_file` is for
        probes.
        """
        from trtq.workers.host.offers import worker_offer
        from trtq.workers.leaving import Leaving
        from trtq.workers.worker import serve

        slots = self.settings.with_slots(slots).slots
        offer = worker_offer(self.settings.home, name, gpu, labels or {}, allow_code, slots)
        self.close()  # The worker forks, and opens connections of its own.
        leaving = Leaving.of(exit_when_idle, drain_time)
        serve(self.settings, offer, events, leaving, Path(state_file) if state_file else None)

    @route("GET /workers", Role.READ)
    def workers(self, *, offline: bool = False) -> list[Worker]:
        """The registered workers. Those that have left are listed only on request."""
        return [w for w in self.context.store.fleet.workers() if offline or w.state != "offline"]

    @local("serve")
    def serve(
        self,
        *,
        host: str = "127.0.0.1",
        port: int = 8000,
        token: str | None = None,
        open: bool = False,
        ready: Callable[[str], object] | None = None,
    ) -> None:
        """Serves the API and the dashboard until interrupted. `ready` gets its URL once it listens.

        Unless it is `open` for reading, it wants a token: one from `add_token`, or `token`, which
        may only read and defaults to TRTQ_DASHBOARD_TOKEN.
        """
        services.serve(self, host, port, token, open, ready)

    @local("serve")
    def sign_in_url(self, url: str) -> str:
        """A link that signs in once, for reading, to the dashboard that this machine serves at `url`."""
        return tokens.new_link(self.context, url)

    @anywhere
    def doctor(self) -> list[Finding]:
        """Checks the store, the broker, the GPUs and the toolchains, or the server and the token."""
        if self.settings.server_url:
            return list(examine_server(lambda: self.remote().greet(), self.workers))
        return list(examine(self.settings, lambda: self.context.store))

    @local("doctor --self-test")
    def self_test(self) -> SelfTest:
        """Runs real jobs on each toolchain and GPU of this host, in a temporary store."""
        return services.self_test(self.context)

    # Tokens

    @anywhere
    def login(self, token: str | None = None) -> str:
        """Tries this client's server, and keeps it and the token in the user's private settings."""
        if not self.settings.server_url:
            raise BadInput("there is no server to log in to.", "Client(server_url=…).login(TOKEN)")
        self.settings = replace(self.settings, token=token or self.settings.token)
        self.remote.close()
        greeting = self.remote().greet()
        keep_login(self._flags["home"], self.settings)
        return greeting

    @anywhere
    def logout(self) -> None:
        """Forgets what `login` kept. The token stays valid, and this client keeps it."""
        (settings_folder(self._flags["home"]) / LOGIN_FILE).unlink(missing_ok=True)

    @route("POST /tokens", Role.ADMIN)
    def add_token(self, name: str, *, role: str, expires_in: float | None = None) -> NewToken:
        """Makes a token with the role read, submit or admin. `expires_in` is in seconds."""
        return tokens.add(self.context, name, role, expires_in)

    @route("GET /tokens", Role.ADMIN)
    def tokens(self) -> list[Token]:
        """The tokens that the server accepts, and those that have expired, without their secrets."""
        return tokens.listed(self.context)

    @route("DELETE /tokens/{name}", Role.ADMIN)
    def remove_token(self, name: str) -> None:
        """Revokes a token at once. Its runs stay."""
        tokens.remove(self.context, name)

    # Toolchains, caches and the store

    @local("toolchain list")
    def toolchains(self) -> list[InstalledToolchain]:
        """The TensorRT versions on this host. The first is the default."""
        return toolchains.find_toolchains(self.settings.home)

    @local("toolchain add")
    def add_toolchain(
        self, requirement: str | None = None, *, path: PathLike | None = None
    ) -> InstalledToolchain:
        """Installs a pip requirement in a folder of its own, or takes a folder that holds one."""
        return toolchains.add_toolchain(self.settings.home, requirement, path)

    @local("toolchain remove")
    def remove_toolchain(self, name: str) -> str:
        """Removes an added toolchain, and returns its full name."""
        return toolchains.remove_toolchain(self.settings.home, name)

    @route("GET /caches", Role.READ)
    def caches(self) -> list[Cache]:
        """The shared timing caches, runtime caches and reference outputs."""
        return self.context.store.caches.listed()

    @route("GET /caches/{key}/download", Role.READ, output=Use.OUTPUT)
    def export_cache(self, key: str, output: PathLike) -> Cache:
        """Writes a cache in TensorRT's own format."""
        return caches.export_cache(self.context, key, output)

    @route("POST /caches", Role.ADMIN, file=Use.FILE)
    def import_cache(
        self, file: PathLike, *, toolchain: str = "", gpu: str = "", key: str | None = None
    ) -> Cache:
        """Makes a file the timing cache of a toolchain and GPU, or the cache with that key.

        The cache that it replaces is set aside, not deleted.
        """
        return caches.import_cache(self.context, file, toolchain, gpu, key)

    @route("DELETE /caches", Role.ADMIN)
    def clear_caches(self, key: str | None = None, *, kind: str | None = None) -> list[Cache]:
        """Forgets one cache, those of a kind, or all. Returns them."""
        return caches.clear(self.context, key, kind)

    @route("POST /gc", Role.ADMIN)
    def gc(
        self, *, older_than: float | None = None, max_size: int | None = None, dry_run: bool = False
    ) -> Collected:
        """Deletes artifacts unused for `older_than` seconds, then the oldest down to `max_size`."""
        return maintenance.gc(self.context, older_than, max_size, dry_run)

    @local("db upgrade")
    def upgrade_database(self) -> tuple[str | None, str | None]:
        """Migrates the database to this version's schema. Returns the schema before and after."""
        return maintenance.upgrade_database(self.context)
