"""One task in progress: its files, its nested phases, and what it has found so far."""

import json
import os
import sys
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from trtq.shared.model.protocol import (
    Clearance,
    Event,
    ProgressEvent,
    Report,
    StageEvent,
    Task,
    TextEvent,
    Turn,
    TurnEvent,
)
from trtq.shared.model.results import SNAPSHOT_VERSION, Error, Outcome, Phase, Step
from trtq.shared.values import Json

_PROGRESS_INTERVAL = 0.05
_TIMELINE_DEPTH = 4
_TIMELINE_LENGTH = 200


class Channel:
    """The runner's end of its conversation with the worker."""

    def __init__(self, descriptor: int) -> None:
        os.set_inheritable(descriptor, False)
        self._pipe = os.fdopen(descriptor, "w")
        # TensorRT logs from threads of its own.
        self._lock = threading.Lock()

    def send(self, event: Event) -> None:
        line = json.dumps(event.to_json())
        with self._lock:
            print(line, file=self._pipe, flush=True)

    def gate(self) -> Clearance:
        """Waits until the reference outputs are there."""
        self.send(StageEvent(event="gate"))
        return Clearance.model_validate_json(sys.stdin.readline())

    def turn(self, alone: bool) -> Turn:
        """Waits until this runner has the device alone, or may share it again."""
        self.send(TurnEvent(alone=alone))
        return Turn.model_validate_json(sys.stdin.readline())


@dataclass
class _Open:
    name: str
    started: float
    total: int
    done: int = 0


class Work:
    def __init__(self, task: Task, channel: Channel) -> None:
        self.task, self.spec, self.options = task, task.spec, task.spec.options
        self.channel = channel
        self.folder = Path(task.folder)
        self.found: dict[str, Any] = {}
        """Fields of the outcome."""
        self.build_seconds: float | None = None
        self.engine_snapshot: dict[str, Any] | None = None
        self.failed_in: str | None = None
        self.turn = Turn()
        """The last time that it had the device alone."""
        self._alone = False
        self._epoch = time.monotonic()
        self._open: list[_Open] = []
        self._timeline: list[Phase] = []
        self._announced: set[str] = set()
        self._published = 0.0

    @property
    def graph_change(self) -> str:
        """What trtq does to the model before a runtime gets it, if anything, in a few words."""
        return " and ".join(filter(None, ["lowering" * self.task.lower, self.spec.graph_change]))

    def note(self, text: str) -> None:
        """Tells the user something that is also kept with the result."""
        self.channel.send(TextEvent(event="note", text=text))

    def set_alone(self, alone: bool) -> None:
        """Waits for this job's turn to time something, or lets other jobs have theirs."""
        if alone != self._alone:
            turn, self._alone = self.channel.turn(alone), alone
            self.turn = turn if alone else self.turn

    def snapshot(self, part: str, content: Json) -> None:
        self.found.setdefault("snapshots", {"version": SNAPSHOT_VERSION})[part] = content

    @contextmanager
    def phase(self, name: str) -> Iterator[None]:
        self.begin(name, 0)
        try:
            yield
        except BaseException:
            self.failed_in = self.failed_in or name
            raise
        finally:
            self.end(name)

    def begin(self, name: str, steps: int) -> None:
        depth = len(self._open)
        self._open.append(_Open(name, time.monotonic(), steps))
        if depth < 3 and name not in self._announced:
            self._announced.add(name)
            self.channel.send(TextEvent(event="phase", text="  " * depth + name))
        self._publish(at_once=depth < 3)

    def step(self, name: str, index: int) -> None:
        for phase in self._open:
            if phase.name == name:
                phase.done = index + 1
        self._publish()

    def end(self, name: str) -> None:
        """Also ends the phases inside it, which a failed build leaves open."""
        while any(phase.name == name for phase in self._open):
            phase = self._open.pop()
            if (depth := len(self._open)) < _TIMELINE_DEPTH:
                start, end = (round(t - self._epoch, 4) for t in (phase.started, time.monotonic()))
                self._timeline.append(Phase(name=phase.name, depth=depth, start=start, end=end))
            if phase.name == name:
                return

    def _publish(self, at_once: bool = False) -> None:
        if at_once or time.monotonic() - self._published > _PROGRESS_INTERVAL:
            self._published = time.monotonic()
            steps = tuple(Step(name=p.name, done=p.done, total=p.total) for p in self._open)
            self.channel.send(ProgressEvent(steps=steps))

    def report(self, error: Error | None) -> Report:
        longest = sorted(self._timeline, key=lambda p: p.start - p.end)[:_TIMELINE_LENGTH]
        phases = tuple(sorted(longest, key=lambda p: (p.start, p.depth)))
        return Report(
            outcome=Outcome(**self.found, phases=phases),
            error=error,
            build_seconds=self.build_seconds,
            engine_snapshot=self.engine_snapshot,
        )
