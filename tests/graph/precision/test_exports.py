"""Conversions of models with the traits of today's exports."""

import numpy as np

from support import export_cases as cases
from support.converting import Converted

TOKENS = [{"x": np.random.default_rng(0).uniform(-1, 1, (2, 8, 32)).astype("f")}]


def test_a_transposed_convolution_stays_out_of_bf16():
    assert Converted(cases.upsampling(), "bf16").kept == {"operator": {"up"}}


def test_a_scans_rows_are_cast_before_it():
    done = Converted(cases.scan_over_input(), "fp16")
    assert done.type_of(done.node("walk").input[1]) == "FLOAT16" and done.error() < 2e-3


def test_onnx_runtimes_own_norm_is_calibrated():
    done = Converted(cases.simplified_norm(), "int8", TOKENS, on_cpu=True)
    assert done.record.quantized == ("y",) and done.error() < 0.03


def test_an_einsum_is_named_as_not_quantized():
    done = Converted(cases.einsum_layer(), "int8", TOKENS)
    assert done.record.not_quantized == {"operator": ("project",)}


def test_an_fp16_export_is_quantized_and_keeps_its_inputs_and_outputs():
    batches, how = (
        [{"x": TOKENS[0]["x"].astype("e")}],
        {"from_fp16": True, "converted_io": ["x", "y"]},
    )
    done = Converted(cases.half_export(), "int8", batches, on_cpu=True, **how)
    assert done.record.quantized == ("project",) and done.error() < 0.03
    assert (done.type_of("x"), done.type_of("y")) == ("FLOAT16", "FLOAT16")
