"""A self-attention block written with TensorRT's layer API.

    trtq submit examples/attention.py:build --dim batch=1:4:8

It needs `add_attention`, which TensorRT-RTX and recent TensorRT 10 and 11 have.
"""

import numpy as np

TOKENS, HEADS, HEAD_SIZE = 128, 4, 64
WIDTH = HEADS * HEAD_SIZE


def build(network, trt):
    rng = np.random.default_rng(0)
    tokens = network.add_input("tokens", trt.float16, (-1, TOKENS, WIDTH))
    tokens.set_dimension_name(0, "batch")
    plain = trt.MatrixOperation.NONE
    weights = []

    def project(x, name, scale=1.0):
        weights.append(rng.normal(0, scale / WIDTH**0.5, (1, WIDTH, WIDTH)).astype(np.float16))
        matrix = network.add_constant(weights[-1].shape, weights[-1]).get_output(0)
        layer = network.add_matrix_multiply(x, plain, matrix, plain)
        layer.name = name
        return layer.get_output(0)

    def split_heads(x):
        layer = network.add_shuffle(x)
        layer.reshape_dims = (0, TOKENS, HEADS, HEAD_SIZE)
        layer.second_transpose = (0, 2, 1, 3)
        return layer.get_output(0)

    # The attention layer does not scale its scores, so the query's weights do.
    query = split_heads(project(tokens, "query", scale=HEAD_SIZE**-0.5))
    key, value = (split_heads(project(tokens, name)) for name in ("key", "value"))
    attention = network.add_attention(
        query, key, value, trt.AttentionNormalizationOp.SOFTMAX, False
    )
    attention.decomposable = True  # Allows unfused kernels on a GPU that has no fused one.

    merge = network.add_shuffle(attention.get_output(0))
    merge.first_transpose = (0, 2, 1, 3)
    merge.reshape_dims = (0, TOKENS, WIDTH)
    result = project(merge.get_output(0), "output")
    result.name = "attended"
    network.mark_output(result)
    # TensorRT does not copy weights. trtq keeps what is returned alive until the build is done.
    return weights
