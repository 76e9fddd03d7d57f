import re
import runpy
from pathlib import Path

import onnx
import pytest

import trtq.client

ROOT = Path(__file__).parents[1]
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


def test_every_link_in_the_docs_leads_somewhere():
    pages = [ROOT / "README.md", *(ROOT / "docs").glob("*.md")]
    links = [
        (page, link)
        for page in pages
        for link in re.findall(r"\]\((?!http)([^)#]+)", page.read_text())
    ]
    assert (
        links
        and [(page.name, link) for page, link in links if not (page.parent / link).exists()] == []
    )
