"""One point of a grid on the GPU, with execution contexts and CUDA graphs of its own."""

from collections.abc import Sequence

from trtq.runtime.execution import Execution
from trtq.shared.errors import JobFailure
from trtq.shared.model.measurements import Mode
from trtq.shared.nvml import read_state
from trtq.shared.values import Json
from trtq.workers.runner.session import Feed, Outputs, PreparedPoint, Timing
from trtq.workers.runner.tensorrt.sampling import sample
from trtq.workers.runner.work import Work

_WARM_UP_MS = 80.0
"""Unless the user asks for another. The GPU is warm from the measurement before."""


class EnginePoint(PreparedPoint):
    """It switches the GPU's state itself: after one switch for all, later points ran as loaded."""

    def __init__(self, work: Work, executions: Sequence[Execution], graphs: bool) -> None:
        self._work, self._executions, self._graphs = work, executions, graphs
        self.profile, self.first_request_ms = executions[0].profile, executions[0].first_ms
        for execution in executions if graphs else ():
            if reason := execution.capture():
                raise JobFailure(
                    "unsupported_option",
                    f"a CUDA graph could not be captured at every point of --at: {reason}",
                    "--no-cuda-graph measures them all without one",
                )

    def launch(self, feed: Feed) -> list[Outputs]:
        for execution in self._executions:
            execution.write(feed)
            execution.start()
        return [execution.finish() for execution in self._executions]

    def measure(self, feed: Feed) -> tuple[Timing, list[Outputs]]:
        options, gpu, executions = self._work.options, self._work.task.gpu, self._executions
        assert gpu
        if "warmup_ms" not in self._work.spec.requested:
            options = options.model_copy(update={"warmup_ms": _WARM_UP_MS})
        state: Json = {}
        for execution in executions:
            execution.write(feed)
            execution.start()
            execution.wait()
        sampled = sample(
            executions,
            options,
            self._graphs,
            switched=False,
            observe=lambda: state.update(read_state(gpu)),
            as_loaded=False,
        )
        if sampled.not_switched:
            self._work.note(f"Points of --at were measured as loaded ({sampled.not_switched}).")
        for execution in executions:
            execution.download()
        mode = Mode(
            cuda_graph=self._graphs, include_copies=options.include_copies, streams=options.streams
        )
        timing = Timing(sampled.series, sampled.throughput_qps, sampled.seconds, mode, state)
        return timing, [execution.finish() for execution in executions]
