"""The `cut` action, in this process."""

import shutil
from functools import partial
from itertools import count
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import onnx
import onnxruntime
import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st
from onnx import helper, numpy_helper

from support import faulty_models
from support.models import T, const, model, node, value
from support.verification_cases import Graph
from trtq.service.planning.models import open_model
from trtq.shared.errors import JobFailure
from trtq.shared.formats.arrays import generate, read_arrays
from trtq.shared.model.cut_models import CutModel
from trtq.shared.model.cuts import Cut
from trtq.shared.model.profiles import plan_shapes
from trtq.shared.model.protocol import Task
from trtq.shared.model.specs import Spec
from trtq.shared.options import Options
from trtq.workers.runner.cutting.action import cut
from trtq.workers.runner.work import Work

FOLDERS = count()


def cut_out(whole, nodes=None, frozen=False, hidden=(), calibration=(), **given):
    """`nodes` are names."""
    (folder := Path(f"job{next(FOLDERS)}") / "model").mkdir(parents=True)
    onnx.save(whole, folder / "model.onnx")
    about, options = open_model(folder / "model.onnx", 1 << 30).model, Options.of(given)
    folder, files = folder.parent, {}
    for index, batch in enumerate(calibration):
        (folder / "calibration").mkdir(exist_ok=True)
        np.savez(folder / (name := f"calibration/{index}.npz"), **batch)
        files[name] = ""
    plan = plan_shapes(about.inputs, options)

    def run(nodes):
        shutil.rmtree(folder / "cut", ignore_errors=True)
        wanted = Cut(nodes=nodes, frozen=frozen, hidden=hidden)
        spec = Spec(
            kind="cut", requested=options.given(), model=about, plan=plan, files=files, cut=wanted
        )
        channel = SimpleNamespace(send=lambda event: None)
        cut(Work(Task(action="cut", spec=spec, folder=str(folder)), channel))
        return CutModel.model_validate_json((folder / "cut.json").read_bytes())

    made = run(None)
    if nodes is not None:
        made = run([at for at, each in enumerate(made.graph) if each.name in nodes])
    return SimpleNamespace(
        made=made,
        model=onnx.load(folder / "cut/model/model.onnx"),
        feed=read_arrays(folder / "cut/inputs/arrays"),
        folder=folder / "cut",
        whole_feed={t.name: generate(t, plan.shapes[t.name], 0) for t in about.inputs},
    )


def outputs(graph, feed, also=()):
    graph = onnx.ModelProto.FromString(graph.SerializeToString())
    present = {output.name for output in graph.graph.output}
    graph.graph.output.extend(onnx.ValueInfoProto(name=n) for n in also if n not in present)
    session = onnxruntime.InferenceSession(graph.SerializeToString())
    return dict(zip([o.name for o in session.get_outputs()], session.run(None, feed), strict=True))


def assert_computes_as_in(whole, found):
    onnx.checker.check_model(found.model, full_check=True)
    ours = outputs(found.model, found.feed)
    theirs = outputs(whole, found.whole_feed, ours)
    for name, array in ours.items():
        np.testing.assert_allclose(array, theirs[name], 1e-4, 1e-5)


def flattening(batch="batch"):
    """Its Reshape gets a shape that is computed from the batch size."""
    g = Graph(0, x=[batch, 4, 4])
    rows = g.Slice(g.Shape(relu := g.Relu("x")), g.ints(0), g.ints(1))
    flat = g.Reshape(relu, g.Concat(rows, g.ints(16), axis=0, out="sizes"), name="flatten")
    g.MatMul(flat, g.Transpose(g.weight(3, 16)), out="y", name="dense")
    return g.model(y=(T.FLOAT, [batch, 3]))


@given(st.integers(0, 99), st.sets(st.integers(0, 29), min_size=1))
@settings(max_examples=15, suppress_health_check=[HealthCheck.function_scoped_fixture])
def test_any_set_of_nodes_computes_what_it_did_in_the_whole_model(seed, positions):
    whole = faulty_models.branching(30, {}, seed)
    found = cut_out(whole, {f"n{at}" for at in positions})
    assert len(found.model.graph.node) == len(positions)
    assert_computes_as_in(whole, found)


@pytest.mark.parametrize(
    "batch, how", [("batch", {"frozen": True, "dim": "batch=1:2:8"}), (2, {})], ids=str
)
def test_fixed_sizes_and_computed_weights_become_constants(batch, how):
    found = cut_out(flattening(batch), {"flatten", "dense"}, **how)
    assert [(t.name, t.shape) for t in found.made.spec.model.inputs] == [("relu0", (2, 4, 4))]
    assert found.made.spec.plan.profiles == ()
    assert_computes_as_in(flattening(batch), found)


def test_a_cut_that_is_not_frozen_gets_the_ranges_that_its_edges_had():
    found = cut_out(flattening(), {"flatten"}, dim="batch=1:2:8")
    spec = found.made.spec
    assert spec.plan.profiles == (
        {"relu0": ((1, 4, 4), (2, 4, 4), (8, 4, 4)), "sizes": ((1, 16), (2, 16), (8, 16))},
    )
    assert plan_shapes(spec.model.inputs, spec.options) == spec.plan
    assert_computes_as_in(flattening(), found)


def test_calibration_batches_and_kept_nodes_are_carried_over():
    batches = [{"x": np.full((32, 32), size, np.float32)} for size in (0.01, 0.5)]
    options = {"precision": "int8", "calibration_data": "calibration", "keep_fp32": "dense[03]"}
    whole = faulty_models.with_an_outlier()
    found = cut_out(whole, {"dense2", "dense3"}, calibration=batches, **options)
    assert found.made.spec.options.keep_fp32 == ("dense3",)
    for index, batch in enumerate(batches):
        edges = read_arrays(found.folder / f"calibration/{index:06}.npz")
        real = outputs(whole, batch, edges)
        assert len(edges) == 2 and all(np.allclose(edges[n], real[n], atol=1e-5) for n in edges)


def test_subgraphs_functions_omitted_inputs_and_unnamed_nodes_are_cut_like_any_other():
    def branch(op):
        return helper.make_graph([node(op, ["b"], ["r"])], op, [], [value("r", T.FLOAT, [4])])

    twice = [node("Add", ["p", "p"], ["q"], "inner")]
    nodes = [
        node("Constant", [], ["top"], value=const("", 0.5)),
        node("Clip", ["x", "", "top"], ["a"]),
        node("Twice", ["a"], ["b"], domain="own"),
        node("If", ["yes"], ["y"], "choice", then_branch=branch("Neg"), else_branch=branch("Abs")),
    ]
    ends = [value("x", T.FLOAT, [4])], [value("y", T.FLOAT, [4])]
    whole = model(nodes, *ends, [const("yes", True, "?")], domains=["own"])
    opsets = [helper.make_opsetid("", 17)]
    whole.functions.append(helper.make_function("own", "Twice", ["p"], ["q"], twice, opsets))
    assert [each.op for each in cut_out(whole).made.graph] == ["Clip", "Add", "If"]
    for names, inputs in (({"a"}, ["x"]), ({"choice"}, ["b"])):
        found = cut_out(whole, names)
        assert list(found.feed) == inputs and not found.model.functions
        assert_computes_as_in(whole, found)


def test_only_the_edges_behind_an_unknown_operator_get_generated_values():
    g = Graph(0, x=[2, 3])
    g.Add(g.Neg(g.Mystery("x"), out="after"), g.Relu("x", out="beside"), out="y", name="join")
    found = cut_out(g.model(y=(T.FLOAT, [2, 3])), {"join"})
    assert found.made.made_up == ("after",) and found.feed["after"].shape == (2, 3)
    assert np.array_equal(found.feed["beside"], np.maximum(found.whole_feed["x"], 0))


def test_a_model_is_not_cut_at_a_sequence():
    g = Graph(0, x=[2, 3])
    g.ConcatFromSequence(g.SequenceConstruct("x", "x"), axis=0, out="y", name="join")
    with pytest.raises(JobFailure, match="is not a tensor"):
        cut_out(g.model(y=(T.FLOAT, [4, 3])), {"join"})


@pytest.mark.parametrize("kind", [T.FLOAT16, T.BFLOAT16])
def test_an_edge_of_a_narrow_type_keeps_it(kind):
    g = Graph(0, x=[2, 3])
    half = g.Cast("x", to=kind)
    g.Cast(g.Neg(g.Add(half, half, out="sum"), name="minus"), to=T.FLOAT, out="y")
    found = cut_out(g.model(y=(T.FLOAT, [2, 3])), {"minus"})
    assert found.model.graph.input[0].type.tensor_type.elem_type == kind and not found.made.made_up
    assert np.allclose(found.feed["sum"], 2 * found.whole_feed["x"], atol=0.02)


def test_an_anonymous_cut_holds_no_name_weight_or_input_of_the_original():
    whole = flattening()
    whole.doc_string = whole.producer_name = whole.graph.name = "secret"
    for each in whole.graph.node:
        each.doc_string = "secret"
        each.metadata_props.add(key="stack", value="secret")
    options = {"precision": "fp16", "keep_fp32": "dense", "dim": "batch=2", "label": "secret"}
    plain = partial(cut_out, whole, mark_debug="relu0", layer_device_types="dense:gpu", **options)
    found, original = plain(hidden=["names", "weights", "inputs"]), plain()
    stored = b"".join(path.read_bytes() for path in found.folder.rglob("*") if path.is_file())
    stored += str(found.made.spec.requested).encode()
    private = [word.encode() for word in ("secret", "batch", "dense", "flatten", "relu0", "sizes")]
    private += [original.feed["x"].tobytes()[:8], whole.graph.initializer[-1].raw_data[:8]]
    assert [each for each in private if each in stored] == []
    (dense,) = found.made.spec.options.keep_fp32
    assert found.made.original_names[dense] == "dense"
    assert found.made.spec.options.layer_device_types == {dense: "gpu"}
    assert [array.shape for array in outputs(found.model, found.feed).values()] == [(2, 3)]
    assert numpy_helper.to_array(found.model.graph.initializer[2]).tolist() == [16]


SECRETS = ["names", "weights", "inputs"]


def stored_by(found):
    stored = b"".join(path.read_bytes() for path in found.folder.rglob("*") if path.is_file())
    return stored + str(found.made.spec.requested).encode()


def test_an_anonymous_cut_keeps_no_table_path_or_name_of_the_users_own_operator():
    table = np.random.default_rng(0).integers(0, 50000, 64).tolist()
    attributes = {"source": "/private/weights_v7.pt", "table": table}
    nodes = [node("Lookup", ["x", "ids"], ["y"], domain="org.example", **attributes)]
    ends = [value("x", T.FLOAT, [4, 16])], [value("y", T.FLOAT, [4, 16])]
    whole = model(nodes, *ends, [const("ids", table, "q")], domains=["org.example"])
    found = cut_out(whole, hidden=SECRETS)
    words = b"private", b"_v7", b"Lookup", b"example", b"source", b"table"
    assert [word for word in words if word in stored_by(found)] == []
    [own], [ids] = found.model.graph.node, found.model.graph.initializer
    for replaced in (own.attribute[1].ints, numpy_helper.to_array(ids).tolist()):
        assert len(replaced) == 64 and len(set(replaced) & set(table)) < 3
    assert found.made.original_names[own.op_type] == "Lookup"


def fill_texts(message):
    """Writes into every doc string, denotation and table of metadata that ONNX has."""
    for field, content in message.ListFields():
        if field.message_type:
            for inner in [content] if hasattr(content, "ListFields") else content:
                fill_texts(inner)
    for name in {"doc_string", "denotation"}.intersection(message.DESCRIPTOR.fields_by_name):
        setattr(message, name, "secret")
    if "metadata_props" in message.DESCRIPTOR.fields_by_name:
        message.metadata_props.add(key="secret", value="secret")


@pytest.mark.parametrize("plugins", [(), ["secret.so"]], ids=["inlined", "with functions"])
def test_no_place_in_an_onnx_file_keeps_a_text_or_a_number_of_the_users(plugins):
    number, text = 0.123456, numpy_helper.from_array(np.array(["secret"], object), "secret_words")
    shape = ["secret_rows", 2]
    inner = [node("Mul", ["secret_x", "secret_gain"], ["secret_r"], "secret_inner")]
    result, gain = value("secret_r", T.FLOAT, shape), const("secret_gain", number)
    branch = helper.make_graph(inner, "secret_branch", [], [result], [gain])
    sparse = helper.make_sparse_tensor(
        const("secret_sparse", [number]), const("secret", [1], "q"), [2]
    )
    kind = helper.make_sequence_type_proto(helper.make_tensor_type_proto(T.FLOAT, shape))
    nodes = [
        node("If", ["secret_yes"], ["secret_a"], then_branch=branch, else_branch=branch),
        node("Constant", [], ["secret_b"], value_strings=["secret"]),
        node("Constant", [], ["secret_c"], value_int=1234567),
        node("Constant", [], ["secret_d"], sparse_value=sparse),
        node("Relu", ["secret_a"], ["secret_e"], secret_note="secret"),
        node("RegexFullMatch", ["secret_words"], ["secret_f"], pattern="secret"),
        node("Scaler", ["secret_e"], ["secret_g"], domain="ai.onnx.ml", scale=[number, 1.0]),
        node("Optional", [], ["secret_h"], type=kind),
        node("SecretCall", ["secret_g"], ["secret_i"], domain="secret.own", overload="secret"),
        node(
            "SecretOp", [f"secret_{n}" for n in (*"bcdfhi", "sparse")], ["secret_y"], secret=[text]
        ),
    ]
    ends = [value("secret_x", T.FLOAT, shape)], [value("secret_y", T.FLOAT, shape)]
    weights = [const("secret_yes", True, "?"), text]
    whole = model(nodes, *ends, weights, opset=20, ir=10, domains=["ai.onnx.ml", "secret.own"])
    whole.graph.sparse_initializer.append(sparse)
    note = whole.graph.quantization_annotation.add(tensor_name="secret_e")
    note.quant_parameter_tensor_names.add(key="secret", value="secret")
    body = [node("SecretStep", ["secret_p"], ["secret_q"], domain="secret.own")]
    body[0].attribute.append(helper.make_attribute_ref("secret_rate", onnx.AttributeProto.FLOAT))
    function = helper.make_function(
        "secret.own", "SecretCall", ["secret_p"], ["secret_q"], body, whole.opset_import,
        attribute_protos=[helper.make_attribute("secret_rate", number)], overload="secret",
    )  # fmt: skip
    whole.functions.append(function)
    whole.domain = whole.producer_name = whole.producer_version = "secret"
    fill_texts(whole)
    options = {"dim": "secret_rows=2", "plugins": plugins, "metric_outputs": "secret_y"}
    options["input_values"] = "secret_x=0.123456"
    private = [b"secret", b"Secret", np.float32(number).tobytes(), b"\x87\xadK"]  # 1234567.
    plain, found = cut_out(whole, **options), cut_out(whole, hidden=SECRETS, **options)
    assert [each for each in private if each in stored_by(plain)] == private
    assert [each for each in private if each in stored_by(found)] == []
    assert len(found.model.functions) == len(plugins)


def test_sizes_axes_and_settings_stay_so_that_an_anonymous_cut_runs():
    g = Graph(0, x=[1, 3, 197, 4])
    rows = g.Gather(g.Shape("x"), g.ints(2, 0))
    flat = g.Reshape(g.Transpose("x", perm=[2, 0, 1, 3]), g.Concat(rows, g.ints(-1), axis=0))
    scaled = g.Resize(g.Slice(flat, g.ints(101), g.ints(196)), "", g.constant([1, 1, 1.255]))
    g.Erf(g.Div(scaled, g.constant(2**0.5)), out="y")
    found = cut_out(g.model(y=(T.FLOAT, [95, 1, 15])), hidden=SECRETS)
    assert [array.shape for array in outputs(found.model, found.feed).values()] == [(95, 1, 15)]
    assert np.float32(2**0.5).tobytes() in stored_by(found)
