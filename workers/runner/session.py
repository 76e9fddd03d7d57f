"""A loaded model of any runtime. Verifying and measuring are written once, against this."""

from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence
from dataclasses import dataclass

from trtq.runtime.batching import Servable
from trtq.shared.formats.arrays import Array
from trtq.shared.formats.grammar import Shape
from trtq.shared.model.measurements import LayerTime, Memory, Mode, TwoSpeeds
from trtq.shared.model.points import PlannedPoint
from trtq.shared.model.profiles import Profile
from trtq.shared.model.tensors import Tensor
from trtq.shared.stats.latency import Samples
from trtq.shared.values import Json

Feed = Mapping[str, Array]
Outputs = dict[str, Array]


@dataclass(frozen=True)
class Timing:
    series: Mapping[str, Samples]
    """`compute`, and those of `enqueue`, `h2d` and `d2h` that were timed."""
    throughput_qps: float
    seconds: float
    mode: Mode
    environment: Json
    """The fields of `Environment` that only the runtime knows."""
    load_seconds: float = 0
    memory: Memory | None = None
    two_speeds: TwoSpeeds | None = None
    as_loaded: Sequence[float] = ()
    """Latencies from before the GPU's state was switched."""


@dataclass(frozen=True)
class LayerTimes:
    alone: tuple[LayerTime, ...] = ()
    passes: int = 0
    in_graph: tuple[LayerTime, ...] = ()


class PreparedPoint(ABC):
    """A session made ready for the shapes of one point. Points share memory, so each call feeds it."""

    profile: int
    first_request_ms: float

    @abstractmethod
    def launch(self, feed: Feed) -> list[Outputs]:
        """Runs once on each stream, in the very way that is timed."""

    @abstractmethod
    def measure(self, feed: Feed) -> tuple[Timing, list[Outputs]]:
        """Call it after the session's own `measure`. Also gives the outputs of the last launch."""


class Session(ABC):
    """A loaded model or engine, ready to run the feed that is to be timed."""

    inputs: Sequence[Tensor]
    shapes: dict[str, Shape]
    profile: Profile
    """The range of shapes around those."""
    feed: Feed

    @abstractmethod
    def launch(self) -> list[Outputs]:
        """Runs `feed` once on each stream, side by side, in the very way that is timed."""

    @abstractmethod
    def infer(self, feed: Feed, profile: int | None = None) -> Outputs:
        """Runs other values, of any shapes that the profile admits. `launch` is not affected."""

    @abstractmethod
    def measure(self) -> Timing:
        """Warms up, and times `feed`."""

    @abstractmethod
    def prepare_point(self, point: PlannedPoint, feed: Feed) -> PreparedPoint:
        """Does all that is slow, such as compiling kernels, so that no turn has to."""

    @abstractmethod
    def time_requests(self, feed: Feed, profile: int) -> tuple[float, float]:
        """The milliseconds of two plain requests in a row, by the wall clock, with no copies."""

    @abstractmethod
    def serve(self, instances: int, most_shapes: int) -> Servable:
        """What a service would call, from so many threads at once."""

    def run_back_to_back(self, inferences: int) -> int:
        """Runs `feed` at least that often, as fast as it can, and returns how often."""
        done = 0
        while done < inferences:
            done += len(self.launch())
        return done

    def timed_outputs(self) -> list[Outputs]:
        """What the last timed launch left on each stream, if the runtime keeps that."""
        return []

    @abstractmethod
    def time_layers(self, timing: Timing) -> LayerTimes:
        """Times each layer in a pass of its own. Nothing may be run after this."""
