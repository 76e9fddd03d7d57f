"""The runner's end of its conversation with the worker."""

import json
import os
import sys
import threading

from trtq.shared.model.protocol import Clearance, Event, StageEvent, Turn, TurnEvent


class Channel:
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
