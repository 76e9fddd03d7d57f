"""Reads a trtexec command line as trtq's flags. trtexec_command.py writes one."""

import json
import re
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

from trtq.shared.errors import BadInput
from trtq.shared.formats.grammar import format_name, parse_pairs, split_list
from trtq.shared.options import DECLARATIONS, flag_of

ALIASES = {
    "--buildOnly": "--skipInference",
    "--dumpLayerInfo": "--dump-layer-info",
    "--nvtxMode": "--profiling-verbosity",
    "--vc": "--version-compatible",
    "--weightless": "--strip-weights",
}
"""Spellings that no option declares as its own."""
_RENAMED = {
    option.trtexec: flag_of(name) for name, option in DECLARATIONS.items() if option.trtexec
} | ALIASES
PHRASES = {
    "--noTF32": "--no-tf32",
    "--noCudaGraph": "--no-cuda-graph",
    "--noDataTransfers": "--no-include-copies",
    "--pluginInstanceNorm": "--no-native-instancenorm",
    "--pi": "--no-native-instancenorm",
    "--stripAllWeights": "--refittable --strip-weights",
    "--sparsity=enable": "--sparse-weights",
    "--sparsity=disable": "--no-sparse-weights",
    "--safe": "--engine-capability=safety",
    "--buildDLAStandalone": "--engine-capability=dla_standalone",
    "--restricted": "--safety-scope",
    "--precisionConstraints=obey": "--obey-precision-constraints",
    "--precisionConstraints=prefer": "--prefer-precision-constraints",
    "--stronglyTyped": "",
    "--separateProfileRun": "",
    "--useSpinWait": "",
}
"""Those that stand for a value of ours. An empty one asks for what trtq does anyway."""
_PREFIXES = {"--workspace": "--memory-pools=workspace:", "--device": "--on=gpu=cuda:"}
_OLD_VERBOSITIES = {"verbose": "detailed", "default": "layer_names_only"}
_DEFAULTS = (
    "--allocationStrategy=static", "--idleTime=0", "--persistentCacheRatio=0",
    "--precisionConstraints=none", "--sleepTime=0", "--useDLACore=-1", "--useRuntime=full",
    "--preview=+disableExternalTacticSourcesForCore0805", "--preview=+fasterDynamicShapes0805",
    "--preview=+profileSharing0806",
)  # fmt: skip
_HARMLESS = {
    "--asyncFileReader": "it changes only how the engine's file is read",
    "--avgRuns": "it only groups the times that trtexec prints",
    "--dumpLayerInfo": "it is for one engine, and trtq download --part layer-info writes a job's",
    "--dumpOptimizationProfile": "trtq show has the profiles",
    "--dumpOutput": "--save-outputs FILE writes the outputs",
    "--dumpRawBindingsToFile": "--save-outputs FILE writes the outputs",
    "--dumpRefit": "it only lists the weights that can be refitted",
    "--explicitBatch": "since TensorRT 10, every network has an explicit batch",
    "--explicitPrecision": "Q/DQ nodes always count",
    "--minTiming": "TensorRT 10 has no such setting",
    "--noSpinWait": "the GPU takes the times, however the host waits",
    "--tempdir": "it changes only where TensorRT unpacks a runtime",
    "--tempfileControls": "it changes only where TensorRT unpacks a runtime",
}
"""They change neither the engine nor what is measured. Each has the reason for its note."""
_INSTEAD = {
    "--batch": "--shapes, or --dim batch=N",
    "--best": "trtq sweep MODEL, which tries each precision",
    "--calib": "--precision int8 --calibration-data DIR",
    "--exportOutput": "--save-outputs FILE",
    "--heuristic": "--builderOptimizationLevel=2",
    "--int4": "export the model with INT4 weights, which pass through",
    "--loadRefOutputs": "nothing, as trtq verifies against ONNX Runtime",
    "--maxBatch": "--maxShapes, or --dim batch=MIN:OPT:MAX",
    "--refitFromOnnx": "trtq refit ENGINE MODEL",
    "--runtimeCacheFile": "nothing, as trtq keeps runtime caches itself",
    "--saveDebugTensors": "--save-debug-tensors FILE",
    "--sparsity": "--sparsity=enable or --sparsity=disable",
    "--threads": "--streams N",
    "--tuneBuildRoutes": "trtq sweep MODEL --vary build-route=A,B",
    "--consistency": "", "--continue": "", "--deploy": "", "--uff": "",
}  # fmt: skip
"""It also lists those that have no capital letter to give them away as trtexec's."""
RANGES = {"--minShapes": "min_shapes", "--optShapes": "opt_shapes", "--maxShapes": "max_shapes"}
_STAND_INS = ("--optShapes", "--maxShapes", "--minShapes")
"""For a part of a range that is left out, trtexec takes the first of these that is given."""
_PROGRAM = re.compile(r"([^-].*/|/)?(trtexec|tensorrt_rtx)(\.exe)?")
_PRECISIONS = ("--fp16", "--bf16", "--int8", "--fp8")
_LAYER_TYPES = ("--layerPrecisions", "--layerOutputTypes")
_TAKE_VALUES = (
    "--avgRuns", "--device", "--minTiming", "--preview", "--tempdir", "--tempfileControls",
    "--workspace", *_LAYER_TYPES, *RANGES,
)  # fmt: skip
"""trtexec wants `=` before a value. These also take the next word, as trtq's own flags do."""


class _Word(NamedTuple):
    text: str
    flag: str = ""
    """Empty for what is no flag."""
    value: str = ""


def _flag(flag: str, value: str) -> _Word:
    return _Word(f"{flag}={value}", flag, value)


@dataclass
class Translation:
    arguments: list[str] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)
    """What was passed over, or is done in another way."""
    lacking: dict[str, str] = field(default_factory=dict)
    """The flags that trtq has no equivalent of, and what to use instead."""

    def pass_over(self, text: str, reason: str) -> None:
        self.notes.append(f"Passed over {text}: {reason}.")


def translate(
    arguments: Sequence[str], own: Mapping[str, bool], operands: Sequence[str]
) -> Translation:
    """Rewrites trtexec's flags. `own` has the command's flags, and whether each takes a value.

    `operands` are the names of the command's arguments that are no flags.
    """
    words, found = list(_words(arguments, own)), Translation()
    flags = {word.flag for word in words}
    # One trtexec both builds and loads engines, and trtq has a command for each.
    if "--loadEngine" in flags and list(operands) == ["model"]:
        raise BadInput(
            "--loadEngine names an engine, and this command takes a model.",
            "paste the line after trtq bench",
        )
    if "--loadEngine" in flags and list(operands) == ["engine"]:
        words = [_flag("--model", w.value) if w.flag == "--onnx" and w.value else w for w in words]
    if pasted := flags & {"--onnx", "--loadEngine"}:
        words = [word for word in words if not _PROGRAM.fullmatch(word.text)]
    words = _take_precision(_take_profiles(words, found), found)
    for word in words:
        _rewrite(word, own, found)
    # Click would name these one at a time.
    passed_on = [word.flag for word in words if word.flag and word.text in found.arguments]
    unknown = {flag: "" for flag in passed_on if flag not in own and flag not in _RENAMED}
    if found.lacking or (pasted and len(unknown) > 1):
        raise _refusal(found.lacking | unknown)
    return found


def _words(arguments: Sequence[str], own: Mapping[str, bool]) -> Iterator[_Word]:
    rest = iter(arguments)
    for argument in rest:
        flag, equals, value = argument.partition("=")
        if argument == "--":
            yield from map(_Word, [argument, *rest])
        elif not argument.startswith("--"):
            yield _Word(argument)
        elif equals or not (flag in _TAKE_VALUES or own.get(flag)):
            yield _Word(argument, flag, value)
        elif (following := next(rest, None)) is None:
            raise BadInput(f"{flag} needs a value.", f"{flag}=VALUE")
        else:
            yield _flag(flag, following)


def _take_profiles(words: list[_Word], found: Translation) -> list[_Word]:
    """`--profile=N` opens a profile, and the ranges that follow belong to it."""
    profiles: list[dict[str, str]] = []
    left = []
    for word in words:
        if word.flag == "--profile" and word.value.isdecimal():
            if word.value != str(len(profiles)):
                raise BadInput(f"{word.text} is out of turn.", "number the profiles from 0 up")
            profiles.append({})
        elif profiles and word.flag in RANGES:
            profiles[-1][word.flag] = word.value
        else:
            left.append(word)
    flags = {word.flag for word in left}
    for profile in profiles:
        whole = profile | _rest_of_range(profile, flags, found)
        found.arguments.append(f"--profile={json.dumps({RANGES[f]: whole[f] for f in whole})}")
    rest = _rest_of_range({w.flag: w.value for w in left if w.flag in RANGES}, flags, found)
    return left + [_flag(flag, value) for flag, value in rest.items()]


def _rest_of_range(given: Mapping[str, str], flags: set[str], found: Translation) -> dict[str, str]:
    """Completes a range as trtexec does, unless it is whole to trtq or may be completed elsewhere."""
    ends = given.keys() - {"--optShapes"}
    tuned_by_shapes = len(ends) == 2 and "--shapes" in flags
    if not ends or tuned_by_shapes or flags & {"--config", *map(flag_of, RANGES.values())}:
        return {}
    source = next(flag for flag in _STAND_INS if flag in given)
    missing = [flag for flag in RANGES if flag not in given]
    found.notes += [f"Took {flag} from {source}, as trtexec does." for flag in missing]
    return dict.fromkeys(missing, given[source])


def _take_precision(words: list[_Word], found: Translation) -> list[_Word]:
    """trtexec lets the builder choose among types. trtq converts the graph to one."""
    asked = {word.text[2:] for word in words if word.text in _PRECISIONS}
    if asked in ({"fp16", "int8"}, {"fp16", "fp8"}):
        asked.remove("fp16")
        found.pass_over("--fp16", f"--{min(asked)} puts what it does not quantize in FP16")
    if len(asked) > 1:
        together = " with ".join(f"--{name}" for name in sorted(asked))
        found.lacking[together] = "keep one precision, or try each with trtq sweep"
    ours = {word.value for word in words if word.flag == "--precision"}
    by_layer = [word for word in words if word.flag in _LAYER_TYPES]
    for word in by_layer:
        _keep_fp32(word, (asked | ours) - {"fp32"}, found)
    left = []
    for word in words:
        if word.flag == "--precisionConstraints" and (asked or by_layer):
            found.pass_over(word.text, "the graph has the types, and TensorRT always obeys them")
        elif word.text in _PRECISIONS:
            # It keeps its place, since the first precision of a comparison is the baseline's.
            left += [_flag("--precision", p) for p in asked & {word.text[2:]}]
        elif word not in by_layer:
            left.append(word)
    return left


def _keep_fp32(word: _Word, precisions: set[str], found: Translation) -> None:
    try:
        types = {name: set(text.split("+")) for name, text in parse_pairs(word.value).items()}
    except ValueError as error:
        raise BadInput(f"{word.flag}: {error}.", f"{word.flag}=LAYER:fp32,…") from None
    wide = [name for name, each in types.items() if each == {"fp32"}]
    others = [each for name, each in types.items() if name not in wide]
    # A pattern for FP32 may cover a layer that is to be narrow, and nothing takes that back.
    if any(not each <= precisions for each in others) or (others and any("*" in n for n in wide)):
        found.lacking[f"{word.flag} with such types"] = (
            "one precision for the model, such as --fp16, and LAYER:fp32 for the exceptions"
        )
    elif wide and precisions:
        found.arguments += [f"--keep-fp32={format_name(name)}" for name in wide]
    else:
        found.pass_over(word.flag, "it asks for the types that the model is built in anyway")


def _rewrite(word: _Word, own: Mapping[str, bool], found: Translation) -> None:
    text, flag, value = word
    renamed = _RENAMED.get(flag, "")
    if not flag or flag in own:
        found.arguments.append(text)
    elif flag in ("--onnx", "--loadEngine"):
        found.arguments += [value] * bool(value)
    elif text in _DEFAULTS:
        found.pass_over(text, "that is the default")
    elif text in PHRASES:
        found.arguments += PHRASES[text].split()
    elif text == "--device=0":
        found.pass_over(text, "any GPU may take the job; --on gpu=cuda:0 insists on the first")
    elif flag in _PREFIXES:
        found.arguments.append(_PREFIXES[flag] + value)
    elif flag == "--preview" and len(features := split_list(value)) > 1:
        for feature in features:
            _rewrite(_flag(flag, feature), own, found)
    elif renamed == "--profiling-verbosity" and value in _OLD_VERBOSITIES:
        found.arguments.append(f"{renamed}={_OLD_VERBOSITIES[value]}")
    elif renamed in own:
        found.arguments.append(renamed + text.removeprefix(flag))
    elif flag in _HARMLESS:
        found.pass_over(flag, _HARMLESS[flag])
    elif renamed or flag in _INSTEAD or re.fullmatch(r"--[a-z]+\d*[A-Z]\w*", flag):
        found.lacking[text if flag == "--sparsity" else flag] = _INSTEAD.get(flag, "")
    else:
        found.arguments.append(text)


def _refusal(lacking: Mapping[str, str]) -> BadInput:
    advice = [f"for {flag.split()[0]}, {instead}" for flag, instead in lacking.items() if instead]
    if rest := [flag for flag, instead in lacking.items() if not instead]:
        advice.append(f"leave out {', '.join(rest)}")
    return BadInput(f"trtq has no equivalent of trtexec's {', '.join(lacking)}.", "; ".join(advice))
