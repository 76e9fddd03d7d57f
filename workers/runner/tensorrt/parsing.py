"""Makes a TensorRT network from an ONNX model or a Python function, or checks that it could."""

import inspect
import runpy
import sys
import traceback
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from trtq.shared.errors import JobFailure, suggest
from trtq.shared.formats.onnx.outline import read_outline
from trtq.shared.options import ParserOptions, declared
from trtq.workers.runner.tensorrt.adapter import TensorRT
from trtq.workers.runner.tensorrt.refusals import miscomputed, unsupported


@dataclass
class NetworkDraft:
    """A network on its way to an engine. The parser owns the weights, so it must live as long."""

    builder: Any
    network: Any
    config: Any
    parser: Any = None


def new_draft(adapter: TensorRT) -> NetworkDraft:
    trt, options = adapter.trt, adapter.work.options
    adapter.refuse_foreign_options()
    builder = adapter.new_builder()
    adapter.load_plugins(builder)
    # Strong typing gives a model's types the same meaning on every version.
    strong = 1 << int(trt.NetworkDefinitionCreationFlag.STRONGLY_TYPED)
    network = builder.create_network(0 if options.needs_weak_typing else strong)
    adapter.errors.clear()
    return NetworkDraft(builder, network, builder.create_builder_config())


def attach_parser(adapter: TensorRT, draft: NetworkDraft) -> None:
    trt, work = adapter.trt, adapter.work
    draft.parser = parser = trt.OnnxParser(draft.network, adapter.logger)
    for name, option in declared(ParserOptions):
        if (wanted := getattr(work.options, name)) is not None:
            with adapter.applying(name):
                flag = adapter.member("OnnxParserFlag", option.flag)
                (parser.set_flag if wanted else parser.clear_flag)(flag)
                if name == "report_dla_capability":
                    parser.set_builder_config(draft.config)
    assert work.spec.model
    work.snapshot(
        "parser",
        {
            "api": f"{adapter.toolchain.flavour}.OnnxParser {adapter.toolchain.version}",
            "model_file": work.spec.model.name,
            "model_sha256": work.spec.model.files[work.spec.model.entry],
            "data_type": work.spec.precision,
            "verbosity": "verbose" if work.options.verbose else "info",
            "flags": adapter.names_in("OnnxParserFlag", parser.flags),
        },
    )


def parse_onnx(adapter: TensorRT, draft: NetworkDraft, path: Path) -> None:
    attach_parser(adapter, draft)
    parsed, outline = draft.parser.parse_from_file(str(path)), read_outline(path)
    if not parsed or miscomputed(adapter, outline):
        raise unsupported(adapter, outline, draft.parser)


def define_in_python(adapter: TensorRT, draft: NetworkDraft, path: Path, function: str) -> None:
    """Calls the function with those of `network`, `trt`, `builder` and `config` that it names."""
    offered = {"network": draft.network, "trt": adapter.trt, **vars(draft)}
    # So that one file serves every flavour with a plain `import tensorrt`.
    sys.modules["tensorrt"] = adapter.trt
    try:
        namespace = runpy.run_path(str(path), run_name="trtq_network")
        if not callable(define := namespace.get(function)):
            public = [name for name, value in namespace.items() if inspect.isfunction(value)]
            raise JobFailure(
                "bad_input",
                f"the file has no function '{function}'.{suggest(function, public)}",
                "name it as FILE.py:FUNCTION",
            )
        names = list(inspect.signature(define).parameters)
        by_name = {name: offered[name] for name in names[1:] if name in offered}
        # The function's result may hold its weights, which TensorRT does not copy.
        draft.parser = define(offered.get(names[0], draft.network) if names else None, **by_name)
    except JobFailure:
        raise
    except (Exception, SystemExit) as error:
        traceback.print_exc()
        frames = [f for f in traceback.extract_tb(error.__traceback__) if f.filename == str(path)]
        where = f" at line {frames[-1].lineno}" if frames else ""
        raise JobFailure(
            "bad_input",
            f"the network's code raised {type(error).__name__}{where}: {error}",
            f"correct it; the function is called as {function}(network, trt)",
        ) from None
    if not draft.network.num_outputs:
        raise JobFailure("bad_input", "the network has no output.", "call network.mark_output")
    adapter.work.snapshot("parser", {"api": "layer API", "function": function})
