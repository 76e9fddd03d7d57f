"""What verifying and benchmarking find."""

from enum import StrEnum
from typing import Literal

from trtq.shared.formats.grammar import Shape
from trtq.shared.values import Value


class Cause(StrEnum):
    """Why outputs were not verified."""

    NOT_ASKED = "not_asked"
    NO_MODEL = "no_model"
    REFERENCE_CANNOT_RUN = "reference_cannot_run"
    REFERENCE_DIED = "reference_died"
    """It crashed, or ran out of memory or disk. Another try may succeed."""
    RANDOM = "random"
    ONLY_NAN = "only_nan"
    """Both sides gave nothing but NaN. Other inputs may give numbers."""
    EMPTY = "empty"
    """No output has a single value. Other inputs may give some."""
    UNIFORM = "uniform"
    """The samples' outputs differ by too little to see beside the error. Other inputs may help."""
    TIES = "ties"
    """The outputs differ, and too many near ties leave open whether they may."""
    SHAPE_CANNOT_RUN = "shape_cannot_run"
    """The reference cannot run an end of the range, or a point of --at."""


Wrongness = Literal["shape", "not_finite", "values"]


class OutputCheck(Value):
    name: str
    passed: bool | None
    """None means not verified, for `cause`."""
    cause: Cause | None = None
    problem: str | None = None
    wrongness: Wrongness | None = None
    """In what way it differs from the reference, if it does."""
    max_abs_error: float | None = None
    relative_error: float | None = None
    """The root mean square of the errors over the output's scale. Fill values are left out."""
    mismatched: int = 0
    elements: int = 0
    ties: int = 0
    """Values that differ from the reference's, and pass because a choice was a near tie."""
    not_finite: int = 0
    """Infinities and NaN that the reference has too."""
    wrong_launches: int = 0
    erratic: bool = False
    """It is wrong on every launch, and the launches disagree with each other too."""

    @property
    def badness(self) -> tuple[int, int, float]:
        """Orders the checks of one output, the worst last."""
        return (True, None, False).index(self.passed), self.mismatched, self.relative_error or 0

    @property
    def unmeasurable(self) -> bool:
        """It is wrong in a way that no error measures, as by its shape, a NaN or an infinity."""
        return self.wrongness is not None and self.relative_error is None


class Launches(Value):
    """The launches of the timed batch whose outputs were checked, over all streams."""

    checked: int
    wrong: int = 0
    varied: int = 0
    """Those that passed, but differ from the first launch in some bits."""


class ShapeCheck(Value):
    """The verdict at one end of a profile's range, or at a point of --at."""

    profile: int
    end: str
    """`min`, `opt`, `max` or `point`."""
    shapes: dict[str, Shape]
    passed: bool | None = None
    relative_error: float | None = None


class RequirementCheck(Value):
    requirement: str
    """As --require takes it: `cosine>=0.99`."""
    metric: str
    """Its key in `Accuracy.metrics`."""
    passed: bool
    value: float | None = None
    problem: str | None = None
    """Why there is no value. Then it has not passed."""
    outputs: tuple[str, ...] = ()
    """Those for which it replaces the element check."""


class Accuracy(Value):
    passed: bool | None
    """None means not verified. `cause` says why to code, and `reason` to people."""
    cause: Cause | None = None
    reason: str | None = None
    reference: str | None = None
    precision: str = "fp32"
    rtol: float | None = None
    atol: float | None = None
    """None means that the limits follow from `rtol` and each output's scale."""
    outputs: tuple[OutputCheck, ...] = ()
    launches: Launches | None = None
    shapes: tuple[ShapeCheck, ...] = ()
    """What was checked beside the timed shapes."""
    metrics: dict[str, float] = {}
    """Every figure that could be computed, by name: `cosine`, `top1`, a user's own."""
    metric_outputs: dict[str, tuple[str, ...]] = {}
    """The outputs that each figure covers. Over several, it is the worst."""
    requirements: tuple[RequirementCheck, ...] = ()
    samples: int | None = None
    """The rows that the metrics are computed over."""
    batches: int | None = None
    wrong_batch: int | None = None
    """The first to fail the element check, counted from 0, where the timed batch passed it.

    If a requirement replaced that check and failed, it is the batch with the gravest error.
    """
    data_digest: str | None = None
    """Equal where metrics come from the same data set and labels. None without either."""

    @property
    def ends(self) -> list[ShapeCheck]:
        return [check for check in self.shapes if check.end != "point"]

    @property
    def required_outputs(self) -> set[str]:
        """Those that requirements judge, in place of the element check."""
        return {name for check in self.requirements for name in check.outputs}

    @property
    def wrong_outputs(self) -> list[OutputCheck]:
        """With those that a requirement excused, but not those that failed only a requirement.

        Excused differences in values come last, since they may be harmless.
        """
        required = self.required_outputs
        wrong = (
            check
            for check in self.outputs
            if check.mismatched or (check.passed is False and check.name not in required)
        )
        return sorted(wrong, key=lambda c: c.name in required and c.wrongness == "values")

    @property
    def failed_only_requirements(self) -> bool:
        """Whether a requirement failed, though no output is wrong."""
        wrong = self.wrong_outputs or any(shape.passed is False for shape in self.shapes)
        return not wrong and not all(check.passed for check in self.requirements)

    @property
    def unverifiable(self) -> bool:
        """No reference is to be had, so the job has done all that it can."""
        return self.cause in (Cause.NO_MODEL, Cause.REFERENCE_CANNOT_RUN, Cause.RANDOM)


STATISTICS = ("median", "mean", "p90", "p95", "p99", "max")
"""Those that every benchmark stores. Any other percentile must be asked for."""


class Summary(Value):
    """A series of times, in milliseconds. Percentiles are samples, not interpolated."""

    min: float
    median: float
    mean: float
    p90: float
    p95: float
    p99: float
    max: float
    variation: float
    """The standard deviation over the mean."""


class Mode(Value):
    """How a benchmark measured. Results compare only when their modes are equal."""

    cuda_graph: bool
    include_copies: bool
    streams: int
    state: Literal["switched", "as loaded", "not controlled"] | None = None
    """The GPU's state. A graph can run faster once another CUDA context has been created, so trtq
    creates one: `switched`. `as loaded` if that failed, and `not controlled` if it was not tried.
    None on a CPU."""


class TwoSpeeds(Value):
    """One inference, back to back, in each state of the GPU."""

    as_loaded_ms: float
    switched_ms: float


class LayerTime(Value):
    name: str
    ms: float
    """The median over the pass."""
    mean_ms: float
    sources: tuple[str, ...] = ()
    """The ONNX nodes that TensorRT fused into it."""


class Environment(Value):
    host: str
    cpu: str
    runtime_version: str
    gpu: str | None = None
    gpu_uuid: str | None = None
    driver: str | None = None
    cuda: str | None = None
    sm_clock_mhz: int | None = None
    max_sm_clock_mhz: int | None = None
    memory_clock_mhz: int | None = None
    temperature_c: int | None = None
    power_w: float | None = None
    power_limit_w: float | None = None
    throttle_reasons: tuple[str, ...] = ()
    other_processes: int | None = None
    """Other processes on the GPU. None where the driver does not tell."""

    @property
    def disturbance(self) -> str | None:
        if self.other_processes:
            return "shared the GPU"
        # An engine that keeps the GPU busy reaches its power cap, and does so in every round.
        return "throttled" if set(self.throttle_reasons) - {"power cap"} else None


class Memory(Value):
    """GPU memory, in bytes."""

    total: int
    """What loading and running the engine took, the CUDA context aside."""
    activations: int
    buffers: int
    estimated: bool = False
    """Other jobs took memory meanwhile, so `total` is the engine's size plus the two parts."""


class Energy(Value):
    """What the whole GPU used while it ran inferences back to back, its idle power included."""

    joules_per_sample: float
    joules_per_inference: float
    batch: int
    """The samples in one inference."""
    watts: float
    seconds: float
    inferences: int


class Benchmark(Value):
    runtime: str
    median_ms: float
    p99_ms: float
    throughput_qps: float
    iterations: int
    stable: bool
    sampling_seconds: float
    """Warm-up included."""
    mode: Mode
    shapes: dict[str, Shape]
    inputs_digest: str
    latency: Summary
    percentiles: dict[str, float] = {}
    """Of the latency, those that --percentiles asked for: `{"99.9": ms}`."""
    compute: Summary
    enqueue: Summary | None = None
    h2d: Summary | None = None
    d2h: Summary | None = None
    memory: Memory | None = None
    energy: Energy | None = None
    load_seconds: float = 0
    """Creating the execution context, or ONNX Runtime's session."""
    layers: tuple[LayerTime, ...] = ()
    """From a separate pass that times each layer alone, which adds to its time."""
    layer_iterations: int = 0
    kernels: tuple[LayerTime, ...] = ()
    """Each layer's kernels inside the replayed graph. Empty without CUPTI or a graph."""
    two_speeds: TwoSpeeds | None = None
    """Only where they differ by over 1%."""
    as_loaded_ms: dict[str, float] = {}
    """The latency before the GPU's state was switched, by statistic, where that was asked for."""
    environment: Environment
    warnings: tuple[str, ...] = ()

    @property
    def disturbed(self) -> str | None:
        """Why this measurement should not count towards a verdict, if it should not."""
        return self.environment.disturbance
