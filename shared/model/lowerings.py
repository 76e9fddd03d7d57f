"""The passes that make a graph build, and what a note says of each. Their code is in `graph/lowering`."""

LOWERINGS = {
    "unread_outputs": "outputs that nothing reads are dropped",
    "unpacked_weights": "MatMulNBits gets its weights as floats, so the engine is larger than the model",
    "contrib_operators": "ONNX Runtime's own operators are written out",
    "sequences": "sequences become their tensors",
    "decided_branches": "an If becomes the branch that the shapes decide",
    "squeeze_axes": "a Squeeze gets the axes that are 1 at all shapes",
    "size_casts": "sizes no longer pass through 16 bits",
    "standard_attention": "Attention is written out",
    "mixed_norms": "a norm of mixed types computes in fp32",
    "int32_biases": "INT32 biases become floats",
    "uint8_pairs": "Q/DQ in UINT8 around 128 becomes INT8 around 0",
}
"""In the order in which they run."""

NOTHING_TO_LOWER = "nothing_to_lower"
"""The kind of a conversion's failure where none of them applies. No job ends with it."""
