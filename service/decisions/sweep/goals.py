"""What a sweep's winner must stay within, and what it is to be best at."""

import math
import re
from collections.abc import Mapping
from typing import Literal, Self, get_args

from trtq.shared.errors import BadInput
from trtq.shared.model.measurements import STATISTICS
from trtq.shared.units import format_size
from trtq.shared.values import Value

Minimized = Literal["energy", "latency", "memory"]
Limits = float | Mapping[str, float]


class Goal(Value):
    max_latency_ms: dict[str, float] = {}
    """By statistic."""
    max_memory_bytes: int | None = None
    minimize: Minimized | None = None
    """None asks for the highest throughput."""

    @classmethod
    def of(cls, latency: Limits | None, memory: int | None, minimize: Minimized | None) -> Self:
        """Checks what a user gave. A bare latency is for the median."""
        given = {} if latency is None else latency
        limits: dict[str, float] = {}
        for name, ms in given.items() if isinstance(given, Mapping) else [("median", given)]:
            if (statistic := statistic_named(name)) in limits:
                raise BadInput(f"the {statistic} has two limits.", "keep one")
            if not (isinstance(ms, int | float) and 0 < ms < math.inf):
                raise BadInput(f"the latency limit cannot be {ms!r} ms.", "give a time above 0")
            limits[statistic] = ms
        if memory is not None and not (isinstance(memory, int | float) and 1 <= memory < math.inf):
            raise BadInput(f"the memory limit cannot be {memory!r} bytes.", "give a size above 0")
        if minimize not in (None, *get_args(Minimized)):
            raise BadInput(f"a sweep cannot minimize '{minimize}'.", ", ".join(get_args(Minimized)))
        size = memory and int(memory)
        return cls(max_latency_ms=limits, max_memory_bytes=size, minimize=minimize)

    @property
    def limits(self) -> dict[str, str]:
        """Each in words, by its statistic or `memory`."""
        words = {
            name: f"{ms:g} ms" + f" at {name}" * (name != "median")
            for name, ms in self.max_latency_ms.items()
        }
        if self.max_memory_bytes:
            words["memory"] = f"{format_size(self.max_memory_bytes)} of GPU memory"
        return words

    @property
    def percentiles(self) -> list[float]:
        """Those with a limit that a benchmark must be asked for."""
        return [float(name[1:]) for name in self.max_latency_ms if name not in STATISTICS]

    @property
    def fewest_samples(self) -> int:
        """With fewer, the highest percentile that has a limit would be only the slowest sample."""
        tails = (float(name[1:]) for name in self.max_latency_ms if name.startswith("p"))
        return max((round(100 / (100 - percent)) for percent in tails), default=1)

    @property
    def flags(self) -> list[str]:
        """The words of a command line that give it."""
        words = []
        for name, ms in self.max_latency_ms.items():
            words += ["--max-latency", f"{name}=" * (name != "median") + f"{ms:g}ms"]
        if self.max_memory_bytes:
            mebibytes, rest = divmod(self.max_memory_bytes, 1 << 20)
            words += ["--max-memory", str(self.max_memory_bytes) if rest else f"{mebibytes}MiB"]
        return words + (["--minimize", self.minimize] if self.minimize else [])

    @property
    def needs_memory(self) -> bool:
        return bool(self.max_memory_bytes) or self.minimize == "memory"


def statistic_named(name: str) -> str:
    """In its one spelling: `P99.90` is `p99.9`, and `p50` is `median`."""
    statistic = str(name).lower()
    if re.fullmatch(r"p[0-9]{1,3}(\.[0-9]{1,4})?", statistic) and 0 < float(statistic[1:]) <= 100:
        statistic = f"p{float(statistic[1:]):g}"
        return {"p50": "median", "p100": "max"}.get(statistic, statistic)
    if statistic not in STATISTICS:
        raise BadInput(
            f"'{name}' is not a statistic of the latency.",
            "median, mean, max, or a percentile such as p99 or p99.9",
        )
    return statistic
