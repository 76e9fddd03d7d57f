import numpy as np
import pytest

from support.models import T
from support.rewriting import LOWEST, Rewritten, attention, outputs, with_a_mask
from support.verification_cases import Graph

FORMS = ["attention", "attention_operator"]


def encoder(mask_of, heads=2, width=4, opset=17, exporter="dynamo", seed=0):
    g = Graph(seed, x=["batch", "tokens", heads * width])
    mask = mask_of(g)
    first = attention(g, "x", heads, width, mask, exporter)
    g.Identity(attention(g, first, heads, width, mask, exporter), out="y")
    return g.model(opset, y=(T.FLOAT, ["batch", "tokens", heads * width]))


def filled(fill):
    return lambda g: g.Where(with_a_mask(g), g.constant(0), g.constant(fill))


def all_true(g):
    tokens = g.Gather(g.Shape("x"), g.constant(1, "q"))
    positions = g.Range(g.constant(0, "q"), tokens, g.constant(1, "q"))
    return g.Where(
        g.GreaterOrEqual(positions, g.constant(0, "q")), g.constant(0), g.constant(-np.inf)
    )


@pytest.mark.parametrize("form", FORMS)
@pytest.mark.parametrize("seed", range(16))
def test_attention_keeps_its_result_at_odd_sizes_and_under_any_mask(form, seed):
    rng = np.random.default_rng(seed)
    heads, width, batch, tokens = rng.integers(1, 6, 4).tolist()
    fill, exporter = [-np.inf, LOWEST, -1e4, -3][seed % 4], ["dynamo", "torchscript"][seed // 4 % 2]
    proto = encoder(filled(fill), heads, width, int(rng.choice([14, 20])), exporter, seed)
    mask = rng.random((batch, 1, int(rng.choice([1, tokens])), tokens)) < 0.6
    mask[0, 0, 0] = False
    feed = {"x": rng.normal(size=(batch, tokens, heads * width)).astype("f"), "mask": mask}
    fixed = {name: array.shape for name, array in feed.items()} if seed >= 8 else {}
    done = Rewritten(proto, form, fixed_sizes=fixed)
    if (form, fill) == ("attention_operator", LOWEST):
        assert form not in done.record.passes
    else:
        assert len(done.record.passes[form]) == 2 and "IsNaN" not in done.ops
    done.assert_same(feed, tolerance=2e-3 if fill == -1e4 else 2e-5)


def test_a_row_with_nothing_to_attend_to_still_gives_zeros():
    done = Rewritten(encoder(filled(-np.inf)), "attention")
    mask = np.ones((1, 1, 3, 3), bool)
    mask[0, 0, 1] = False
    [y] = outputs(done.path, {"x": np.ones((1, 3, 8), "f"), "mask": mask})
    assert y[0, [0, 2]].all() and not y[0, 1].any()


@pytest.mark.parametrize("exporter", ["dynamo", "torchscript"])
def test_a_mask_that_masks_nothing_goes_and_one_scale_and_one_transpose_of_the_key_stay(exporter):
    done = Rewritten(encoder(all_true, exporter=exporter), "attention")
    assert not {"Where", "IsNaN", "Range", "Shape"} & set(done.ops)
    assert (done.ops.count("Mul"), done.ops.count("Transpose")) == (2, 8)
    done.assert_same({"x": np.random.default_rng(0).normal(size=(3, 5, 8)).astype("f")})


def test_attention_that_is_plain_already_is_no_match():
    plain = Rewritten(encoder(lambda g: None), "attention").model
    assert "attention" not in Rewritten(plain, "attention").record.passes


@pytest.mark.parametrize("precision", ["fp16", "bf16"])
def test_a_graph_that_came_in_16_bits_is_rewritten_in_its_own_type(precision):
    narrow = Rewritten(encoder(filled(-np.inf)), precision=precision).model
    done = Rewritten(narrow, "attention")
    assert len(done.record.passes["attention"]) == 2
    assert done.tensorrt_output_shape()[-1] in (8, -1)


def test_a_softmax_over_another_axis_is_no_attention():
    g = Graph(0, x=[2, 4, 4])
    scores = g.MatMul(g.Mul("x", g.constant(2)), g.Mul("x", g.constant(2)))
    g.MatMul(g.Softmax(scores, axis=1), "x", out="y")
    assert not Rewritten(g.model(y=(T.FLOAT, [2, 4, 4])), "exact").record.passes


def bare(form, value=(2, 2, 6, 4), mask=None):
    """Attention with no scale, as Whisper's is, and inputs for it. `mask` is an input's values."""
    rng = np.random.default_rng(0)
    shapes = {"q": (2, 2, 5, 4), "k": (2, 2, 4, 6), "v": value}
    feed = {name: rng.normal(size=shape).astype("f") for name, shape in shapes.items()}
    feed |= {} if mask is None else {"mask": mask}
    g = Graph(0, **{name: list(array.shape) for name, array in feed.items()})
    scores = g.MatMul("q", "k")
    shares = g.Softmax(scores if mask is None else g.Add(scores, "mask"), axis=-1)
    g.MatMul(g.Where(g.IsNaN(shares), g.constant(0), shares), "v", out="y")
    return Rewritten(g.model(y=(T.FLOAT, None)), form), feed


def test_attention_with_no_scale_becomes_the_operator_too():
    done, feed = bare("attention_operator")
    assert "Attention" in done.ops
    done.assert_same(feed)


def test_values_of_another_width_than_the_keys_stay_in_a_form_that_tensorrt_takes():
    done, _ = bare("attention_operator", value=(2, 2, 6, 3))
    assert done.tensorrt_output_shape() == (2, 2, 5, 3)


@pytest.mark.parametrize("form", FORMS)
@pytest.mark.parametrize("shape", [(), (5, 6)])
def test_a_mask_that_is_an_input_may_hold_the_lowest_float_in_whole_rows(form, shape):
    done, feed = bare(form, mask=np.full(shape, LOWEST, "f"))
    done.assert_same(feed)


def test_a_product_with_a_vector_is_no_attention():
    assert not bare("attention", value=(6,))[0].record.passes


@pytest.mark.parametrize("form", FORMS)
def test_scores_that_are_kept_in_fp32_stay_so_after_the_rewrite(form):
    g = Graph(0, x=[1, 1, 4, 4])
    half = g.Mul("x", g.constant(0.5))
    g.MatMul(g.Softmax(g.MatMul(half, half, name="scores"), axis=-1), "x", out="y")
    proto = g.model(y=(T.FLOAT, [1, 1, 4, 4]))
    done = Rewritten(proto, form, precision="fp16", keep_fp32=["scores"])
    product = next(n for n in done.model.graph.node if n.op_type in ("MatMul", "Attention"))
    assert form in done.record.passes and done.type_of(product.output[0]) == "FLOAT"


def test_scores_that_fit_fp16_only_once_they_are_scaled_do_not_overflow():
    g = Graph(0, x=[1, 4, 64])
    scaled = g.Mul("x", g.constant(64**-0.25))
    scores = g.MatMul(scaled, g.Mul(g.Transpose("x", perm=[0, 2, 1]), g.constant(64**-0.25)))
    g.MatMul(g.Softmax(scores, axis=-1), "x", out="y")
    done = Rewritten(g.model(y=(T.FLOAT, [1, 4, 64])), "attention", precision="fp16", on_cpu=True)
    assert "attention" in done.record.passes
    done.assert_same({"x": np.full((1, 4, 64), 50, "f")})


def test_a_mask_whose_sum_overflows_to_minus_infinity_still_gives_zeros():
    proto = encoder(lambda g: g.Sub(filled(LOWEST)(g), g.constant(-LOWEST)))
    feed = {"x": np.ones((1, 3, 8), "f"), "mask": np.zeros((1, 1, 3, 3), bool)}
    Rewritten(proto, "attention").assert_same(feed)
