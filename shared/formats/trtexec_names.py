"""trtexec's words for the members of TensorRT's enums, where they are not the members' names."""

from trtq.shared.options.declare import member_name

WORDS = {
    "DataType": {
        "FLOAT": "fp32", "HALF": "fp16", "BF16": "bf16", "FP8": "fp8", "INT4": "int4",
        "INT8": "int8", "INT32": "int32", "INT64": "int64", "UINT8": "uint8", "BOOL": "bool",
    },
    "DeviceType": {"GPU": "GPU", "DLA": "DLA"},
    "HardwareCompatibilityLevel": {
        "NONE": "none", "AMPERE_PLUS": "ampere+", "SAME_COMPUTE_CAPABILITY": "sameComputeCapability",
    },
    "MemoryPoolType": {
        "WORKSPACE": "workspace", "DLA_MANAGED_SRAM": "dlaSRAM", "DLA_LOCAL_DRAM": "dlaLocalDRAM",
        "DLA_GLOBAL_DRAM": "dlaGlobalDRAM", "TACTIC_SHARED_MEMORY": "tacticSharedMem",
    },
    "PreviewFeature": {
        "PROFILE_SHARING_0806": "profileSharing0806",
        "ALIASED_PLUGIN_IO_10_03": "aliasedPluginIO1003",
        "RUNTIME_ACTIVATION_RESIZE_10_10": "runtimeActivationResize",
        "MULTIDEVICE_RUNTIME_10_16": "multiDeviceRuntime",
    },
    "ProfilingVerbosity": {name.upper(): name for name in ("detailed", "layer_names_only", "none")},
    "RuntimePlatform": {"SAME_AS_BUILD": "SameAsBuild", "WINDOWS_AMD64": "WindowsAMD64"},
    "TacticSource": {
        name: name
        for name in ("CUBLAS", "CUBLAS_LT", "CUDNN", "EDGE_MASK_CONVOLUTIONS", "JIT_CONVOLUTIONS")
    },
    "TensorFormat": {"LINEAR": "chw"} | {
        name.upper(): name
        for name in (
            "chw2", "chw4", "chw16", "chw32", "cdhw32", "hwc", "hwc8", "hwc16", "dhwc", "dhwc8",
            "dla_linear", "dla_hwc4",
        )
    },
    "TilingOptimizationLevel": {"NONE": "0", "FAST": "1", "MODERATE": "2", "FULL": "3"},
}  # fmt: skip
"""A member that is missing here is one that trtexec cannot be given."""
_NUMPY_TYPES = {"float32": "fp32", "float16": "fp16", "bfloat16": "bf16", "float8e4m3fn": "fp8"}


def member_for(enum: str, spelling: str) -> str | None:
    """The member that `spelling` means, be it the member's own name, trtexec's word or NumPy's."""
    folded = member_name(spelling)
    folded = _NUMPY_TYPES.get(folded, folded)
    words = WORDS.get(enum, {})
    return next((m for m in words if folded in (member_name(m), member_name(words[m]))), None)


class NoWord(Exception):
    """trtexec cannot be given this value."""


def word_for(enum: str, spelling: str) -> str:
    if (member := member_for(enum, spelling)) is None:
        raise NoWord
    return WORDS[enum][member]
