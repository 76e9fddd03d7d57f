"""An engine that is called with arrays by name, from any thread."""

import threading
from collections.abc import Mapping
from itertools import product
from queue import SimpleQueue
from typing import Any

import numpy as np

from trtq.runtime import cuda
from trtq.runtime.instance import Instance
from trtq.runtime.loaded import LoadedEngine
from trtq.runtime.signature import Signature
from trtq.runtime.turns import ComputeTurns
from trtq.shared.formats.arrays import Array, numpy_type
from trtq.shared.formats.bundle import Manifest


class CallableEngine:
    def __init__(
        self,
        loaded: LoadedEngine,
        instances: int,
        max_graphs: int,
        manifest: Manifest | None = None,
    ) -> None:
        self.manifest = manifest
        """What trtq recorded about the engine. None for a bare plan."""
        signature = Signature.of(loaded.inputs(), loaded.profiles())
        self.inputs, self.profiles = signature
        self.outputs = [name for name in loaded.names if not loaded.is_input(name)]
        # A new context copies the kernels of the one before, and a switch breaks a capture.
        self._preparing = threading.Lock()
        self._count, self._idle = instances, SimpleQueue[Instance]()
        self._claiming = threading.Lock()
        turns = ComputeTurns() if instances > 1 else None
        for _ in range(instances):
            self._idle.put(Instance(loaded, signature, max_graphs, self._preparing, turns))

    def __call__(self, arrays: Mapping[str, Any] | None = None, /, **named: Any) -> dict[str, Any]:
        """NumPy arrays give NumPy arrays. GPU arrays give GPU arrays, and nothing is copied."""
        instance = self._idle.get()
        try:
            with cuda.InContext():
                return instance.run({**arrays, **named} if arrays else named)
        finally:
            self._idle.put(instance)

    def prepare(self, *feeds: Mapping[str, Any]) -> None:
        """Does now what would slow the first call at these arrays' shapes.

        It then puts the GPU in the state in which trtq measures, which takes about 0.2 s.
        """
        with self._claiming:
            every = [self._idle.get() for _ in range(self._count)]
        try:
            with cuda.InContext():
                for instance, feed in product(every, feeds):
                    instance.run(feed)
                cuda.switch_context()
        finally:
            for instance in every:
                self._idle.put(instance)

    def tuned_feed(self) -> dict[str, Array]:
        """Zeros, in the shapes that the first profile was tuned for."""
        feed = {}
        for tensor in self.inputs:
            sizes, dtype = self.profiles[0][tensor.name][1], numpy_type(tensor.dtype)
            if tensor.holds_shape:
                feed[tensor.name] = np.array(sizes, dtype).reshape(tensor.fixed_shape)
            else:
                feed[tensor.name] = np.zeros(sizes, dtype)
        return feed
