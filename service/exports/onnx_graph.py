"""Writes the graph that a job's runtime was given, after all passes."""

import os
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from tempfile import TemporaryDirectory

from trtq.shared.errors import BadInput
from trtq.shared.files import STDOUT, PathLike, private_folder, replacing
from trtq.shared.model.protocol import CONVERTED
from trtq.shared.model.results import Engine, Job
from trtq.shared.model.specs import Files
from trtq.shared.values import Value
from trtq.storage.artifacts import Artifacts
from trtq.storage.store import Store


class StoredGraph(Value):
    entry: str
    files: Files
    """The model's own file, and its external weights."""


def graph_of(store: Store, job: Job, engine: Engine | None) -> StoredGraph | None:
    """None if there is none: for an engine file, a Python network or a conversion that failed."""
    spec = engine.spec if engine else store.records.spec(job.id)
    if job.kind == "refit" and not engine:
        return None
    stored = (engine or job).files
    if files := {name: digest for name, digest in stored.items() if name.startswith("converted/")}:
        return StoredGraph(entry=CONVERTED, files=files)
    if spec.graph_change or spec.model is None or spec.model.function:
        return None
    return StoredGraph(entry=spec.model.entry, files=spec.model.files)


def weights_beside(output: PathLike) -> Path:
    """Where external weights go. They are named after the output, and never replace a file."""
    weights = Path(f"{Path(output).expanduser()}.data")
    if output == STDOUT:
        raise BadInput("the graph has its weights in a second file.", "-o model.onnx")
    if os.path.lexists(weights):
        raise BadInput(
            f"'{weights}' is in the way: the graph's weights would replace it.",
            "give -o another name, or move it away",
        )
    return weights


@contextmanager
def laid_out(artifacts: Artifacts, graph: StoredGraph) -> Iterator[Path]:
    """Yields the path of the model, in a temporary folder that has its weights too."""
    with TemporaryDirectory(dir=private_folder(artifacts.scratch)) as folder:
        for name, digest in graph.files.items():
            artifacts.place(digest, Path(folder, name), f"file '{name}'")
        yield Path(folder, graph.entry)


def write_graph(artifacts: Artifacts, graph: StoredGraph, output: PathLike) -> None:
    if len(graph.files) == 1:
        artifacts.export(graph.files[graph.entry], output, "graph")
        return
    from trtq.graph import files

    weights = weights_beside(output)
    with laid_out(artifacts, graph) as path:
        model = files.load(path)
        with replacing(output) as draft, replacing(weights) as weights_draft:
            files.save_with_external_weights(model, draft, weights_draft, weights.name)
