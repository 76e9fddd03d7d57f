"""A build's snapshots, for people. `--json` has them whole."""

import sys
from collections.abc import Iterator
from contextlib import redirect_stdout

from trtq.cli.render.terminal import Row, facts, line, table, text
from trtq.shared.formats.grammar import format_shape
from trtq.shared.formats.layer_information import all_layers
from trtq.shared.text import counted, quoted
from trtq.shared.units import format_size
from trtq.shared.values import Json


def _plain(value: object) -> str:
    if isinstance(value, dict):
        return ", ".join(f"{key}={_plain(item)}" for key, item in value.items()) or "none"
    if isinstance(value, list):
        return " ".join(map(_plain, value)) or "none"
    return str(value)


def _tensor(tensor: Json) -> str:
    axes = zip(tensor["shape"], tensor["dimension_names"], strict=True)
    shape = format_shape(tuple(size if size >= 0 else name for size, name in axes))
    role = ", a shape tensor" * tensor["is_shape_tensor"]
    return f"{tensor['name']}: {tensor['dtype']} {shape}{role}"


def _conversion(conversion: Json) -> Iterator[tuple[str, str]]:
    lists = ("passes", "kept_fp32", "quantized", "not_quantized", "out_of_range")
    yield "conversion", _plain({k: v for k, v in conversion.items() if k not in lists})
    for name, nodes in conversion.get("passes", {}).items():
        yield "pass", f"{name}: {quoted(nodes, 4)}"
    if quantized := conversion.get("quantized"):
        yield "quantized", quoted(quantized, 4)
    for key, title in (("kept_fp32", "kept in fp32"), ("not_quantized", "not quantized")):
        for reason, names in conversion.get(key, {}).items():
            yield title, f"{reason}: {quoted(names, 4)}"


def _rows(snapshots: Json) -> Iterator[tuple[str, str]]:
    if conversion := snapshots.get("conversion"):
        yield from _conversion(conversion)
    if parser := snapshots.get("parser"):
        yield "parser", _plain({k: v for k, v in parser.items() if k != "model_sha256"})
    if builder := snapshots.get("builder"):
        yield "requested", _plain(builder["requested"]) if builder["requested"] else "defaults"
        yield "read back", _plain(builder["read_back"])
        for index, profile in enumerate(builder["profiles"]):
            for name, bounds in profile.items():
                ends = ", ".join(f"{end} {format_shape(shape)}" for end, shape in bounds.items())
                yield f"profile {index}", f"{name}: {ends}"
    if network := snapshots.get("network"):
        layers = counted(network["num_layers"], "layer")
        yield "network", f"{layers}, flags {_plain(network['flags'])}"
        yield from (("input", _tensor(tensor)) for tensor in network["inputs"])
        yield from (("output", _tensor(tensor)) for tensor in network["outputs"])
    if engine := snapshots.get("engine"):
        sizes = counted(engine["num_layers"], "layer"), counted(len(engine["tactics"]), "tactic")
        activations = f"{format_size(engine['device_memory_bytes'])} of activations"
        yield "engine", ", ".join([*sizes, activations])
        precisions = engine["precisions"].items()
        yield "precisions", ", ".join(f"{name} in {counted(n, 'layer')}" for name, n in precisions)
    elif "engine" in snapshots:
        yield "engine", "not inspected yet: TensorRT describes an engine only once it is on a GPU"


def layer_information(engine_id: str, described: Json, to_stderr: bool) -> None:
    """What trtexec's --dumpLayerInfo prints, a layer a line."""
    with redirect_stdout(sys.stderr if to_stderr else sys.stdout):
        line()
        line(text(f"The layers of engine {engine_id[:8]}", "bold"))
        rows = map(_layer_row, all_layers(described["layer_information"]))
        table(["layer", "type", "tactic", "outputs"], rows, indent=2)


def _layer_row(layer: Json) -> Row:
    outputs = (
        " ".join(str(output[key]) for key in output if "Datatype" in key or key == "Dimensions")
        for output in layer.get("Outputs", [])
    )
    return [layer["Name"], layer.get("LayerType"), layer.get("TacticName"), ", ".join(outputs)]


def render(job_id: str, snapshots: Json) -> None:
    line()
    line(text(f"What {job_id[:8]} built", "bold"))
    facts(_rows(snapshots))
