"""An architecture under torch.compile: FP16, channels last, frozen weights, as a CUDA graph.

    python compiled.py NAME BATCH

It prints an empty line once it has compiled, waits for a line, and prints the time in ms.
"""

import sys
from statistics import median

import torch
import torch._inductor.config as inductor
from architectures import make


@torch.no_grad()
def main(name: str, batch: int) -> None:
    inductor.freezing = True
    module, inputs = make(name, batch)
    module = torch.compile(module.cuda().half().to(memory_format=torch.channels_last))
    arguments = [
        each.cuda().half().to(memory_format=torch.channels_last) if each.ndim == 4 else each.cuda()
        for each in inputs.values()
    ]
    for _ in range(3):
        module(*arguments)
    with torch.cuda.graph(graph := torch.cuda.CUDAGraph()):
        module(*arguments)
    print(flush=True)
    sys.stdin.readline()

    def per_launch(count: int) -> float:
        start, end = (torch.cuda.Event(enable_timing=True) for _ in range(2))
        start.record()
        for _ in range(count):
            graph.replay()
        end.record()
        end.synchronize()
        return start.elapsed_time(end) / count

    count = max(int(100 / per_launch(10)), 10)
    print(median([per_launch(count) for _ in range(5)][2:]))


if __name__ == "__main__":
    main(sys.argv[1], int(sys.argv[2]))
