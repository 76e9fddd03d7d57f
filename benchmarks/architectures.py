"""Well-known architectures with seeded weights. Needs torchvision, transformers and onnxscript.

`python benchmarks/architectures.py FOLDER NAME...` exports them, with a dynamic `batch`.
"""

import sys
import warnings
from pathlib import Path

TUNED = ("resnet50", "vit", "vit-torchscript", "bert")
"""The rewrites were made while looking at these."""
UNSEEN = ("googlenet", "regnet_y_1_6gf", "efficientnet_b0", "swin_t", "distilbert", "gpt2")
TOKENS = 128


def make(name: str, batch: int):
    """The module, and inputs for it by name."""
    import torch
    import torchvision

    torch.manual_seed(0)
    family = name.removesuffix("-torchscript")
    inputs = {"image": torch.rand(batch, 3, 224, 224)}
    if family in torchvision.models.list_models():
        module = torchvision.models.get_model(family)
    else:
        module = _transformer(family)
    if family in ("bert", "distilbert", "gpt2"):
        ids = torch.randint(30_000, (batch, TOKENS))
        inputs = {"input_ids": ids, "attention_mask": torch.ones_like(ids)}
    # Folding removes a bias of zeros, which is a gain that no trained model gets.
    for key, parameter in module.named_parameters():
        if key.endswith("bias"):
            torch.nn.init.normal_(parameter, std=0.02)
    return module.eval(), inputs


def _transformer(family: str):
    import torch
    import transformers

    class FirstOutput(torch.nn.Module):
        def __init__(self, model):
            super().__init__()
            self.model = model

        def forward(self, first, attention_mask=None):
            more = {} if attention_mask is None else {"attention_mask": attention_mask}
            return self.model(first, **more)[0]

    config = transformers.AutoConfig.for_model(family, use_cache=False, num_labels=1000)
    kind = "AutoModelForImageClassification" if family == "vit" else "AutoModel"
    return FirstOutput(getattr(transformers, kind).from_config(config))


def export(name: str, path: Path) -> None:
    import torch

    module, inputs = make(name, batch=2)
    if name.endswith("-torchscript"):
        dynamic = {each: {0: "batch"} for each in [*inputs, "output"]}
        options = {"dynamo": False, "dynamic_axes": dynamic, "opset_version": 17}
    else:
        options = {"dynamic_shapes": [{0: "batch"}] * len(inputs), "verbose": False}
    names = {"input_names": list(inputs), "output_names": ["output"]}
    torch.onnx.export(module, tuple(inputs.values()), path, **names, **options)


if __name__ == "__main__":
    warnings.simplefilter("ignore")
    for each in sys.argv[2:]:
        export(each, Path(sys.argv[1], f"{each}.onnx"))
