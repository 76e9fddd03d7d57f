"""What a job is asked to do. A spec is stored with its job and read by the runner."""

from functools import cached_property
from itertools import chain
from typing import Literal

from trtq.shared.formats.grammar import Shape
from trtq.shared.model.conversion import QUANTIZED, REVISION
from trtq.shared.model.cuts import Cut
from trtq.shared.model.load import LoadRequest
from trtq.shared.model.profiles import Profile, ShapePlan
from trtq.shared.model.rewrites import expanded
from trtq.shared.model.routing import AMPERE, Gpu, Route, Toolchain
from trtq.shared.model.runtimes import RUNTIMES
from trtq.shared.model.tensors import Tensor, matching
from trtq.shared.options import BUILD_GROUPS, Options
from trtq.shared.values import Json, Value, fingerprint

Kind = Literal["check", "build", "refit", "benchmark", "survey", "cut", "convert"]
Files = dict[str, str]
"""Content hashes by path in the job's folder."""

ENGINE_FILE = "engine.plan"
INPUTS_FILE = "inputs/arrays"
"""The batch that is timed."""
BATCHES_FILE = "dataset/batches"
"""A whole data set in one file, so that a spec is as small for a thousand batches as for two."""
LABELS_FILE = "dataset/labels"
PRECISIONS = ("fp32", "fp16", "bf16", "int8", "fp8", "int4")
"""From fine to coarse."""


class Model(Value):
    name: str
    files: Files
    """The model's own file and its external weights, all under `model/`."""
    entry: str
    function: str | None = None
    """For a network written in Python, the function that defines it."""
    inputs: tuple[Tensor, ...] = ()
    outputs: tuple[Tensor, ...] = ()
    class_outputs: tuple[str, ...] = ()
    """The outputs that can be classes, or their scores."""
    precision: str = "fp32"

    @property
    def digest(self) -> str:
        return fingerprint(self.files, self.function)


class Spec(Value):
    version: int = 1
    kind: Kind
    requested: Json = {}
    """The options that differ from their defaults, with paths into the job's folder."""
    model: Model | None = None
    plan: ShapePlan | None = None
    """None where only TensorRT knows the inputs: an engine file or a Python network."""
    files: Files = {}
    """All else that the client sent: inputs, calibration data, plugins, weights, an engine."""
    originals: tuple[str, ...] = ()
    """The hashes of the user's batches and labels, which `files` holds in another form."""
    engine_id: str | None = None
    cold: bool = False
    """A round: it neither reads nor feeds caches, and builds its own engine."""
    benchmark_follows: bool = False
    alone: bool = False
    """Its benchmark shares the GPU with no other job, and so can measure memory and both states."""
    cut: Cut | None = None
    load: LoadRequest | None = None
    """A benchmark with this also finds the highest rate of requests that meets it."""
    series: str | None = None
    """A worker measures a run's jobs of one series in the order in which they were queued.

    That keeps the sides of a comparison interleaved. By default each model's name is a series.
    """

    @cached_property
    def options(self) -> Options:
        return Options.model_validate(self.requested)

    @property
    def converts_to(self) -> str | None:
        """The precision that the graph is converted to before it is built, if any."""
        wanted, own = self.options.precision, self.model and self.model.precision
        quantizable = own == "fp16" and wanted in QUANTIZED and self.files_in("calibration/")
        return wanted if quantizable or (own == "fp32" and wanted != "fp32") else None

    @property
    def converted_io(self) -> tuple[str, ...]:
        """The inputs and outputs that have the narrow type after the conversion."""
        if not (self.model and self.converts_to):
            return ()
        borders = (*self.model.inputs, *self.model.outputs)
        chosen = matching(self.options.convert_io, borders)
        return tuple(t.name for t in borders if t in chosen or t.dtype == "float16")

    @property
    def ends(self) -> list[dict[str, Shape]]:
        """The inputs' shapes at the smallest and the largest end of each profile."""
        inputs = self.model.inputs if self.model else ()
        names = [tensor.name for tensor in inputs if tensor.dynamic and not tensor.holds_shape]
        profiles = self.plan.profiles if self.plan else ()
        return [{name: each[name][at] for name in names} for each in profiles for at in (0, 2)]

    @property
    def rewrites(self) -> tuple[str, ...]:
        return expanded(self.options.rewrite) if self.model else ()

    @property
    def graph_change(self) -> str | None:
        """What the options ask trtq to do to the model, in a few words. Lowering may come on top."""
        changes = ["rewrite"] * bool(self.rewrites)
        changes += [f"conversion to {self.converts_to}"] * bool(self.converts_to)
        return " and ".join(changes) or None

    @property
    def fixed_sizes(self) -> dict[str, tuple[int | None, ...]]:
        """For each dynamic input, the size of each axis that has one size in every profile."""
        ends = self.ends
        axes = {name: zip(*(end[name] for end in ends), strict=True) for name in chain(*ends[:1])}
        return {
            name: tuple(sizes[0] if len(set(sizes)) == 1 else None for sizes in each)
            for name, each in axes.items()
        }

    @property
    def precision(self) -> str:
        """The coarsest precision that the engine may compute in."""
        allowed = [p for p in PRECISIONS[1:] if getattr(self.options, f"allow_{p}")]
        own = self.converts_to or (self.model.precision if self.model else "fp32")
        return max([own, *allowed], key=PRECISIONS.index)

    @property
    def tolerated(self) -> str:
        """The precision whose tolerance applies. On a GPU, FP32 may be computed as TF32."""
        on_gpu = RUNTIMES[self.options.runtime].on_gpu
        uses_tf32 = on_gpu and self.precision == "fp32" and self.options.tf32 is not False
        return "tf32" if uses_tf32 else self.precision

    @property
    def profile(self) -> Profile:
        """The optimization profile that is timed; empty where no input is dynamic, or known."""
        profiles = self.plan.profiles if self.plan else ()
        return profiles[self.options.use_profile] if profiles else {}

    @property
    def data_digest(self) -> str | None:
        if not (data := self.files_in(BATCHES_FILE, LABELS_FILE)):
            return None
        return fingerprint(data, BATCHES_FILE in data or self.files[INPUTS_FILE])[:16]

    @property
    def hashes(self) -> set[str]:
        """Of the model and all else that the client sent."""
        return {*self.files.values(), *(self.model.files.values() if self.model else ())}

    def files_in(self, *folders: str) -> Files:
        return {path: digest for path, digest in self.files.items() if path.startswith(folders)}

    @property
    def recipe(self) -> tuple[object, ...]:
        """All that a build is given, apart from its toolchain and GPU."""
        revision = {"conversion": REVISION} if self.graph_change else {}
        return (
            self.model and self.model.digest,
            self.options.given(*BUILD_GROUPS) | {"precision": self.converts_to} | revision,
            self.plan and self.plan.profiles,
            self.files_in("calibration/", "plugins/", "caches/"),
        )

    def may_time_kernels(self, toolchain: Toolchain) -> bool:
        """Whether a builder that has a GPU may time kernels on it."""
        return bool(
            toolchain.family != "rtx"
            or any(getattr(self.options, name) for name in self.options.NEED_A_GPU)
            or self.options.plugin_files
            or (self.precision in QUANTIZED and toolchain.order < (1, 7))
        )

    def engine_key(self, toolchain: Toolchain, gpu: Gpu | None) -> str:
        """Equal for requests that ask for the same engine."""
        return fingerprint(*self.recipe, toolchain.name, gpu and gpu.name)

    def engine_route(self, toolchain: Toolchain, gpu: Gpu | None) -> Route:
        """Where an engine that was built from this spec can be loaded."""
        options = self.options
        own = (gpu.compute_capability,) if gpu else ()
        capabilities: tuple[str, ...] = ()
        gpu_name = least = None
        if toolchain.family == "rtx":
            # Its default leaves Turing out. The GPU that built it is left to say so itself.
            if not options.compute_capabilities and (gpu is None or gpu.reaches(AMPERE)):
                least = AMPERE
            for target in options.compute_capabilities:
                digits = "".join(filter(str.isdigit, target))
                capabilities += (f"{digits[:-1]}.{digits[-1]}",) if digits else own
        elif options.hardware_compatibility == "same_compute_capability":
            capabilities = own
        elif options.hardware_compatibility == "ampere_plus":
            least = AMPERE
        else:
            gpu_name = gpu.name if gpu else None
        # A later version runs the engine through the lean runtime inside it.
        portable = options.version_compatible and not options.exclude_lean_runtime
        return Route(
            on={"toolchain": toolchain.flavour if portable else toolchain.name},
            gpu=True,
            code=bool(options.plugin_files or options.holds_host_code),
            gpu_name=gpu_name,
            capabilities=capabilities,
            least_capability=least,
            oldest_toolchain=toolchain if portable else None,
        )
