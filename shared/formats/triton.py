"""A model for Triton: its manifest, and a config.pbtxt that Triton's TensorRT backend accepts."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

from trtq.shared.errors import BadInput
from trtq.shared.model.load import BatcherSettings
from trtq.shared.model.measurements import Accuracy
from trtq.shared.model.profiles import Profile
from trtq.shared.values import Json, Value

_TYPES = {
    "float32": "TYPE_FP32", "float16": "TYPE_FP16", "bfloat16": "TYPE_BF16", "int8": "TYPE_INT8",
    "uint8": "TYPE_UINT8", "int32": "TYPE_INT32", "int64": "TYPE_INT64", "bool": "TYPE_BOOL",
}  # fmt: skip
ANY_SIZE = -1
_NOT_VECTORIZED = ("DHWC", "DLA_LINEAR", "HWC")
"""The backend takes a format other than the linear one only if it has a vectorized axis."""


@dataclass(frozen=True)
class EngineTensor:
    """An input or output of an engine."""

    name: str
    dtype: str
    shape: tuple[int, ...]
    is_input: bool
    is_shape_tensor: bool = False
    format: str = "LINEAR"
    dynamic_first_axis: bool = False
    """As the model declares it. A profile may still fix its size."""
    first_axis_names: frozenset[str] = frozenset()
    """What the model and TensorRT call that axis."""

    @property
    def linear(self) -> bool:
        return self.format == "LINEAR"

    @property
    def title(self) -> str:
        return f"{'input' if self.is_input else 'output'} '{self.name}'"


class TritonTensor(Value):
    name: str
    data_type: str
    dims: tuple[int, ...]
    """Without the batch axis, where Triton batches."""
    scalar: bool = False
    """It has no axis but the batch. Triton takes that as one value, reshaped to nothing."""
    is_shape_tensor: bool = False
    is_non_linear_format_io: bool = False


class TritonConfig(Value):
    max_batch_size: int
    """0 where Triton cannot join requests."""
    inputs: tuple[TritonTensor, ...]
    outputs: tuple[TritonTensor, ...]
    profiles: int
    smallest_batches: tuple[int, ...] = ()
    """Of each profile, where Triton batches."""
    max_delay_ms: float = 0
    instances: int = 1

    def with_settings(self, found: BatcherSettings) -> "TritonConfig":
        limits = {"max_batch_size": min(self.max_batch_size, found.max_batch)}
        return self.model_copy(
            update=limits | found.model_dump(include={"max_delay_ms", "instances"})
        )

    def text(self, name: str, files_by_capability: Mapping[str, str]) -> str:
        """With no `files_by_capability`, every GPU loads model.plan."""
        lines = [
            f"name: {_quoted(name)}",
            'platform: "tensorrt_plan"',
            f"max_batch_size: {self.max_batch_size}",
        ]
        for role, tensors in (("input", self.inputs), ("output", self.outputs)):
            for tensor in tensors:
                lines += [f"{role} {{", *(f"  {field}" for field in _fields(tensor)), "}"]
        if self.max_batch_size > 1:
            delay = round(1000 * self.max_delay_ms)
            lines.append(
                f"dynamic_batching {{ {f'max_queue_delay_microseconds: {delay} ' * bool(delay)}}}"
            )
        group = [f"count: {self.instances}"] * (self.instances > 1)
        # Triton otherwise uses the first profile alone. It fails on one that no batch can reach.
        if self.profiles > 1:
            lows = self.smallest_batches or [0] * self.profiles
            usable = (f'"{at}"' for at, low in enumerate(lows) if low <= self.max_batch_size)
            group.append(f"profile: [ {', '.join(usable)} ]")
        if group:
            lines.append(f"instance_group {{ {' '.join(group)} }}")
        for capability, file in sorted(files_by_capability.items()):
            pair = f"key: {_quoted(capability)} value: {_quoted(file)}"
            lines.append(f"cc_model_filenames {{ {pair} }}")
        return "\n".join(lines) + "\n"


def _fields(tensor: TritonTensor) -> list[str]:
    fields = [
        f"name: {_quoted(tensor.name)}",
        f"data_type: {tensor.data_type}",
        f"dims: [ {', '.join(map(str, tensor.dims))} ]",
    ]
    if tensor.scalar:
        fields.append("reshape { shape: [ ] }")
    flags = ("is_shape_tensor", "is_non_linear_format_io")
    return fields + [f"{flag}: true" for flag in flags if getattr(tensor, flag)]


def _quoted(text: str) -> str:
    from google.protobuf.text_encoding import CEscape

    escaped = CEscape(text.encode(errors="backslashreplace"), as_utf8=False)
    return f'"{escaped}"'


def configure(
    tensors: Sequence[EngineTensor], profiles: Sequence[Profile], batching: bool | None = None
) -> tuple[TritonConfig, list[str]]:
    """Returns the configuration, and notes on it.

    With `batching` None, Triton batches where the model shows that its first axis is the batch.
    True vouches for that where the model does not show it.
    """
    limit, notes = 0, []
    if batching is not False:
        if reason := _why_no_batching(tensors, profiles, vouched=bool(batching)):
            if batching:
                raise BadInput(f"Triton cannot batch this engine: {reason}", "leave out --batching")
            notes.append(f"Triton will not batch requests: {reason}")
        elif (limit := batch_limit(profiles)) < (most := max(_batches(p)[1] for p in profiles)):
            notes.append(
                f"max_batch_size is {limit}, not {most}: the profiles do not hold every larger "
                "batch at all sizes of the other axes."
            )
    described = [(each, _describe(each, profiles, batched=limit > 0)) for each in tensors]
    config = TritonConfig(
        max_batch_size=limit,
        inputs=tuple(entry for tensor, entry in described if tensor.is_input),
        outputs=tuple(entry for tensor, entry in described if not tensor.is_input),
        profiles=max(len(profiles), 1),
        smallest_batches=[_batches(each)[0] for each in profiles] if limit else (),
    )
    return config, notes


def _why_no_batching(
    tensors: Sequence[EngineTensor], profiles: Sequence[Profile], vouched: bool
) -> str | None:
    for tensor in tensors:
        if not tensor.is_shape_tensor and not tensor.dynamic_first_axis:
            return f"the {tensor.title} has no dynamic first axis."
        if tensor.is_shape_tensor and (len(tensor.shape) != 1 or tensor.shape[0] < 2):
            return f"the {tensor.title} is a shape tensor with no room for the batch size."
    if not profiles:
        return "the engine's profiles are unknown."
    for profile in profiles:
        if len({(low[0], high[0]) for low, _, high in profile.values()}) > 1:
            return "the first axes of the inputs have different ranges."
    if not batch_limit(profiles):
        low, high = max(map(_batches, profiles))
        return (
            f"the engine takes no batch below {low}. Build it for 1:{high}:{high} with --dim, or "
            "sweep with --dynamic-batch."
        )
    return None if vouched else _doubt(tensors)


def _doubt(tensors: Sequence[EngineTensor]) -> str | None:
    """Triton cuts every output along its first axis, so a wrong guess gives clients others' rows."""
    batch = next(tensor for tensor in tensors if tensor.is_input).first_axis_names
    for index, tensor in enumerate(tensors):
        if tensor.is_shape_tensor:
            return (
                f"the {tensor.title} is a shape tensor. If its first value is the batch size, "
                "add --batching."
            )
        if index and not batch & tensor.first_axis_names:
            return (
                f"the model does not say that the first axis of the {tensor.title} is the batch. "
                "If it is, add --batching."
            )
    return None


def _batches(profile: Profile) -> tuple[int, int]:
    low, _, high = next(iter(profile.values()))
    return low[0], high[0]


def batch_limit(profiles: Sequence[Profile]) -> int:
    """The dynamic batcher may make any batch up to this, of requests that any profile admits."""

    def reach(own: Profile) -> int:
        limit = 0
        for low, high in sorted(_batches(each) for each in profiles if _holds(each, own)):
            if low <= limit + 1:
                limit = max(limit, high)
        return limit

    return min(map(reach, profiles))


def _holds(outer: Profile, inner: Profile) -> bool:
    """On every axis but the first."""
    return all(
        outer[name][0][axis] <= low[axis] and high[axis] <= outer[name][2][axis]
        for name, (low, _, high) in inner.items()
        for axis in range(1, len(low))
    )


def _describe(tensor: EngineTensor, profiles: Sequence[Profile], batched: bool) -> TritonTensor:
    def refuse(problem: str, hint: str) -> BadInput:
        return BadInput(f"Triton cannot serve this engine: the {tensor.title} {problem}.", hint)

    if tensor.dtype not in _TYPES:
        raise refuse(f"is {tensor.dtype}", "cast it in the model, to a type such as float16")
    if tensor.format in _NOT_VECTORIZED:
        raise refuse(f"has the format {tensor.format.lower()}", "build it with chw, or with hwc8")
    if not tensor.shape:
        raise refuse("is a scalar", "export the model with that tensor of shape [1]")
    dims = tensor.shape
    if tensor.is_shape_tensor:
        # Where it batches, Triton puts the batch size before the values that a client sends.
        dims = (dims[0] - batched,)
    else:
        if ranges := [profile[tensor.name] for profile in profiles if tensor.name in profile]:
            sizes = map(set, zip(*(shape for bounds in ranges for shape in bounds), strict=True))
            dims = tuple(min(axis) if len(axis) == 1 else ANY_SIZE for axis in sizes)
        # Triton has no axis of size 0, but lets one of any size be empty.
        dims = tuple(size or ANY_SIZE for size in dims[batched:])
    if not tensor.linear and len(dims) != 3:
        raise refuse(
            f"has a non-linear format and {len(dims)} axes, where Triton needs 3 beside any batch",
            "build it with a linear format, or with a dynamic batch that starts at 1",
        )
    return TritonTensor(
        name=tensor.name,
        data_type=_TYPES[tensor.dtype],
        dims=dims or (1,),
        scalar=not dims,
        is_shape_tensor=tensor.is_shape_tensor,
        is_non_linear_format_io=not tensor.linear,
    )


class PlanManifest(Value):
    file: str
    sha256: str
    """Also its key in the artifact store."""
    bytes: int
    engine_id: str
    toolchain: str
    tensorrt_version: str
    gpu: str | None
    compute_capability: str | None
    precision: str
    model: str | None
    model_files: dict[str, str]
    """The hashes of the model that it computes."""
    options: Json
    """What it was built with."""
    profiles: tuple[Json, ...]
    verified: bool | None
    """False if any check of this engine failed, and None if none could be made."""
    accuracy: Accuracy | None
    accuracy_job_id: str | None
    benchmark: Json | None
    """The latest, without its layers."""
    benchmark_job_id: str | None


class TritonModel(Value):
    """All that goes into one version of a model. It is written beside the plans as manifest.json."""

    name: str
    source: str
    """What was exported: `NAME@VERSION`, or an id."""
    commit: str | None
    trtq_version: str
    config: TritonConfig
    config_text: str
    plans: tuple[PlanManifest, ...]
    notes: tuple[str, ...]


class TritonExport(Value):
    path: str
    """The folder of the new version."""
    version: int
    model: TritonModel
    notes: tuple[str, ...]
    """The model's own, and how this version stands to the earlier ones."""
