"""What `capacity` concludes: a rate, the batcher's settings for it, and what it costs."""

from typing import Literal

from trtq.shared.errors import Exit
from trtq.shared.model.decisions import Decision
from trtq.shared.model.load import LoadPoint
from trtq.shared.values import Value


class DeviceCapacity(Value):
    """The result for one GPU."""

    label: str = ""
    device: str
    reason: str
    job_id: str
    failed: bool = False
    too_slow: bool = False
    """It was measured, and no rate meets the limit."""
    requests_per_second: float | None = None
    """None unless a rate met the limit on a verified engine."""
    max_batch: int | None = None
    max_delay_ms: float | None = None
    instances: int | None = None
    pads: bool = False
    simulated_per_second: float | None = None
    waiting_ms: float | None = None
    computing_ms: float | None = None
    curve: tuple[LoadPoint, ...] = ()
    price_per_hour: float | None = None
    cost_per_million: float | None = None
    """With the GPU fully used, in the price's currency."""
    gpus: int | None = None
    """For --rate."""
    notes: tuple[str, ...] = ()

    @property
    def known(self) -> bool:
        return bool(self.requests_per_second) or self.too_slow


class Capacity(Decision, DeviceCapacity):
    """With several GPUs, its own fields are the cheapest's, or without prices the fastest's."""

    kind: Literal["capacity"] = "capacity"
    id: str
    model: str
    percent: float
    limit_ms: float
    each: tuple[DeviceCapacity, ...] = ()
    cheapest: str | None = None

    @property
    def answers(self) -> tuple[DeviceCapacity, ...]:
        return self.each or (self,)

    @property
    def exit_code(self) -> Exit:
        if any(answer.failed for answer in self.answers):
            return Exit.FAILED
        all_known = all(answer.known for answer in self.answers)
        return Exit.OK if self.requests_per_second and all_known else Exit.UNDECIDED

    @property
    def headline(self) -> str:
        return {Exit.OK: "passed", Exit.FAILED: "broken"}.get(self.exit_code, "inconclusive")
