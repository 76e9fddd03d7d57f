"""Stores of real engines, from an H200 with TensorRT-RTX 1.4, with their layers' descriptions.

The models are those of benchmarks/architectures.py, at batch 32. Their graphs are stored without
weights. `resnet50` holds a search by optimize, `vit` and `vit-rewritten` are FP16 engines of the
TorchScript export, and `bert-int8` is BERT-base.
"""

import tarfile
from pathlib import Path

ARCHIVE = Path(__file__).parents[1] / "data/engines.tar.xz"


def load(client, name):
    """Makes that store the client's."""
    folder, home = Path("recorded"), client.settings.home
    with tarfile.open(ARCHIVE) as archive:
        archive.extractall(folder, filter="data")
    home.mkdir(exist_ok=True)
    (folder / f"{name}.db").rename(home / "trtq.db")
    client.upgrade_database()
    for graph in (folder / "graphs").iterdir():
        client.context.store.artifacts.put(graph)
    return client
