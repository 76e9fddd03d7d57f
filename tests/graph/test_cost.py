import runpy
from pathlib import Path

import numpy as np
import onnx
import pytest

from support.models import T
from support.rewriting import vision_transformer
from support.verification_cases import Graph
from trtq.graph.cost import count

ARCHITECTURES = Path(__file__).parents[2] / "benchmarks/architectures.py"


def costs(proto, **shapes):
    onnx.save(proto, "model.onnx")
    return count(Path("model.onnx"), shapes)


@pytest.mark.parametrize(
    ("shape", "node", "flops"),
    [
        ([2, 8, 9, 9], lambda g: g.Conv("x", g.weight(6, 4, 3, 3), group=2), 2 * 2 * 6 * 49 * 36),
        ([1, 4, 5, 5], lambda g: g.ConvTranspose("x", g.weight(4, 3, 2, 2)), 2 * 100 * 12),
        ([2, 3, 5], lambda g: g.MatMul("x", g.weight(5, 7)), 2 * 6 * 5 * 7),
        ([5, 3], lambda g: g.Gemm("x", g.weight(7, 5), transA=1, transB=1), 2 * 3 * 5 * 7),
        ([2, 3, 5], lambda g: g.Einsum("x", "x", equation="bij, bkj -> bik"), 2 * 2 * 3 * 3 * 5),
        ([2, 3, 5, 8], lambda g: g.Attention("x", "x", "x"), 2 * 2 * (2 * 3 * 5 * 5 * 8)),
        ([2, 3], lambda g: g.Relu("x"), 6),
        ([2, 3], lambda g: g.Transpose("x"), 0),
        ([3, 3], lambda g: g.Det("x"), None),
    ],
)
def test_each_operator_has_its_count_and_an_unknown_one_has_none(shape, node, flops):
    g = Graph(0, x=shape)
    g.Identity(node(g), out="y")
    assert costs(g.model(opset=23, ir=11, y=(T.FLOAT, None)))[0].flops == flops


@pytest.mark.parametrize("batch", np.random.default_rng(0).integers(2, 40, 3).tolist())
def test_flops_grow_with_the_batch_and_attention_is_told_from_other_products(batch):
    one, many = (costs(vision_transformer(), image=(n, 3, 32, 32)) for n in (1, batch))
    assert sum(node.flops for node in many) == batch * sum(node.flops for node in one)
    attending = [node.op for node in many if node.work == "attention"]
    assert attending == ["MatMul", "Softmax", "MatMul"]
    assert [node.name for node in many if node.misaligned] == ["patches"]


def test_blocks_come_from_names_and_a_node_without_one_joins_the_one_before():
    g, tensor = Graph(0, x=[1, 4]), "x"
    for name in ["/net/stem/Relu", "/net/layers.0/mlp/fc/Relu", "plain", "/net/layers.11/Relu"]:
        tensor = g.Relu(tensor, name=name)
    blocks = [node.block for node in costs(g.model(**{tensor: (T.FLOAT, [1, 4])}))]
    assert blocks == [("stem",), *[("layers", "0", "mlp")] * 2, ("layers", "11")]


@pytest.mark.slow
@pytest.mark.parametrize(
    ("name", "excess"),
    [
        *((n, 0.02) for n in ["resnet50", "vit-torchscript", "bert", "swin_t"]),
        ("efficientnet_b0", 0.03),
    ],
)
def test_flops_agree_with_pytorchs_counter(name, excess):
    pytest.importorskip("torchvision")
    from torch.nn.attention import SDPBackend, sdpa_kernel
    from torch.utils.flop_counter import FlopCounterMode

    architectures = runpy.run_path(ARCHITECTURES)
    architectures["export"](name, Path("model.onnx"))
    module, inputs = architectures["make"](name, batch=2)
    # The counter does not see into the CPU's fused attention.
    with sdpa_kernel(SDPBackend.MATH), FlopCounterMode(display=False) as counter:
        module(*inputs.values())
    nodes = count(Path("model.onnx"), {key: tuple(each.shape) for key, each in inputs.items()})
    print(name, ratio := sum(node.flops for node in nodes) / counter.get_total_flops())
    assert 1 <= ratio < 1 + excess
