"""An engine on the GPU, with an execution for each stream."""

import math
from importlib.util import find_spec

from trtq.runtime import cuda
from trtq.runtime.batching import Servable
from trtq.runtime.engine import CallableEngine
from trtq.runtime.execution import Execution, ExecutionMemory
from trtq.shared.formats.arrays import Array, read_batch, shapes_of, write_arrays
from trtq.shared.formats.grammar import Shape
from trtq.shared.model.measurements import Memory, Mode
from trtq.shared.model.other_shapes import ends_to_verify, points_of
from trtq.shared.model.points import PlannedPoint
from trtq.shared.model.profiles import plan_for_engine, profile_for
from trtq.shared.model.protocol import RESULT_FILES, StageEvent
from trtq.shared.model.specs import ENGINE_FILE
from trtq.shared.nvml import read_state
from trtq.shared.stats.kernels import EngineLayer, Untraceable, times_in_graph
from trtq.shared.values import Json
from trtq.workers.runner.benchmark import benchmark
from trtq.workers.runner.inputs import make_feed
from trtq.workers.runner.session import Feed, LayerTimes, Outputs, PreparedPoint, Session, Timing
from trtq.workers.runner.tensorrt import probes
from trtq.workers.runner.tensorrt.adapter import TensorRT
from trtq.workers.runner.tensorrt.engines import JobEngine, layers_by_name
from trtq.workers.runner.tensorrt.network import debug_names
from trtq.workers.runner.tensorrt.point import EnginePoint
from trtq.workers.runner.tensorrt.sampling import back_to_back, sample
from trtq.workers.runner.work import Work


def feed_for(work: Work, loaded: JobEngine) -> tuple[dict[str, Shape], dict[str, Array]]:
    spec, options = work.spec, work.options
    if spec.model and spec.plan:
        return spec.plan.shapes, make_feed(work, spec.model.inputs, spec.plan.shapes)
    inputs = loaded.inputs()
    if spec.model:
        # A Python network's ranges were for its build, and are in the engine now.
        ranges = ("dim", "min_shapes", "opt_shapes", "max_shapes", "profiles")
        options = options.replace(**dict.fromkeys(ranges))
    if options.inputs:
        given = read_batch(work.folder / options.inputs, inputs)
        options = options.replace(shapes=shapes_of(given, inputs))
    shapes = plan_for_engine(inputs, loaded.profiles(), options).shapes
    return shapes, make_feed(work, inputs, shapes)


def benchmark_engine(work: Work) -> None:
    adapter = TensorRT(work)
    with work.phase("Loading the engine"):
        cuda.start()
        free_before = cuda.free_bytes()
        loaded = JobEngine.from_file(adapter, ENGINE_FILE)
        if work.spec.engine_id is None and ENGINE_FILE in work.spec.files:
            loaded.refuse_missing_weights()
    with work.phase("Preparing kernels"):
        session = EngineSession(loaded)
        session.prepare_to_measure(free_before)
    benchmark(work, session)
    if points_of(work.spec) or ends_to_verify(work.spec) or work.spec.load:
        loaded.save_runtime_cache()  # It now has their kernels too.


class EngineSession(Session):
    def __init__(self, loaded: JobEngine) -> None:
        work = loaded.adapter.work
        self._work, self._loaded = work, loaded
        spec, options = work.spec, work.options
        self.inputs = spec.model.inputs if spec.model and spec.plan else loaded.inputs()
        self.shapes, self.feed = feed_for(work, loaded)
        self.profile = spec.profile if spec.plan else loaded.profiles()[options.use_profile]
        self._executions = [
            Execution(loaded, self.feed, options.use_profile).warmed()
            for _ in range(options.streams)
        ]
        self._information = loaded.layer_information(self._executions[0].context)
        self._spares: dict[int, Execution] = {}
        self._shared: list[ExecutionMemory] = []
        self._graphs = False
        self._used_bytes = 0

    def describe(self) -> Json:
        return self._loaded.describe(self._information)

    def prepare_to_measure(self, free_before: int) -> None:
        """`free_before` is the GPU's free memory before the engine was loaded."""
        work, options = self._work, self._work.options
        if options.mark_debug or options.mark_unfused_debug:
            self._save_debug_tensors()
        self._graphs = options.cuda_graph and self._capture()
        self._executions[0].infer()
        self._used_bytes = max(free_before - cuda.free_bytes(), 0)
        if work.task.describe_engine:
            work.engine_snapshot = self.describe()
        self._loaded.save_runtime_cache()
        if work.task.gpu:
            read_state(work.task.gpu)  # The first reading starts NVML, which need not take a turn.

    def launch(self) -> list[Outputs]:
        for execution in self._executions:
            execution.start()
        return [execution.finish() for execution in self._executions]

    def infer(self, feed: Feed, profile: int | None = None) -> Outputs:
        timed = self._executions[0]
        profile = timed.profile if profile is None else profile
        if profile == timed.profile and timed.takes(feed):
            timed.write(feed)
            outputs = timed.infer()
            timed.write(self.feed)
            timed.upload()
            timed.wait()
            return outputs
        return self._spare(feed, profile).infer()

    def _spare(self, feed: Feed, profile: int) -> Execution:
        """A graph holds its shapes and addresses, so other shapes need another execution."""
        if profile not in self._spares:
            # It begins small, as a service may: TensorRT-RTX 1.4 then gets some later rows wrong.
            feeds = [feed, self.feed] if profile == self._executions[0].profile else [feed]
            first = min(feeds, key=lambda each: sum(array.size for array in each.values()))
            memory = self._shared[0] if self._shared else None
            self._spares[profile] = Execution(self._loaded, first, profile, memory).warmed()
        self._spares[profile].bind(feed)
        return self._spares[profile]

    def prepare_point(self, point: PlannedPoint, feed: Feed) -> PreparedPoint:
        loaded, profile = self._loaded, point.profile
        if ENGINE_FILE in self._work.spec.files:  # Its profiles were unknown to the plan.
            fixed = {t.name: (t.fixed_shape,) * 3 for t in loaded.inputs() if not t.dynamic}
            profiles, preferred = loaded.profiles(), self._work.options.use_profile
            whole = [fixed | each for each in profiles]
            profile = profile_for(point.dims, point.shapes, whole, preferred)
        size = loaded.engine.device_memory_size_v2
        self._shared = self._shared or [
            ExecutionMemory(cuda.device_memory(size)) for _ in self._executions
        ]
        executions = [Execution(loaded, feed, profile, memory).warmed() for memory in self._shared]
        return EnginePoint(self._work, executions, self._graphs)

    def time_requests(self, feed: Feed, profile: int) -> tuple[float, float]:
        execution = self._spare(feed, profile)
        return execution.run_plainly(), execution.run_plainly()

    def serve(self, instances: int, most_shapes: int) -> Servable:
        return CallableEngine(self._loaded, instances, most_shapes)

    def measure(self) -> Timing:
        work, options, gpu = self._work, self._work.options, self._work.task.gpu
        assert gpu
        state = read_state(gpu)
        others = state.get("other_processes")
        executions, switched = self._executions, self._work.turn.switched

        def observe() -> None:
            state.update(read_state(gpu))

        sampled = sample(executions, options, self._graphs, switched, observe, work.spec.alone)
        if not (switched or sampled.not_switched):
            self._work.channel.send(StageEvent(event="switched"))
        if others:
            state["other_processes"] = max(others, state["other_processes"] or 0)
        if sampled.not_switched:
            self._work.note(
                f"Measured as loaded, since no second CUDA context could be created "
                f"({sampled.not_switched}). It compares only with results that were measured so."
            )
        return Timing(
            series=sampled.series,
            throughput_qps=sampled.throughput_qps,
            seconds=sampled.seconds,
            mode=Mode(
                cuda_graph=self._graphs,
                include_copies=options.include_copies,
                streams=options.streams,
                state="as loaded" if sampled.not_switched else "switched",
            ),
            two_speeds=sampled.two_speeds,
            as_loaded=sampled.as_loaded,
            environment=state | {"runtime_version": self._loaded.adapter.toolchain.name},
            load_seconds=self._loaded.context_seconds,
            memory=Memory(
                total=self._used_bytes,
                activations=self._loaded.engine.device_memory_size_v2 * len(executions),
                buffers=sum(execution.buffer_bytes for execution in executions),
            ),
        )

    def run_back_to_back(self, inferences: int) -> int:
        turns = math.ceil(inferences / len(self._executions))
        back_to_back(self._executions, turns, self._work.options.include_copies)
        return turns * len(self._executions)

    def timed_outputs(self) -> list[Outputs]:
        for execution in self._executions:
            execution.download()
        return [execution.finish() for execution in self._executions]

    def time_layers(self, timing: Timing) -> LayerTimes:
        execution, described = self._executions[0], layers_by_name(self._information)
        sources = {name: layer.sources for name, layer in described.items()}
        graph_ms = 1000 / timing.throughput_qps if self._graphs else None
        layers, passes = probes.layer_times(execution, sources, graph_ms)
        if not (graph_ms and find_spec("cupti")):
            return LayerTimes(layers, passes)
        # A layer that takes no time, such as a reshape, launches no kernel.
        ran = [described.get(x.name, EngineLayer(x.name, "", ())) for x in layers if x.ms]
        try:
            trace = probes.trace_kernels(execution, graph_ms)
            return LayerTimes(layers, passes, times_in_graph(trace, ran))
        except Untraceable as reason:
            self._work.note(f"Kernels were not timed inside the graph: {reason}.")
            return LayerTimes(layers, passes)

    def _save_debug_tensors(self) -> None:
        work = self._work
        unfused = bool(work.options.mark_unfused_debug)
        reported = [probes.debug_tensors(execution, unfused) for execution in self._executions][-1]
        at_hand = {**self.feed, **self._executions[0].infer()}
        marked = {name: at_hand[name] for name in debug_names(work.options) if name in at_hand}
        write_arrays(work.folder / RESULT_FILES["debug"], reported | marked)
        work.note("Debug tensors keep layers from fusing, so this engine may be slower.")

    def _capture(self) -> bool:
        for execution in self._executions:
            if reason := execution.capture():
                self._work.note(
                    f"Measured without a CUDA graph, which could not be captured: {reason}"
                )
                return False
        return True
