"""Prints an engine's time per inference, in ms, when a C++ loop replays its graph back to back.

    python floor.py FLAVOUR ENGINE LOOP.so SHAPES.json INPUTS_FOLDER [RUNTIME_CACHE]

It prints an empty line when it is ready, and measures once it has read a line, or the input's end.
It shares no code with trtq's runner, which it is there to check.
"""

import ctypes
import importlib
import json
import math
import os
import statistics
import sys
from pathlib import Path

from cuda.bindings import driver as cu


def ok(result):
    assert not result[0], result[0]
    return result[-1]


def main(flavour, plan, loop, shapes, inputs, cache_file=None):
    trt = importlib.import_module(flavour)
    ok(cu.cuInit(0))
    ok(cu.cuCtxSetCurrent(ok(cu.cuDevicePrimaryCtxRetain(ok(cu.cuDeviceGet(0))))))
    runtime = trt.Runtime(logger := trt.Logger())  # noqa: F841
    engine = runtime.deserialize_cuda_engine(Path(plan).read_bytes())
    config = engine.create_runtime_config()
    if cache_file:
        # The same kernels as trtq measured: two compilations of one engine can differ by 4%.
        cache = config.create_runtime_cache()
        assert cache.deserialize(Path(cache_file).read_bytes()) and config.set_runtime_cache(cache)
    config.dynamic_shapes_kernel_specialization_strategy = (
        trt.DynamicShapesKernelSpecializationStrategy.EAGER
    )
    context = engine.create_execution_context(config)
    shapes = json.loads(shapes)
    for name, shape in shapes.items():
        context.set_input_shape(name, shape)
    for name in map(engine.get_tensor_name, range(engine.num_io_tensors)):
        size = math.prod(context.get_tensor_shape(name)) * engine.get_tensor_dtype(name).itemsize
        context.set_tensor_address(name, address := int(ok(cu.cuMemAlloc(size))))
        if name in shapes:
            data = Path(inputs, f"{list(shapes).index(name)}.bin").read_bytes()
            ok(cu.cuMemcpyHtoD(address, data, size))
    stream = ok(cu.cuStreamCreate(1))
    assert context.execute_async_v3(int(stream))
    ok(cu.cuStreamSynchronize(stream))
    ok(cu.cuStreamBeginCapture(stream, cu.CUstreamCaptureMode.CU_STREAM_CAPTURE_MODE_THREAD_LOCAL))
    assert context.execute_async_v3(int(stream))
    graph = ok(cu.cuGraphInstantiate(ok(cu.cuStreamEndCapture(stream)), 0))
    print(flush=True)
    sys.stdin.readline()
    # The state in which trtq measures.
    cu.cuCtxDestroy(ok(cu.cuCtxCreate(*[None] * (cu.CUDA_VERSION >= 13000), 0, 0)))
    ctypes.CDLL("libcuda.so.1", ctypes.RTLD_GLOBAL)
    replay = ctypes.CDLL(loop).replay
    start, end = ok(cu.cuEventCreate(0)), ok(cu.cuEventCreate(0))

    def per_launch(count):
        ok(cu.cuEventRecord(start, stream))
        assert not replay(
            ctypes.c_void_p(int(graph)), ctypes.c_void_p(int(stream)), ctypes.c_long(count)
        )
        ok(cu.cuEventRecord(end, stream))
        ok(cu.cuEventSynchronize(end))
        return ok(cu.cuEventElapsedTime(start, end)) / count

    count = max(int(100 / per_launch(10)), 10)
    times = [per_launch(count) for _ in range(5)]
    print(statistics.median(times[2:]), flush=True)
    os._exit(0)


if __name__ == "__main__":
    main(*sys.argv[1:])
