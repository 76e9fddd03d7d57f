"""What can go wrong in a pass. The caller knows the job, and tells the user."""

from onnx import checker, shape_inference, version_converter

ONNX_ERRORS = (
    RuntimeError,
    ValueError,
    checker.ValidationError,
    shape_inference.InferenceError,
    version_converter.ConvertError,
)
"""What ONNX's tools and onnx-ir raise for a model that they do not take."""


class InvalidOriginal(Exception):
    """The user's model is not valid ONNX, and a pass failed on it."""


class ConversionFault(Exception):
    """A pass went wrong."""


class NothingToLower(Exception):
    """Lowering was asked for, and none of its passes applies. It holds `Conversion.not_lowered`."""


class CannotRun(Exception):
    """ONNX Runtime failed on the model, or on a calibration batch."""
