import re
import runpy
import sys
from pathlib import Path
from textwrap import dedent
from types import ModuleType

import onnx
import pytest

import trtq.client
from support.converting import Converted
from trtq.graph import pipeline
from trtq.service.decisions.registry import ENTRIES
from trtq.service.decisions.running import decide

ROOT = Path(__file__).parents[1]
MANUAL = [ROOT / "README.md", *(ROOT / "docs").glob("*.md")]
API = (ROOT / "docs/python-api.md").read_text()


@pytest.mark.parametrize(
    "example", re.findall(r"```python\n(.*?)```", API, re.DOTALL), ids=lambda _: ""
)
def test_the_python_examples_run(example, client):
    onnx.save(runpy.run_path(ROOT / "examples/make_model.py")["classifier"](), "model.onnx")
    exec(example, {})
    assert {job.status for job in client.jobs()} - {"skipped"} == {"succeeded"}


def test_every_public_name_is_documented_and_importable():
    methods = [name for name in dir(trtq.client.Client) if not name.startswith("_")]
    assert [name for name in methods + trtq.client.__all__ if f"`{name}`" not in API] == []
    assert [name for name in methods if not getattr(trtq.client.Client, name).__doc__] == []
    assert all(getattr(trtq.client, name) for name in trtq.client.__all__)


def anchors(page):
    headings = re.findall(r"^#+ (.*)", page.read_text(), re.MULTILINE)
    return {re.sub(r"[^\w -]", "", heading).lower().replace(" ", "-") for heading in headings}


def test_every_link_in_the_docs_leads_somewhere():
    links = [
        (page, page.parent / (path or page.name), anchor)
        for page in [ROOT / "CHANGELOG.md", *MANUAL]
        for path, anchor in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", page.read_text())
    ]
    broken = [
        (page.name, target.name, anchor)
        for page, target, anchor in links
        if not target.exists() or (anchor and anchor not in anchors(target))
    ]
    assert links and broken == []


@pytest.fixture
def example(monkeypatch):
    """Imports a file that the architecture page shows under its path."""

    def load(path):
        page = (ROOT / "docs/architecture.md").read_text()
        [source] = re.findall(rf"```python\n( *# {path}\n.*?)```", page, re.DOTALL)
        module = ModuleType("trtq." + path.removesuffix(".py").replace("/", "."))
        monkeypatch.setitem(sys.modules, module.__name__, module)
        exec(dedent(source), vars(module))
        return module

    return load


def test_the_example_decision_reaches_its_answer(example, client, monkeypatch):
    example("service/decisions/size/result.py")
    size = example("service/decisions/size/plan.py")
    monkeypatch.setitem(ENTRIES, "size", size.SizeEntry())
    onnx.save(runpy.run_path(ROOT / "examples/make_model.py")["classifier"](), "model.onnx")
    proposal = size.propose(client.context, "model.onnx", {"precision": "fp16"})
    result = decide(client.context, proposal, detach=False)
    run = client.run(result.id)
    assert (result.exit_code, result.bytes) == (0, run.engine.bytes)
    assert run.jobs[0].snapshots["conversion"]["to"] == "fp16"


def test_the_example_pass_replaces_only_squares(example, monkeypatch):
    squares = example("graph/squares.py")
    monkeypatch.setattr(pipeline, "PASSES", [squares.multiply_squares, *pipeline.PASSES])
    proto = onnx.parser.parse_model("""
        <ir_version: 8, opset_import: ["": 17]>
        powers (float[4] x) => (float[4] y) <float two = {2}, float three = {3}> {
            [square] squared = Pow(x, two)
            [cube] cubed = Pow(squared, three)
            exported_two = Constant <value = float {2}> ()
            [exported] y = Pow(cubed, exported_two)
        }""")
    converted = Converted(proto, "fp32")
    ops = [node.op_type for node in converted.model.graph.node if node.op_type != "Constant"]
    assert ops == ["Mul", "Pow", "Mul"]
    assert converted.record.passes == {"multiply_squares": ("square", "exported")}
    assert converted.error() < 1e-6
