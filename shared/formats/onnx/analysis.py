"""What follows from a model's outline: the roles of its inputs, its precision, its differences."""

import math
import re
from collections import defaultdict
from collections.abc import Callable, Iterator
from itertools import zip_longest

from trtq.shared.formats.grammar import format_shape
from trtq.shared.formats.onnx.outline import Node, Outline
from trtq.shared.model.tensors import Tensor, describe

_REDUCTIONS = (
    "L1", "L2", "LogSum", "LogSumExp", "Max", "Mean", "Min", "Prod", "Sum", "SumSquare",
)  # fmt: skip
# Per operator, the arguments whose values decide the shape of its result, or name an axis.
_SHAPE_ARGUMENTS = {
    **dict.fromkeys(("BlackmanWindow", "ConstantOfShape", "HammingWindow", "HannWindow"), (0,)),
    **dict.fromkeys(("Expand", "OneHot", "Reshape", "Split", "Tile", "TopK"), (1,)),
    **dict.fromkeys(("CumSum", "Squeeze", "Unsqueeze", *(f"Reduce{r}" for r in _REDUCTIONS)), (1,)),
    "Pad": (1, 3),
    "Range": (0, 1, 2),
    "Resize": (3,),
    "Slice": (1, 2, 3, 4),
}
_KEEP_VALUES = {
    "Cast", "Expand", "Flatten", "Gather", "Identity", "Reshape", "Slice", "Split", "Squeeze",
    "Tile", "Transpose", "Unsqueeze",
}  # fmt: skip
_WORK_ARGUMENTS = {
    "GRU": (4,), "If": (0,), "LSTM": (4,), "Loop": (0,), "RNN": (4,), "Resize": (2,),
    "ReverseSequence": (1,),
}  # fmt: skip
_TABLES = {
    ("Gather", 1): 0, ("GatherElements", 1): 0, ("EmbedLayerNormalization", 0): 2,
    ("EmbedLayerNormalization", 1): 4, ("EmbedLayerNormalization", 8): 3,
    ("GroupQueryAttention", 9): 7, ("RotaryEmbedding", 1): 2,
}  # fmt: skip
"""For an argument that holds indices, the position of its table."""
COUNTING = ("Compress", "NonMaxSuppression", "NonZero", "Unique")
"""Their results have a row for each value that they find."""
_ARITHMETIC = {"Add", "Ceil", "Div", "Floor", "Max", "Min", "Mul", "ReduceMax", "Sub"}
_SCORING = {"ArgMax", "Gemm", "LogSoftmax", "MatMul", "Softmax", "TopK"}
_KEEP_CLASSES = _KEEP_VALUES | {"Add", "Div", "Mul", "Resize", "Sigmoid"}
_NAMED_AS_SCORES = re.compile("logit|prob|score|class", re.IGNORECASE)
_REDUCED = (
    ("int4", ("int4", "uint4", "float4_e2m1fn")),
    ("fp8", ("float8_e4m3fn", "float8_e4m3fnuz", "float8_e5m2", "float8_e5m2fnuz")),
    ("int8", ("quantized",)),
    ("bf16", ("bfloat16",)),
    ("fp16", ("float16",)),
)

Use = tuple[Node, int]


def inputs_with_roles(outline: Outline) -> list[Tensor]:
    """Marks the inputs whose values are a shape, set the amount of work, or index a table."""
    uses: dict[str, list[Use]] = defaultdict(list)
    for node in outline.nodes + outline.nested_nodes:
        for position, name in enumerate(node.inputs):
            uses[name].append((node, position))

    def reached(start: str, passes: Callable[[Node, int], bool]) -> Iterator[Use]:
        seen, pending = {start}, [start]
        while pending:
            for node, position in uses[pending.pop()]:
                yield node, position
                if passes(node, position):
                    pending += (fresh := set(node.outputs) - seen - {""})
                    seen |= fresh

    def with_role(tensor: Tensor) -> Tensor:
        def sizes(test: Callable[[Node, int], bool]) -> bool:
            used = reached(tensor.name, lambda node, _: node.op not in ("Shape", "Size"))
            return len(tensor.shape) <= 1 and any(test(*use) for use in used)

        count = math.inf if tensor.dynamic else sum(tensor.fixed_shape)
        if "int" not in tensor.dtype:
            return tensor.model_copy(update={"sets_work": count <= 4 and sizes(_decides_work)})
        holds_shape = count <= 64 and sizes(_decides_shape)
        copies = reached(
            tensor.name, lambda n, p: n.op == "Concat" or (n.op in _KEEP_VALUES and p == 0)
        )
        limits = [rows for node, position in copies if (rows := _rows(node, position, outline))]
        one_a_sample = all(extent == 1 for extent in tensor.shape[1:])
        results = reached(tensor.name, lambda n, _: n.op in _KEEP_VALUES or n.op in _ARITHMETIC)
        # Positions are compared with a length, or a sequence ends there.
        ends = (n.op.startswith(("Less", "Greater")) or _decides_work(n, p) for n, p in results)
        length = one_a_sample and any(ends)
        sets_work = not (holds_shape or limits) and (length or sizes(_decides_work))
        roles = {"holds_shape": holds_shape, "sets_work": sets_work}
        return tensor.model_copy(update=roles | {"index_limit": min(limits, default=None)})

    return [with_role(tensor) for tensor in outline.inputs]


def _decides_shape(node: Node, position: int) -> bool:
    if node.op == "Loop":
        # Its count is the length of its stacked outputs, which follow those that it carries.
        return position == 0 and len(node.outputs) > len(node.inputs) - 2
    return position in _SHAPE_ARGUMENTS.get(node.op, ())


def _decides_work(node: Node, position: int) -> bool:
    return _decides_shape(node, position) or position in _WORK_ARGUMENTS.get(node.op, ())


def _rows(node: Node, position: int, outline: Outline) -> int | None:
    """The size of the axis that this argument indexes, where the file states it."""
    if (at := _TABLES.get((node.op, position), len(node.inputs))) >= len(node.inputs):
        return None
    table = node.inputs[at]
    for producer in reversed(outline.nodes if table not in outline.weights else []):
        if table in producer.outputs and producer.op in ("Cast", "DequantizeLinear", "Identity"):
            table = producer.inputs[0] if producer.inputs else ""
    shapes = {tensor.name: tensor.shape for tensor in outline.inputs}
    shape = outline.weights[table].shape if table in outline.weights else shapes.get(table, ())
    axis = node.attributes.get("axis", 0)
    rows = shape[axis] if isinstance(axis, int) and -len(shape) <= axis < len(shape) else None
    return rows if isinstance(rows, int) else None


def class_outputs(outline: Outline) -> tuple[str, ...]:
    """The outputs that end as a classifier's do, or are named so. Hidden states end in a norm."""
    producers = {name: node for node in outline.nodes for name in node.outputs}

    def scored(name: str) -> bool:
        while (node := producers.get(name)) and node.op in _KEEP_CLASSES:
            computed = [i for i in node.inputs if i in producers and producers[i].op != "Constant"]
            if not computed or (node.op in ("Add", "Mul") and len(computed) > 1):
                return False
            name = computed[0]
        return node is not None and node.op in _SCORING

    return tuple(
        t.name for t in outline.outputs if _NAMED_AS_SCORES.search(t.name) or scored(t.name)
    )


def own_precision(outline: Outline) -> str:
    """The coarsest type in which the model computes."""
    found = set(outline.dtypes)
    if any(node.op.endswith("uantizeLinear") for node in outline.nodes + outline.nested_nodes):
        found.add("quantized")
    return next((name for name, dtypes in _REDUCED if found.intersection(dtypes)), "fp32")


def first_difference(old: Outline, new: Outline) -> str | None:
    """Where two models differ in more than the values of their weights."""
    pairs = zip_longest(old.nodes + old.nested_nodes, new.nodes + new.nested_nodes)
    for index, (before, after) in enumerate(pairs):
        if before is None or after is None or before.op != after.op:
            return f"node {index} was {_label(before)} and is now {_label(after)}"
        if (before.inputs, before.outputs) != (after.inputs, after.outputs):
            return f"node {index}, {_label(after)}, is connected to other tensors"
        for name in sorted(before.attributes.keys() | after.attributes.keys()):
            if before.attributes.get(name) != after.attributes.get(name):
                return f"node {index}, {_label(after)}, has another '{name}'"
    for role, was, now in (("in", old.inputs, new.inputs), ("out", old.outputs, new.outputs)):
        if describe(was) != describe(now):
            return f"the {role}puts were {describe(was)} and are now {describe(now)}"
    for name in sorted(old.weights.keys() & new.weights.keys()):
        a, b = old.weights[name], new.weights[name]
        if (a.dtype, a.shape) != (b.dtype, b.shape):
            return (
                f"the weight '{name}' was {a.dtype} {format_shape(a.shape)} and is now "
                f"{b.dtype} {format_shape(b.shape)}"
            )
        if a.content != b.content:
            return f"the integer constant '{name}' has other values"
    used = {name for node in old.nodes + old.nested_nodes for name in node.inputs}
    missing = sorted((old.weights.keys() - new.weights.keys()) & used)
    return f"the weight '{missing[0]}' is missing" if missing else None


def _label(node: Node | None) -> str:
    return f"{node.op} '{node.name or ''.join(node.outputs[:1])}'" if node else "absent"


def computed_tensors(outline: Outline) -> dict[str, Node]:
    """The tensors that depend on input values and are used, with their nodes, in graph order."""
    data = {tensor.name for tensor in outline.inputs if not tensor.holds_shape}
    used = {name for node in outline.nodes + outline.nested_nodes for name in node.inputs}
    used |= {tensor.name for tensor in outline.outputs}
    found: dict[str, Node] = {}
    for node in outline.nodes:
        # A subgraph reads outer tensors without naming them as inputs.
        reads_data = node.op in ("If", "Loop", "Scan") or data.intersection(node.inputs)
        if reads_data and node.op not in ("Shape", "Size"):
            data.update(filter(None, node.outputs))
            found |= {name: node for name in node.outputs if name and name in used}
    return found


def sized_by_data(outline: Outline) -> list[Node]:
    """The nodes whose result's size depends on the values of tensors, and not only on shapes."""
    data = {tensor.name for tensor in inputs_with_roles(outline) if not tensor.holds_shape}
    found = []
    for node in outline.nodes:
        sizes = (name for at, name in enumerate(node.inputs) if _decides_shape(node, at))
        if node.op in COUNTING or not data.isdisjoint(sizes):
            found.append(node)
        if node.op not in ("Shape", "Size") and not data.isdisjoint(node.inputs):
            data.update(filter(None, node.outputs))
    return found + [node for node in outline.nested_nodes if node.op in COUNTING]
