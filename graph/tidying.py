"""Brings a model into the one form that passes expect, without changing what it computes."""

import numpy as np
import onnx_ir as ir
from onnx import defs
from onnx_ir.passes.common import RemoveInitializersFromInputsPass, TopologicalSortPass

from trtq.graph.errors import InvalidOriginal
from trtq.graph.inference import forget_types
from trtq.graph.nodes import all_nodes, nodes_in, op_of, opset_of

PLUGINS = "trtq.plugins"
"""TensorRT finds a plugin in ONNX's own domain, where ONNX's tools refuse it."""
_FOR_CASTS = 13
"""The opset for a model that has only other domains' operators."""
WITH_PLAIN_INITIALIZERS = 4
"""From this IR version on, an initializer need not be an input too."""


def tidy(model: ir.Model) -> None:
    """Mends what TensorRT accepts and ONNX's own tools do not."""
    RemoveInitializersFromInputsPass()(model)
    model.graph.name = model.graph.name or "model"
    model.ir_version = max(model.ir_version, WITH_PLAIN_INITIALIZERS)
    model.opset_imports[""] = opset = opset_of(model) or _FOR_CASTS
    for node in nodes_in(model.graph):
        known = defs.has(node.op_type, opset) or node.op_identifier() in model.functions
        if not node.domain and not known:
            node.domain = PLUGINS
        model.opset_imports.setdefault(node.domain, 1)
    try:
        TopologicalSortPass()(model)
    except ValueError:
        raise InvalidOriginal("its graph has a cycle") from None
    forget_types(model)


def untidy(model: ir.Model) -> None:
    """Gives plugins their own domain back."""
    if model.opset_imports.pop(PLUGINS, None):
        for node in all_nodes(model):
            node.domain = "" if node.domain == PLUGINS else node.domain


def unify_constants(model: ir.Model) -> None:
    """Gives every float constant the form of a tensor, which can have another type."""
    for node in nodes_in(model.graph):
        if op_of(node) == "ConstantOfShape" and not node.attributes:
            node.attributes.add(ir.AttrTensor("value", ir.Tensor(np.zeros(1, np.float32))))
        elif op_of(node) == "Constant":
            for name in node.attributes.keys() & {"value_float", "value_floats"}:
                values = np.array(node.attributes.pop(name).value, np.float32)
                node.attributes.add(ir.AttrTensor("value", ir.Tensor(values)))
