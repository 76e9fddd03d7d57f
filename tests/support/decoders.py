"""One layer of a decoder with a cache, named as exporters name it."""

import numpy as np

from support.models import T, const, model, node, value

HEADS, HEAD, WORDS = 2, 16, 100
WIDTH = HEADS * HEAD


def decoder(total="total_sequence_length", fused=False):
    """`total` names the mask's length. A `fused` one has ONNX Runtime's GroupQueryAttention."""
    rng = np.random.default_rng(0)
    weights = [const("table", rng.normal(0, 1, (WORDS, WIDTH)))]
    weights += [const(f"w{x}", rng.normal(0, WIDTH**-0.5, (WIDTH, WIDTH))) for x in "qkv"]
    weights += [const("head", rng.normal(0, WIDTH**-0.5, (WIDTH, WORDS)))]
    nodes = [node("Gather", ["table", "input_ids"], ["x"])]
    nodes += [node("MatMul", ["x", f"w{x}"], [x]) for x in "qkv"]
    past = [f"past_key_values.0.{part}" for part in ("key", "value")]
    present = [f"present.0.{part}" for part in ("key", "value")]
    attention, constants = (_fused if fused else _plain)(past, present)
    nodes += [*attention, node("MatMul", ["attended", "head"], ["logits"])]
    cache = ["batch_size", HEADS, "past_sequence_length", HEAD]
    inputs = [
        value("input_ids", T.INT64, ["batch_size", "sequence_length"]),
        value("attention_mask", T.INT64, ["batch_size", total]),
        *(value(name, T.FLOAT, cache) for name in past),
    ]
    outputs = [value("logits", T.FLOAT, ["batch_size", "sequence_length", WORDS])]
    outputs += [value(name, T.FLOAT, ["batch_size", HEADS, total, HEAD]) for name in present]
    return model(nodes, inputs, outputs, weights + constants, domains=["com.microsoft"] * fused)


def _plain(past, present):
    nodes = []
    for x in "qkv":
        nodes += [
            node("Reshape", [x, "split"], [f"{x}4"]),
            node("Transpose", [f"{x}4"], [f"{x}h"], perm=[0, 2, 1, 3]),
        ]
    nodes += [
        node("Concat", [past[0], "kh"], [present[0]], axis=2),
        node("Concat", [past[1], "vh"], [present[1]], axis=2),
        node("Transpose", [present[0]], ["keys"], perm=[0, 1, 3, 2]),
        node("MatMul", ["qh", "keys"], ["products"]),
        node("Mul", ["products", "scale"], ["scores"]),
        node("Cast", ["attention_mask"], ["seen"], to=T.FLOAT),
        node("Log", ["seen"], ["bias"]),
        node("Unsqueeze", ["bias", "middle"], ["bias4"]),
        node("Add", ["scores", "bias4"], ["masked"]),
        node("Softmax", ["masked"], ["shares"], axis=-1),
        node("MatMul", ["shares", present[1]], ["heads"]),
        node("Transpose", ["heads"], ["rows"], perm=[0, 2, 1, 3]),
        node("Reshape", ["rows", "join"], ["attended"]),
    ]
    sizes = {"split": [0, 0, HEADS, HEAD], "join": [0, 0, WIDTH], "middle": [1, 2]}
    return nodes, [const("scale", HEAD**-0.5), *(const(n, v, "q") for n, v in sizes.items())]


def _fused(past, present):
    how = {"domain": "com.microsoft", "num_heads": HEADS, "kv_num_heads": HEADS}
    nodes = [
        node("ReduceSum", ["attention_mask", "ones"], ["counts"], keepdims=0),
        node("Sub", ["counts", "one"], ["last"]),
        node("Cast", ["last"], ["lengths"], to=T.INT32),
        node("Shape", ["attention_mask"], ["sizes"]),
        node("Gather", ["sizes", "one"], ["length"]),
        node("Cast", ["length"], ["total"], to=T.INT32),
        node(
            "GroupQueryAttention",
            [*"qkv", *past, "lengths", "total"],
            ["attended", *present],
            **how,
        ),
    ]
    return nodes, [const("ones", [1], "q"), const("one", 1, "q")]
