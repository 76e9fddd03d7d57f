"""A load test: what is asked of it, and what it found."""

from trtq.shared.values import Value

ARRIVALS_FILE = "load/gaps"
"""The times between recorded arrivals, as float64 with a mean of 1."""
TRIAL_SECONDS = 4.0


class LoadRequest(Value):
    percent: float
    """So many of the requests must be answered within `limit_ms`."""
    limit_ms: float
    trial_seconds: float = TRIAL_SECONDS

    @property
    def limit(self) -> str:
        return f"p{self.percent:g}={self.limit_ms:g}ms"


class BatcherSettings(Value):
    max_batch: int
    max_delay_ms: float
    instances: int


class LoadPoint(Value):
    """One run at one rate. Latencies count from when a request was due."""

    requests_per_second: float
    requests: int
    median_ms: float
    percentile_ms: float
    """At the percentile that has the limit."""
    waiting_ms: float
    computing_ms: float
    """These two are means. Computing includes joining the batch, and the copies."""
    mean_batch: float
    passed: bool | None = None
    """None for a run that only draws the curve, and is too short to judge."""
    generator_late: bool = False
    """It failed only because its requests were sent late."""


class LoadTest(BatcherSettings):
    limit: str
    limit_ms: float
    largest_batch: int | None
    """That the engine takes. None if requests cannot be batched."""
    pads: bool
    """Requests differ in length, and are padded to the longest of their batch."""
    simulated_per_second: float
    saturated_per_second: float
    """What these settings answer with the queue never empty. Only lower rates are tried."""
    curve: tuple[LoadPoint, ...]
    """By rising rate."""

    @property
    def lowest_failure(self) -> LoadPoint | None:
        return next((point for point in self.curve if point.passed is False), None)

    @property
    def best(self) -> LoadPoint | None:
        """The highest rate that passed. None also if the load generator is what set it."""
        if (failure := self.lowest_failure) and failure.generator_late:
            return None
        return next((point for point in reversed(self.curve) if point.passed), None)
