"""What a worker and its runner say to each other, as lines of JSON.

The worker writes a Task to the runner's standard input. The runner answers on a pipe of its own
with Events, the last of which is its Report. After a `gate` event it waits for a Clearance, and
after a TurnEvent for a Turn. Files pass through the task's folder, under the names below.
"""

import json
from typing import Annotated, Literal

from pydantic import ConfigDict, Field, TypeAdapter

from trtq.shared.model.measurements import Cause
from trtq.shared.model.results import Error, Outcome, Step
from trtq.shared.model.routing import Gpu, Toolchain
from trtq.shared.model.specs import Spec
from trtq.shared.values import Json, Value

CACHE_IN = "cache.in"
CACHE_OTHER = "cache.other"
CACHE_OUT = "cache.out"
CONVERTED = "converted/model.onnx"
ENGINE_OUT = "new.plan"
PATCHED = "patched/model.onnx"
REFERENCE = "reference.safetensors"
REFERENCE_BATCHES = "reference.batches"
REFERENCE_ROWS = "reference-rows.safetensors"
REFERENCE_POINTS = "reference.points"
REFERENCE_RANGE = "reference.range"
SAMPLES = "samples"
SURVEY = "survey.json"
RESULT_FILES = {
    "outputs": "outputs.safetensors",
    "ties": "ties.safetensors",
    "debug": "debug.safetensors",
    "network": "network.txt",
}

Action = Literal[
    "check", "build", "refit", "benchmark", "reference", "merge", "convert", "survey", "cut"
]


class Task(Value):
    action: Action
    spec: Spec
    folder: str
    toolchain: Toolchain | None = None
    gpu: Gpu | None = None
    allow_code: bool = False
    use_cache: bool = False
    describe_engine: bool = False
    lower: bool = False
    """TensorRT has refused the graph, so the conversion lowers it."""
    may_pause: bool = False
    """It times nothing, so it may be stopped for a while."""


class Clearance(Value):
    """The worker's word that the reference outputs are in the folder, or why there are none."""

    reference: str | None = None
    """What computed the reference outputs; None when there are none."""
    cause: Cause | None = None
    reason: str | None = None


class Turn(Value):
    """The worker's word that no other work of trtq's is running, or that it may run again."""

    own_processes: int = 0
    """Other runners that have the GPU open. They sleep until the turn is over."""
    had_neighbours: bool = False
    """Other jobs were at work on the device while this one was prepared."""
    switched: bool = False
    """An earlier turn has switched the GPU's state since this job's engine was loaded."""


class Report(Value):
    event: Literal["report"] = "report"
    outcome: Outcome
    error: Error | None = None
    build_seconds: float | None = None
    engine_snapshot: Json | None = None
    """Of an engine that was first loaded by this task."""


class StageEvent(Value):
    """The runner has reached a point that its worker acts on.

    `ready`: it has done its imports, and waits for a task.
    `pausable`: the task is a long one. If it has a GPU, it has a CUDA context by now.
    `gate`: it needs the reference outputs.
    `switched`: in its turn it has switched the GPU's state, for every engine loaded by then.
    """

    event: Literal["ready", "pausable", "gate", "switched"]


class ProgressEvent(Value):
    event: Literal["progress"] = "progress"
    steps: tuple[Step, ...]


class TextEvent(Value):
    """A line for the job's log. A note is also kept with the result."""

    event: Literal["phase", "note", "log"]
    text: str


class TurnEvent(Value):
    """Asks to have the device alone, or to share it again."""

    event: Literal["turn"] = "turn"
    alone: bool


Event = StageEvent | ProgressEvent | TextEvent | TurnEvent | Report
_EVENTS = TypeAdapter[Event](
    Annotated[Event, Field(discriminator="event")], config=ConfigDict(defer_build=True)
)


def read_event(line: str) -> Event:
    return _EVENTS.validate_python(json.loads(line))
