import numpy as np
import onnx
import pytest

from support.models import T
from support.rewriting import Rewritten, block, gelu, outputs, stem, vision_transformer
from support.verification_cases import Graph
from trtq.graph.pipeline import PASSES
from trtq.shared.formats.onnx.outline import read_outline
from trtq.shared.formats.onnx.rewrite_signs import likely_rewrites
from trtq.shared.model.rewrites import REWRITES

IMAGES = {"image": np.random.default_rng(0).normal(size=(3, 3, 32, 32)).astype("f")}


def test_every_rewrite_that_can_be_named_is_a_pass_in_that_order():
    assert [each.__name__ for each in PASSES if each.__name__ in REWRITES] == list(REWRITES)


@pytest.mark.parametrize("fixed", [{}, {"image": (3, 3, 32, 32)}])
def test_exact_means_all_exact_rewrites_that_match(fixed):
    done = Rewritten(vision_transformer(), "exact", fixed_sizes=fixed)
    assert list(done.record.passes) == ["fold", "attention", "patch_matmul", "select_early"]
    assert done.model.graph.input[0].type.tensor_type.shape.dim[0].dim_value == (3 if fixed else 0)
    done.assert_same(IMAGES)


@pytest.mark.parametrize("make", [vision_transformer, stem])
def test_what_a_submit_says_matches_does_match(make):
    done = Rewritten(make(), "exact", "tanh_gelu")
    assert set() < set(likely_rewrites(read_outline(done.source))) <= set(done.record.passes)
    assert not likely_rewrites(read_outline(done.path))


def test_other_weights_give_the_same_graph_so_that_a_refit_fits():
    zeros = vision_transformer(seed=1)
    for weight in zeros.graph.initializer:
        if weight.data_type == T.FLOAT and weight.dims:
            weight.CopyFrom(onnx.numpy_helper.from_array(np.zeros(weight.dims, "f"), weight.name))
    one, other = (Rewritten(each, "exact").model.graph for each in (vision_transformer(), zeros))
    assert one.node == other.node
    assert [(w.name, w.dims) for w in one.initializer] == [
        (w.name, w.dims) for w in other.initializer
    ]


def test_a_tensor_that_an_option_names_survives():
    proto = vision_transformer()
    shares = next(node.output[0] for node in proto.graph.node if node.op_type == "Softmax")
    done = Rewritten(proto, "exact", "attention_operator", named_tensors=[shares])
    assert shares in {name for node in done.model.graph.node for name in node.output}
    assert [each.name for each in done.model.graph.output] == ["y"]


@pytest.mark.parametrize("seed", range(8))
def test_selecting_a_token_early_keeps_the_result(seed):
    rng = np.random.default_rng(seed)
    tokens = int(rng.integers(2, 9))
    g = Graph(seed, x=["batch", "tokens" if seed % 2 else tokens, 8])
    x = block(g, "x", 2, 4)
    x = x if seed % 2 else g.Add(x, g.weight(tokens, 1))
    g.Gather(
        x, g.constant(rng.integers(-tokens, tokens), "q"), axis=int(rng.choice([1, -2])), out="y"
    )
    done = Rewritten(g.model(y=(T.FLOAT, ["batch", 8])), "select_early")
    assert len(done.record.passes["select_early"]) >= 8
    done.assert_same({"x": rng.normal(size=(3, tokens, 8)).astype("f")})


def test_no_token_is_selected_early_if_all_are_an_output_too():
    g = Graph(0, x=[2, 5, 8])
    g.Gather(g.MatMul("x", g.weight(8, 8), out="all"), g.constant(0, "q"), axis=1, out="y")
    proto = g.model(all=(T.FLOAT, [2, 5, 8]), y=(T.FLOAT, [2, 8]))
    assert not Rewritten(proto, "exact").record.passes


@pytest.mark.parametrize("written_out", [False, True])
def test_gelu_by_tanh_is_within_its_stated_error(written_out):
    g = Graph(0, x=[2001])
    g.Identity(gelu(g, "x") if written_out else g.Gelu("x"), out="y")
    done = Rewritten(g.model(opset=20, ir=9, y=(T.FLOAT, [2001])), "tanh_gelu")
    feed = {"x": np.linspace(-10, 10, 2001, dtype="f")}
    assert 1e-4 < np.abs(outputs(done.path, feed)[0] - outputs(done.source, feed)[0]).max() < 4.8e-4


@pytest.mark.parametrize("unknown", [-1, "?"])
def test_two_sizes_with_the_same_placeholder_need_not_be_equal(unknown):
    g = Graph(0, x=[unknown, unknown, 4])
    g.Relu(g.Reshape(g.Transpose("x", perm=[1, 0, 2]), g.Shape("x")), out="y")
    done = Rewritten(g.model(y=(T.FLOAT, ["a", "b", 4])), "fold")
    done.assert_same({"x": np.arange(24, dtype="f").reshape(2, 3, 4)})


def test_nothing_is_computed_from_the_stale_batch_of_an_output():
    g = Graph(0, x=["batch", 4])
    rows = g.Gather(g.Shape(g.Relu("x", out="z")), g.constant(0, "q"))
    g.Div("z", g.Cast(rows, to=T.FLOAT), out="y")
    proto = g.model(y=(T.FLOAT, [1, 4]), z=(T.FLOAT, [1, 4]))
    done = Rewritten(proto, "fold")
    assert done.model.graph.output == proto.graph.output
    done.assert_same({"x": np.ones((2, 4), "f")})


def test_no_token_is_selected_from_a_term_that_may_be_broadcast():
    g = Graph(0, x=[2, None, 4], z=[2, None, 4])
    g.Gather(g.MatMul(g.Add("x", "z"), g.weight(4, 4)), g.constant(2, "q"), axis=1, out="y")
    done = Rewritten(g.model(y=(T.FLOAT, [2, 4])), "select_early")
    done.assert_same({"x": np.ones((2, 3, 4), "f"), "z": np.ones((2, 1, 4), "f")})


def test_a_weight_that_is_also_added_to_the_tokens_stays_whole_in_its_product():
    g = Graph(0, x=[2, 4, 4])
    weight = g.weight(4, 4)
    g.Gather(g.MatMul(g.Add("x", weight), weight), g.constant(1, "q"), axis=1, out="y")
    done = Rewritten(g.model(y=(T.FLOAT, [2, 4])), "select_early")
    done.assert_same({"x": np.ones((2, 4, 4), "f")})
