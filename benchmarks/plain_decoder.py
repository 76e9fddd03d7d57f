"""Exports a small Llama with a cache, written as transformers writes it: `plain_decoder.py FILE`."""

import sys
import warnings

import torch
from torch import nn

LAYERS, HEADS, OWN_HEADS, HEAD, HIDDEN, WORDS = 6, 9, 3, 64, 1536, 8192
WIDTH = HEADS * HEAD


class Norm(nn.Module):
    def __init__(self):
        super().__init__()
        self.weight = nn.Parameter(torch.normal(1, 0.1, [WIDTH]))

    def forward(self, x):
        return x * torch.rsqrt(x.pow(2).mean(-1, keepdim=True) + 1e-5) * self.weight


class Layer(nn.Module):
    def __init__(self):
        super().__init__()
        self.first, self.second = Norm(), Norm()
        widths = WIDTH, OWN_HEADS * HEAD, OWN_HEADS * HEAD, WIDTH, HIDDEN, HIDDEN
        self.products = nn.ModuleList(nn.Linear(WIDTH, width, bias=False) for width in widths)
        self.down = nn.Linear(HIDDEN, WIDTH, bias=False)

    def forward(self, x, past, cos, sin, bias):
        *qkv, out, gate, up = self.products
        normal, (batch, length) = self.first(x), x.shape[:2]
        q, k, v = (each(normal).view(batch, length, -1, HEAD).transpose(1, 2) for each in qkv)
        half = HEAD // 2
        q, k = (t * cos + torch.cat([-t[..., half:], t[..., :half]], -1) * sin for t in (q, k))
        present = [torch.cat(pair, 2) for pair in zip(past, (k, v), strict=True)]
        k, v = (
            t[:, :, None].expand(-1, -1, HEADS // OWN_HEADS, -1, -1).reshape(batch, HEADS, -1, HEAD)
            for t in present
        )
        shares = (q @ k.transpose(2, 3) * HEAD**-0.5 + bias).softmax(-1)
        x = x + out((shares @ v).transpose(1, 2).reshape(batch, length, WIDTH))
        normal = self.second(x)
        return x + self.down(nn.functional.silu(gate(normal)) * up(normal)), present


class Decoder(nn.Module):
    def __init__(self):
        super().__init__()
        self.table, self.norm = nn.Embedding(WORDS, WIDTH), Norm()
        self.layers = nn.ModuleList(Layer() for _ in range(LAYERS))
        self.head = nn.Linear(WIDTH, WORDS, bias=False)

    def forward(self, ids, mask, *past):
        places = torch.arange(mask.shape[1])
        steps = torch.arange(ids.shape[1])[:, None] + past[0].shape[2]
        turns = (steps * 1e4 ** -torch.linspace(0, 1, HEAD // 2)).repeat(1, 2)
        bias = torch.where((places <= steps) & mask[:, None, None].bool(), 0, -torch.inf)
        x, cache, cos, sin = self.table(ids), [], turns.cos(), turns.sin()
        for at, layer in enumerate(self.layers):
            x, present = layer(x, past[2 * at : 2 * at + 2], cos, sin, bias)
            cache += present
        return self.head(self.norm(x)), *cache


if __name__ == "__main__":
    warnings.simplefilter("ignore")
    torch.manual_seed(0)
    parts = [f"{layer}.{part}" for layer in range(LAYERS) for part in ("key", "value")]
    past, present = (
        [f"{kind}.{part}" for part in parts] for kind in ("past_key_values", "present")
    )
    axes = {"input_ids": {1: "sequence_length"}, "attention_mask": {1: "total_sequence_length"}}
    axes |= {name: {2: "past_sequence_length"} for name in past}
    ids, mask = (torch.ones(1, length, dtype=torch.int64) for length in (3, 7))
    torch.onnx.export(
        Decoder().eval(),
        (ids, mask, *(torch.rand(1, OWN_HEADS, 4, HEAD) for _ in past)),
        sys.argv[1],
        input_names=list(axes),
        output_names=["logits", *present],
        dynamic_axes={name: {0: "batch_size"} | each for name, each in axes.items()},
        dynamo=False,
    )
