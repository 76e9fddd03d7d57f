"""The fields of onnx.proto that the outline reads: their names there, by their numbers."""

EXTERNAL = 1
"""The `data_location` of a tensor whose values are in another file."""

MODEL = {1: "ir_version", 7: "graph", 8: "opset_import", 20: "training_info", 25: "functions"}
OPERATOR_SET = {1: "domain", 2: "version"}
FUNCTION = {7: "node", 11: "attribute_proto"}
TRAINING_INFO = {1: "initialization", 2: "algorithm"}
GRAPH = {1: "node", 5: "initializer", 11: "input", 12: "output", 15: "sparse_initializer"}
NODE = {1: "input", 2: "output", 3: "name", 4: "op_type", 5: "attribute"}
ATTRIBUTE = {
    1: "name",
    2: "f",
    3: "i",
    4: "s",
    5: "t",
    6: "g",
    7: "floats",
    8: "ints",
    9: "strings",
    10: "tensors",
    11: "graphs",
    22: "sparse_tensor",
    23: "sparse_tensors",
}
TENSOR = {
    1: "dims",
    2: "data_type",
    5: "int32_data",
    7: "int64_data",
    8: "name",
    9: "raw_data",
    13: "external_data",
    14: "data_location",
}
SPARSE_TENSOR = {1: "values", 2: "indices"}
ENTRY = {1: "key", 2: "value"}
VALUE_INFO = {1: "name", 2: "type"}
TYPE = {1: "tensor_type"}
TENSOR_TYPE = {1: "elem_type", 2: "shape"}
SHAPE = {1: "dim"}
DIMENSION = {1: "dim_value", 2: "dim_param"}
