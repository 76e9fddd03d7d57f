"""Small models that trip other tools. Each stands for a kind of input that users bring."""

import zipfile
from pathlib import Path

import numpy as np
import onnx
from onnx import TensorProto as T
from onnx import helper, numpy_helper

node = helper.make_node
value = helper.make_tensor_value_info


def const(name, array, dtype="f"):
    return numpy_helper.from_array(np.asarray(array, dtype), name)


def model(nodes, inputs, outputs, weights=(), opset=17, ir=8, domains=()):
    graph = helper.make_graph(nodes, "case", inputs, outputs, list(weights))
    opsets = [helper.make_opsetid("", opset), *(helper.make_opsetid(d, 1) for d in domains)]
    return helper.make_model(graph, opset_imports=opsets, ir_version=ir)


def convnet(seed, blocks=3):
    rng = np.random.default_rng(seed)
    nodes, weights, tensor, channels = [], [], "image", 3
    for i in range(blocks):
        norm = [f"{part}{i}" for part in ("scale", "bias", "mean", "var")]
        weights.append(const(f"w{i}", rng.normal(0, (9 * channels) ** -0.5, (16, channels, 3, 3))))
        weights += [const(name, rng.uniform(0.5, 1.5, 16)) for name in norm]
        nodes += [
            node("Conv", [tensor, f"w{i}"], [f"c{i}"], f"conv{i}", pads=[1] * 4),
            node("BatchNormalization", [f"c{i}", *norm], [f"n{i}"], f"norm{i}"),
            node("Relu", [f"n{i}"], [f"r{i}"], f"relu{i}"),
        ]
        tensor, channels = f"r{i}", 16
    weights.append(const("head", rng.normal(0, 0.25, (16, 10))))
    nodes += [
        node("GlobalAveragePool", [tensor], ["pooled"], "pool"),
        node("Flatten", ["pooled"], ["flat"], "flatten"),
        node("MatMul", ["flat", "head"], ["logits"], "classify"),
    ]
    image = value("image", T.FLOAT, ["batch", 3, 32, 32])
    return model(nodes, [image], [value("logits", T.FLOAT, ["batch", 10])], weights)


def linear(seed=0, **options):
    weight = const("w", np.random.default_rng(seed).normal(0, 0.1, (64, 32)))
    inputs = [value("x", T.FLOAT, [4, 64])]
    if options.get("ir") == 3:
        inputs.append(value("w", T.FLOAT, [64, 32]))
    nodes = [node("MatMul", ["x", "w"], ["y"], "project")]
    return model(nodes, inputs, [value("y", T.FLOAT, [4, 32])], [weight], **options)


def models():
    yield "convnet", convnet(0)
    yield "convnet_retrained", convnet(1)
    yield "convnet_deeper", convnet(0, blocks=4)
    yield "linear", linear()
    yield "weights_as_inputs", linear(ir=3, opset=9)
    names = ["input:0", "onnx::Add_1", "a/b"]
    yield (
        "odd_names",
        model(
            [node("Sum", names, ["../out:0"], "sum")],
            [value(name, T.FLOAT, ["n", 8]) for name in names],
            [value("../out:0", T.FLOAT, ["n", 8])],
        ),
    )
    yield (
        "two_row_embedding",
        model(
            [node("Gather", ["table", "ids"], ["vectors"], "lookup")],
            [value("ids", T.INT64, [1, 16])],
            [value("vectors", T.FLOAT, [1, 16, 8])],
            [const("table", np.arange(1, 17).reshape(2, 8))],
        ),
    )
    yield (
        "shape_input",
        model(
            [
                node("Reshape", ["x", "target"], ["r"], "reshape"),
                node("Relu", ["r"], ["y"], "relu"),
            ],
            [value("x", T.FLOAT, [24]), value("target", T.INT64, [2])],
            [value("y", T.FLOAT, ["rows", "columns"])],
        ),
    )
    yield (
        "nonzero",
        model(
            [node("Relu", ["x"], ["r"], "relu"), node("NonZero", ["r"], ["where"], "find")],
            [value("x", T.FLOAT, [4, 16])],
            [value("where", T.INT64, [2, "found"])],
        ),
    )
    yield (
        "scalar_and_bool",
        model(
            [
                node("Mul", ["x", "gain"], ["m"], "gain"),
                node("Where", ["keep", "m", "x"], ["y"], "pick"),
            ],
            [
                value("x", T.FLOAT, [2, 8]),
                value("gain", T.FLOAT, []),
                value("keep", T.BOOL, [2, 8]),
            ],
            [value("y", T.FLOAT, [2, 8])],
        ),
    )
    yield (
        "half_overflow",
        model(
            [
                node("Mul", ["x", "big"], ["wide"], "widen"),
                node("Mul", ["wide", "wide"], ["y"], "square"),
            ],
            [value("x", T.FLOAT, [4, 64])],
            [value("y", T.FLOAT, [4, 64])],
            [const("big", 3000.0)],
        ),
    )
    yield (
        "unsupported_op",
        model(
            [
                node("Relu", ["x"], ["a"], "before"),
                node("Mystery", ["a"], ["b"], "the_odd_one", domain="com.example"),
                node("Sigmoid", ["b"], ["y"], "after"),
            ],
            [value("x", T.FLOAT, [1, 8])],
            [value("y", T.FLOAT, [1, 8])],
            domains=["com.example"],
        ),
    )


def save_external(folder, seed, location="weights.bin"):
    """Saves `linear(seed)` with its weights beside it, recorded as lying at `location`."""
    folder.mkdir(exist_ok=True)
    proto = linear(seed)
    weight = proto.graph.initializer[0]
    (folder / "weights.bin").write_bytes(weight.raw_data)
    weight.ClearField("raw_data")
    weight.data_location = T.EXTERNAL
    weight.external_data.add(key="location", value=location)
    (folder / "model.onnx").write_bytes(proto.SerializeToString())


def write_cases(out):
    out.mkdir(parents=True, exist_ok=True)
    for name, proto in models():
        onnx.save(proto, out / f"{name}.onnx")
    save_external(out / "external", seed=0)
    save_external(out / "external_retrained", seed=1)
    save_external(out / "external_missing", seed=0, location="absent.bin")
    save_external(out / "external_outside", seed=0, location="../external/weights.bin")
    whole = (out / "convnet.onnx").read_bytes()
    (out / "truncated.onnx").write_bytes(whole[: len(whole) // 2])
    (out / "empty.onnx").write_bytes(b"")
    (out / "lfs_pointer.onnx").write_text(
        f"version https://git-lfs.github.com/spec/v1\noid sha256:{'0' * 64}\nsize 102400\n"
    )
    with zipfile.ZipFile(out / "checkpoint.onnx", "w") as archive:
        archive.writestr(zipfile.ZipInfo("archive/data.pkl"), b"")


def light(name):
    """One of the nine real architectures that the onnx package ships, with constant weights."""
    return Path(onnx.__file__).parent / f"backend/test/data/light/light_{name}.onnx"


def slow_model():
    """Takes 10 to 20 s to build, which suits tests of progress, cancellation and crashes."""
    return light("densenet121")


def resnet50(seed):
    """The onnx package's ResNet-50, with seeded weights in place of its constant ones."""
    proto, rng = onnx.load(light("resnet50")), np.random.default_rng(seed)
    graph = proto.graph
    known = {weight.name: numpy_helper.to_array(weight) for weight in graph.initializer}
    filled = {n.output[0]: known[n.input[0]] for n in graph.node if n.op_type == "ConstantOfShape"}
    nodes = [n for n in graph.node if n.op_type not in ("ConstantOfShape", "Softmax")]
    weights = {}
    for name in dict.fromkeys(name for n in nodes for name in n.input):
        shape = (
            tuple(filled[name]) if name in filled else known[name].shape if name in known else None
        )
        if name in known and known[name].dtype != np.float32:
            weights[name] = numpy_helper.from_array(known[name], name)
        elif shape and len(shape) > 1:
            weights[name] = const(name, rng.normal(0, np.prod(shape[1:]) ** -0.5, shape))
        elif shape:
            weights[name] = const(name, rng.uniform(0.5, 1.0, shape))
    inputs = [tensor for tensor in graph.input if tensor.name not in known]
    outputs = [value(nodes[-1].output[0], T.FLOAT, [1, 1000])]
    return model(nodes, inputs, outputs, weights.values(), opset=13)


def write_batches(folder, count=4):
    """Calibration data for `convnet`."""
    folder.mkdir()
    for index in range(count):
        image = np.random.default_rng(index).uniform(-1, 1, (2, 3, 32, 32))
        np.savez(folder / f"batch {index}.npz", image=image)
    return folder
