import onnx

from trtq.shared.formats.onnx import fields

MESSAGES = {
    "OPERATOR_SET": onnx.OperatorSetIdProto,
    "ENTRY": onnx.StringStringEntryProto,
    "TENSOR_TYPE": onnx.TypeProto.Tensor,
    "SHAPE": onnx.TensorShapeProto,
    "DIMENSION": onnx.TensorShapeProto.Dimension,
}
"""The others are named as onnx names them."""


def test_field_numbers_are_those_of_onnx_itself():
    ours = {n: v for n, v in vars(fields).items() if n.isupper() and isinstance(v, dict)}
    assert ours
    for message, names in ours.items():
        theirs = MESSAGES.get(message) or getattr(onnx, message.title().replace("_", "") + "Proto")
        for number, name in names.items():
            assert number == theirs.DESCRIPTOR.fields_by_name[name].number, name
    assert fields.EXTERNAL == onnx.TensorProto.EXTERNAL
