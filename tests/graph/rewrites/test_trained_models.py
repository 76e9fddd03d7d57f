"""Trained models from the hub give the same predictions after every rewrite."""

import runpy
from pathlib import Path

import numpy as np
import pytest
from matplotlib import cbook, image

from support.rewriting import outputs
from trtq.graph.draft import Recipe
from trtq.graph.pipeline import run_passes
from trtq.shared.model.rewrites import REWRITES, expanded

pytestmark = [pytest.mark.slow, pytest.mark.network, pytest.mark.timeout(1200)]
EXAMPLE = Path(__file__).parents[3] / "examples/minilm.py"
FOR_VIT = {"fold", "attention", "attention_operator", "patch_matmul", "select_early", "tanh_gelu"}


def matching_rewrites(feed):
    """Checks each rewrite alone, and all together. The prediction is the largest of the last axis."""
    [expected], matched = outputs("model.onnx", feed), set()
    for names in (*([name] for name in REWRITES), ["exact", "tanh_gelu"]):
        recipe = Recipe(rewrites=expanded(names))
        passes = run_passes(Path("model.onnx"), Path("out/model.onnx"), recipe).passes
        if names[-1] in passes:
            matched.update(passes)
            [got] = outputs("out/model.onnx", feed)
            error = np.linalg.norm(got - expected) / np.linalg.norm(expected)
            print(names, f"{error:.1e}")
            assert error < (1e-2 if "tanh_gelu" in names else 1e-5)
            assert np.mean(got.argmax(-1) == expected.argmax(-1)) >= (0.99 if got.ndim > 2 else 1)
    return matched


def crops_of_a_photograph():
    photograph = image.imread(cbook.get_sample_data("grace_hopper.jpg")).transpose(2, 0, 1)
    corners = [(0, 0), (100, 150), (370, 20), (370, 280)]
    crops = [photograph[:, top : top + 224, left : left + 224] for top, left in corners]
    return np.array([*crops, photograph[:, :448:2, :448:2]], "f") / 127.5 - 1


@pytest.mark.parametrize("dynamo", [True, False])
@pytest.mark.parametrize(
    ("repository", "matches"),
    [("microsoft/resnet-50", {"space_to_depth"}), ("google/vit-base-patch16-224", FOR_VIT)],
)
def test_a_classifier_from_either_exporter(repository, matches, dynamo):
    torch, transformers = map(pytest.importorskip, ("torch", "transformers"))
    model = transformers.AutoModelForImageClassification.from_pretrained(repository)
    batch = {0: "batch"}
    dynamic = {"dynamic_shapes": [batch]} if dynamo else {"dynamic_axes": {"image": batch}}
    example = (torch.zeros(2, 3, 224, 224),)
    torch.onnx.export(model, example, "model.onnx", input_names=["image"], dynamo=dynamo, **dynamic)
    assert matching_rewrites({"image": crops_of_a_photograph()}) >= matches


def test_minilm_on_padded_sentences(tmp_path):
    runpy.run_path(EXAMPLE)["main"](tmp_path)
    assert "tanh_gelu" in matching_rewrites(dict(np.load("data/batch0.npz")))
