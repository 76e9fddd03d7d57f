"""Runs, jobs and engines as the API returns them and `--json` prints them."""

from collections.abc import Iterable
from datetime import datetime
from typing import Literal

from trtq.shared.errors import Exit
from trtq.shared.formats.grammar import Shape
from trtq.shared.model.complaints import Complaint
from trtq.shared.model.load import LoadTest
from trtq.shared.model.measurements import Accuracy, Benchmark, Cause
from trtq.shared.model.points import Point
from trtq.shared.model.routing import Offer, Toolchain
from trtq.shared.model.specs import Files, Kind, Spec
from trtq.shared.values import Json, Value

Status = Literal["queued", "running", "succeeded", "failed", "cancelled", "skipped"]
LIVE = ("queued", "running")
SNAPSHOT_VERSION = 1

_BAD_INPUT = ("bad_input", "unsupported_option")


class Error(Value):
    kind: str
    message: str
    hint: str | None = None
    phase: str | None = None
    signal: str | None = None
    log_tail: tuple[str, ...] = ()
    complaints: tuple[Complaint, ...] = ()


NOT_NEEDED = Error.model_construct(kind="not_needed", message="the verdict was reached without it.")
"""Why a round that was queued ahead is skipped. It is not cancelled, since nothing went wrong."""


class Step(Value):
    """One level of a job's live progress."""

    name: str
    done: int = 0
    total: int = 0


class Phase(Value):
    """A finished stretch of a job, in seconds from its runner's start."""

    name: str
    depth: int
    start: float
    end: float


class Subgraph(Value):
    supported: bool
    nodes: tuple[str, ...]


class NodeError(Value):
    node: str | None
    op: str | None
    message: str


class Support(Value):
    """The ONNX parser's report on a model."""

    supported: bool
    supported_subgraphs: int
    unsupported_subgraphs: int
    subgraphs: tuple[Subgraph, ...]
    errors: tuple[NodeError, ...]
    lowered: dict[str, tuple[str, ...]] = {}
    """The user's nodes that trtq replaces, by the pass. All else is about the graph after that."""
    not_reached: tuple[str, ...] = ()
    """The nodes after the one at which the parser stopped."""

    @property
    def by_cause(self) -> dict[tuple[str | None, str], list[str]]:
        """The nodes that have each operator and error."""
        found: dict[tuple[str | None, str], list[str]] = {}
        for error in self.errors:
            found.setdefault((error.op, error.message), []).append(error.node or "the model")
        return found


class CacheUse(Value):
    kind: str
    key: str
    state: Literal["warm", "cold", "corrupt", "rejected", "off"]
    digest: str | None = None
    """The hash of the cache as the job read it."""


class EngineUse(Value):
    id: str
    bytes: int
    reused: bool = False
    sha256: str
    build_seconds: float | None = None
    parent_id: str | None = None
    has_weights: bool = True


class Outcome(Value):
    """What a job leaves behind, whether it succeeded or not."""

    toolchain: Toolchain | None = None
    engine: EngineUse | None = None
    accuracy: Accuracy | None = None
    benchmark: Benchmark | None = None
    points: tuple[Point, ...] = ()
    """Those of --at."""
    shape_change_ms: float | None = None
    """How much longer a request takes, with no CUDA graph, if the one before had other shapes."""
    load: LoadTest | None = None
    generated_inputs: tuple[str, ...] = ()
    """The inputs whose values came from --seed."""
    output_shapes: dict[str, Shape] = {}
    support: Support | None = None
    snapshots: Json | None = None
    phases: tuple[Phase, ...] = ()
    caches: tuple[CacheUse, ...] = ()
    notes: tuple[str, ...] = ()
    files: Files = {}
    """Artifacts by name: `outputs`, `debug`, `network`, `timing-cache`."""
    gpu_held: tuple[float, float] | None = None
    """When the job took the GPU and gave it back, in Unix time on its worker.

    For a job that had the GPU to itself, it is that turn.
    """
    slots: int = 1
    """How many jobs its worker prepared at once."""
    waited_seconds: float = 0
    """How much of its time it waited for other jobs."""


class Job(Outcome):
    id: str
    run_id: str
    kind: Kind
    status: Status
    attempts: int
    worker: str | None
    error: Error | None
    gpu: str | None
    model: str
    cell: str
    """Which of its run's variants the job belongs to."""
    round: int
    runtime: str
    precision: str
    priority: int
    depends_on: str | None
    engine_id: str | None
    """The engine that the job made or ran."""
    found_wrong_by: str | None = None
    """The first job, of any run, that found that engine's outputs wrong."""
    files_deleted: bool = False
    """It failed, and `trtq gc` has since deleted its model or inputs. Lists leave this unset."""
    progress: tuple[Step, ...]
    created_at: datetime
    started_at: datetime | None
    finished_at: datetime | None

    @property
    def headline(self) -> str:
        """The status to show. A job that went well is no success if its engine is wrong."""
        return "wrong engine" if self.found_wrong_by and self.status == "succeeded" else self.status

    @property
    def seconds(self) -> float | None:
        if self.started_at is None or self.finished_at is None:
            return None
        return (self.finished_at - self.started_at).total_seconds()

    @property
    def unproven(self) -> str | None:
        """Why a job that did not fail is no evidence that its engine is right."""
        if self.status == "skipped" and self.error and self.error.kind != NOT_NEEDED.kind:
            return self.error.message
        accuracy = self.accuracy
        if accuracy and accuracy.passed is None and accuracy.cause != Cause.NOT_ASKED:
            return f"{accuracy.reason}."
        return None

    @property
    def exit_code(self) -> Exit:
        return _exit_code([self]) or (Exit.UNDECIDED if self.unproven else Exit.OK)


class Naming(Value):
    """What came of a run's --name."""

    name: str
    moved: bool | None
    """None until the run has ended."""
    version: int | None = None
    reason: str | None = None
    """Why the name stays where it was."""
    lost_gpus: tuple[str, ...] = ()
    """The kinds of GPU that it had an engine for, and no longer has."""


class Run(Value):
    id: str
    status: Status
    kind: str
    name: str
    user: str
    created_at: datetime
    jobs: tuple[Job, ...]
    request: Json = {}
    decision: Json | None = None
    """What a run that decides has concluded."""
    decision_exit_code: Exit | None = None
    """The service works it out, since only it knows each kind of decision."""
    notes: tuple[str, ...] = ()
    commit: str | None = None
    tags: dict[str, str] = {}
    trial: bool = False
    """A suite's run that was judged against the baselines, and changed neither them nor the history."""
    error: Error | None = None
    """Why a run that was to decide ended without a decision."""
    naming: Naming | None = None

    @property
    def exit_code(self) -> Exit:
        if self.decision:
            return Exit.UNDECIDED if self.decision_exit_code is None else self.decision_exit_code
        if self.error:
            return Exit.FAILED
        name_stayed = self.naming and self.naming.moved is False
        unproven = Exit.UNDECIDED if self.unproven else Exit.OK
        return _exit_code(self.jobs) or (Exit.FAILED if name_stayed else unproven)

    @property
    def unproven(self) -> str | None:
        """Why a run that succeeded has not verified its engine, unless --no-verify was given."""
        asked = self.status not in LIVE and self.request.get("verify", True)
        return next((job.unproven for job in self.jobs if asked and job.unproven), None)

    @property
    def benchmark(self) -> Benchmark | None:
        """The first benchmark of the run."""
        return next((job.benchmark for job in self.jobs if job.benchmark), None)

    @property
    def engine(self) -> EngineUse | None:
        """The first engine of the run."""
        return next((job.engine for job in self.jobs if job.engine), None)


class Engine(EngineUse):
    toolchain: Toolchain
    gpu: str | None
    found_wrong_by: str | None = None
    """The first job that found its outputs wrong."""
    compute_capability: str | None = None
    """That of `gpu`, where it is known."""
    job_id: str
    spec: Spec
    route: str
    snapshots: Json
    files: Files
    """The parsed network as text, and under `converted/` the model after its conversion."""


class LogLine(Value):
    seq: int
    job_id: str
    at: datetime
    kind: str
    """`phase`, `note`, `state` or `log`."""
    text: str


class Worker(Offer):
    state: Literal["idle", "busy", "draining", "unhealthy", "offline"]
    job_id: str | None = None
    """The oldest of `job_ids`."""
    job_ids: tuple[str, ...] = ()
    pid: int
    seconds_since_heartbeat: float
    seconds_since_up: float = 0
    """Since it last said that it takes jobs."""
    problem: str | None = None
    """Why it is unhealthy."""

    @property
    def live(self) -> bool:
        return self.state in ("idle", "busy")


def run_status(statuses: Iterable[str]) -> Status:
    """Of some of a run's jobs. That of a whole run comes from the view `trtq_runs`."""
    found = set(statuses)
    if found.intersection(LIVE):
        return "queued" if found <= {"queued", "skipped"} else "running"
    order: tuple[Status, ...] = ("failed", "cancelled", "succeeded")
    return next((status for status in order if status in found), "skipped")


def _exit_code(jobs: Iterable[Job]) -> Exit:
    ended_badly = [job for job in jobs if job.status in ("failed", "cancelled")]
    if not ended_badly:
        wrong = any(j.found_wrong_by and not (j.accuracy and j.accuracy.passed) for j in jobs)
        return Exit.FAILED if wrong else Exit.OK
    users_fault = all(job.error and job.error.kind in _BAD_INPUT for job in ended_badly)
    return Exit.BAD_INPUT if users_fault else Exit.FAILED
