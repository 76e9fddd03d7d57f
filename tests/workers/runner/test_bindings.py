"""Checks the runner's calls against the real bindings of TensorRT 10 and 11.

Their libraries need a GPU, so empty placeholders stand in for them. That exposes the real classes,
enums and signatures, and no behaviour.
"""

import ast
import json
import os
import re
import subprocess
import sys
from pathlib import Path

import pytest

from support.placeholders import install_bindings
from trtq import runtime
from trtq.runtime.library import DTYPES
from trtq.shared.formats.trtexec_names import WORDS
from trtq.shared.options import BuilderFlags, BuilderSettings, ParserOptions, declared
from trtq.workers import runner
from trtq.workers.runner.tensorrt.network import _MARKS

pytestmark = pytest.mark.network

VERSIONS = {"10": "10.16.1.11", "11": "11.4.0.106"}
DESCRIBE = """
import importlib, json, sys
trt = importlib.import_module(sys.argv[1])
def members(owner):
    names = [name for name in dir(owner) if name == "__init__" or name[0] != "_"]
    return {name: getattr(owner, name).__doc__ or "" for name in names}
classes = {name: members(value) for name, value in vars(trt).items() if isinstance(value, type)}
print(json.dumps(classes | {"trt": members(trt)}))
"""
# The classes of the objects that the runner's code holds under each name.
HOLDS = {
    "trt": ["trt"],
    "builder": ["Builder"],
    "owner": ["Builder", "Runtime"],
    "config": ["IBuilderConfig", "IRuntimeConfig", "ISerializationConfig"],
    "create_serialization_config": ["ISerializationConfig"],
    "network": ["INetworkDefinition"],
    "tensor": ["ITensor"],
    "t": ["ITensor"],
    "tensors": ["ITensor"],
    "layer": ["ILayer"],
    "parser": ["OnnxParser", "OnnxParserRefitter"],
    "error": ["ParserError"],
    "profile": ["IOptimizationProfile"],
    "cache": ["ITimingCache"],
    "get_timing_cache": ["ITimingCache"],
    "_runtime_cache": ["IRuntimeCache"],
    "get_plugin_registry": ["IPluginRegistry"],
    "runtime": ["Runtime"],
    "engine": ["ICudaEngine"],
    "context": ["IExecutionContext"],
    "inspector": ["EngineInspector"],
    "refitter": ["Refitter"],
    "flags": ["SerializationFlag"],
    **{
        name: [name]
        for name in ("SerializationFlag", "NetworkDefinitionCreationFlag", "LayerInformationFormat")
    },
}
# Used only where the family is known to have them.
RTX_ONLY = {
    "DynamicShapesKernelSpecializationStrategy", "create_runtime_cache", "deserialize",
    "dynamic_shapes_kernel_specialization_strategy", "get_compute_capability",
    "num_compute_capabilities", "set_compute_capability", "set_runtime_cache",
}  # fmt: skip
TEN_ONLY = {"set_calibration_profile", "set_dynamic_range"}
# Named in strings, or reached through a variable.
INDIRECT = {
    "INetworkDefinition": list(_MARKS.values()),
    "ITensor": ["location"],
    "DataType": list(DTYPES),
    "LayerType": ["NON_ZERO", "NMS"],
    "TensorIOMode": ["INPUT"],
    "TensorLocation": ["HOST", "DEVICE"],
    "TensorFormat": ["LINEAR"],
    "DeviceType": ["GPU", "DLA"],
    "IProgressMonitor": ["phase_start", "phase_finish", "step_complete"],
    "IProfiler": ["report_layer_time"],
    "ILogger": ["log"],
}  # fmt: skip


def describe(module, **env):
    done = subprocess.run(
        [sys.executable, "-c", DESCRIBE, module], env=os.environ | env, capture_output=True
    )
    assert done.returncode == 0, done.stderr.decode()
    return json.loads(done.stdout)


def bindings(family, folder):
    return describe("tensorrt_bindings", **install_bindings(folder, VERSIONS[family]))


def uses():
    """(the name that the object is held under, the attribute, how many arguments if it is called)"""
    names = "execution", "library", "loaded"
    shared = [Path(runtime.__file__).with_name(f"{name}.py") for name in names]
    for path in (*(Path(runner.__file__).parent / "tensorrt").glob("*.py"), *shared):
        nodes = list(ast.walk(ast.parse(path.read_text())))
        calls = {id(n.func): n.args for n in nodes if isinstance(n, ast.Call)}
        for node in (n for n in nodes if isinstance(n, ast.Attribute) and n.attr[0] != "_"):
            held = getattr(node.value, "func", None) or (
                node.value.value if isinstance(node.value, ast.Subscript) else node.value
            )
            arguments = calls.get(id(node))
            count = (
                None
                if arguments is None or any(isinstance(a, ast.Starred) for a in arguments)
                else len(arguments)
            )
            yield getattr(held, "attr", getattr(held, "id", "")), node.attr, count


def signatures(doc):
    """Per overload in a pybind11 docstring: the parameters' types, and how many are required."""
    found = []
    for parameters in re.findall(r"(?m)^(?:\d+\. )?\w+\(self: [\w.]+(.*)\) -> ", doc):
        parameters = re.sub(r"<[^>]*>|\w+\.(?=\w)", "", parameters)
        parameters = re.sub(r"SupportsInt( \| SupportsIndex)?", "int", parameters)
        each = re.split(r", \w+: ", parameters)[1:]
        found.append(([p.partition(" = ")[0] for p in each], sum(" = " not in p for p in each)))
    return found


def accepting(doc, count):
    return {
        tuple(types[:count])
        for types, required in signatures(doc)
        if required <= count <= len(types)
    }


@pytest.mark.parametrize("family", VERSIONS)
def test_every_name_and_signature_that_the_runner_uses_is_there(family, tmp_path):
    api, rtx = bindings(family, tmp_path), describe("tensorrt_rtx")
    everything = {name for table in (api, rtx) for members in table.values() for name in members}
    problems, checked = [], 0
    for held, name, count in set(uses()):
        if held not in HOLDS:
            # A call to TensorRT through a name that HOLDS lacks would go unchecked.
            assert not (
                count is not None
                and name in everything
                and name.startswith(("get_", "set_", "create_", "execute"))
            ), (held, name)
            continue
        absent = (
            name in RTX_ONLY or (name in TEN_ONLY and family != "10") or held == "_runtime_cache"
        )
        if absent or not any(name in table.get(c, ()) for table in (api, rtx) for c in HOLDS[held]):
            continue  # Or it is an attribute of one of trtq's own values.
        checked += 1
        for owner in (c for c in HOLDS[held] if name in rtx.get(c, ()) or name in api[c]):
            if name not in api[owner]:
                problems.append(f"{owner}.{name} is missing")
            elif count is not None and (owner != "trt" or name in api):
                ours, run = (
                    t[name]["__init__"] if owner == "trt" else t[owner].get(name, "")
                    for t in (api, rtx)
                )
                # The same types as on TensorRT-RTX, where the call is really made.
                if not accepting(ours, count) or not accepting(run, count) <= accepting(
                    ours, count
                ):
                    problems.append(
                        f"{owner}.{name} with {count} arguments: {signatures(ours)}, not {signatures(run)}"
                    )
    problems += [
        f"{c}.{name} is missing"
        for c, names in INDIRECT.items()
        for name in names
        if name not in api[c]
    ]
    assert not problems
    assert checked > 120

    if family == "10":  # Version 11 dropped some members, and added none that trtexec has.
        assert not [(enum, m) for enum, words in WORDS.items() for m in words if m not in api[enum]]
    else:
        assert "all_build_routes" in api["IBuilderConfig"]

    for enum, group in (("BuilderFlag", BuilderFlags), ("OnnxParserFlag", ParserOptions)):
        usable = {option.flag for _, option in declared(group) if family in option.only}
        # WEIGHTLESS is the old name of STRIP_PLAN.
        assert usable == {name for name in api[enum] if name.isupper()} - {"WEIGHTLESS"}
    for _, option in declared(BuilderSettings):
        if family in option.only:
            assert not option.attribute or option.attribute in api["IBuilderConfig"]
            assert not option.enum or option.enum in api
            for choice in option.metavar.split("|") if option.enum and option.attribute else ():
                assert choice.upper() in api[option.enum]
