"""The models that the benchmarks use, with seeded weights. Needs torchvision and transformers."""

import sys
import warnings
from collections.abc import Collection
from pathlib import Path

NAMES = ("mlp", "resnet50", "resnet50-batched", "bert", "bert-dynamic")
BERT_WIDTH = 384


def export(folder: Path, wanted: Collection[str] = NAMES) -> None:
    import torch
    import torchvision
    import transformers

    warnings.simplefilter("ignore")
    torch.manual_seed(0)

    def save(name, module, inputs, **options):
        if name not in wanted:
            return
        path = folder / f"{name}.onnx"
        names = {"input_names": list(inputs), "output_names": ["output"]}
        torch.onnx.export(
            module.eval(), tuple(inputs.values()), path, dynamo=False, **names, **options
        )

    layers = torch.nn.Linear(64, 128), torch.nn.ReLU(), torch.nn.Linear(128, 10)
    save("mlp", torch.nn.Sequential(*layers), {"x": torch.zeros(1, 64)})
    resnet, image = torchvision.models.resnet50(), {"image": torch.zeros(1, 3, 224, 224)}
    save("resnet50", resnet, image)
    save("resnet50-batched", resnet, image, dynamic_axes={"image": {0: "batch"}})

    class Bert(torch.nn.Module):
        def __init__(self):
            super().__init__()
            sizes = {"num_attention_heads": 12, "intermediate_size": 1536}
            self.bert = transformers.BertModel(
                transformers.BertConfig(num_hidden_layers=6, hidden_size=BERT_WIDTH, **sizes)
            )

        def forward(self, input_ids, attention_mask):
            return self.bert(input_ids=input_ids, attention_mask=attention_mask).last_hidden_state

    tokens = torch.ones(1, 128, dtype=torch.int64)
    save("bert", Bert(), {"input_ids": tokens, "attention_mask": tokens.clone()})
    inputs = {name: tokens.repeat(2, 1) for name in ("input_ids", "attention_mask")}
    axes = {name: {0: "batch", 1: "length"} for name in (*inputs, "output")}
    save("bert-dynamic", Bert(), inputs, dynamic_axes=axes)
    _write_calibration(folder / "bert-calibration")


def write_tiny(folder: Path) -> None:
    """Stand-ins under the same names, for a rehearsal. They need only onnx."""
    import numpy as np
    import onnx
    from onnx import TensorProto, helper, numpy_helper

    folder.mkdir(parents=True, exist_ok=True)
    for seed, name in enumerate(NAMES):
        shape = ["batch" if name.endswith("batched") else 1, 64]
        shape = ["batch", "length", 64] if name.endswith("dynamic") else shape
        x, y = ([helper.make_tensor_value_info(each, TensorProto.FLOAT, shape)] for each in "xy")
        weights = np.random.default_rng(seed).normal(0, 0.1, (64, 64)).astype(np.float32)
        node = helper.make_node("MatMul", ["x", "w"], ["y"])
        graph = helper.make_graph([node], name, x, y, [numpy_helper.from_array(weights, "w")])
        model = helper.make_model(graph, opset_imports=[helper.make_opsetid("", 17)], ir_version=8)
        onnx.save(model, folder / f"{name}.onnx")


def _write_calibration(folder: Path) -> None:
    """Random tokens, which are as real as the weights."""
    import numpy as np

    folder.mkdir(exist_ok=True)
    for index, ids in enumerate(np.random.default_rng(0).integers(0, 30_000, (8, 1, 128))):
        np.savez(folder / f"{index}.npz", input_ids=ids, attention_mask=np.ones_like(ids))


if __name__ == "__main__":
    Path(sys.argv[1]).mkdir(parents=True, exist_ok=True)
    export(Path(sys.argv[1]), sys.argv[2:] or NAMES)
