"""Loads, saves and combines TensorRT's timing caches."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

from trtq.shared.errors import JobFailure
from trtq.shared.model.protocol import CACHE_IN, CACHE_OTHER, CACHE_OUT
from trtq.workers.runner.tensorrt.adapter import TensorRT
from trtq.workers.runner.work import Work


def _load(adapter: TensorRT, config: Any, path: Path, kind: str, hint: str) -> Any:
    adapter.errors.clear()
    cache = config.create_timing_cache(path.read_bytes())
    ignore = adapter.work.options.ignore_cache_mismatch
    if cache is None or adapter.errors or not config.set_timing_cache(cache, ignore):
        raise adapter.failure(kind, f"{adapter.toolchain.name} refuses the timing cache", hint)
    return cache


def attach(adapter: TensorRT, config: Any, brought: Sequence[Path]) -> Any:
    """Gives the build the cache that the user brought, and the store's entries that it lacks.

    Where two caches have an entry for one layer, `combine` keeps the first's.
    """
    work = adapter.work
    hint = "use a cache from this version and GPU, or pass --ignore-cache-mismatch"
    parts = [_load(adapter, config, path, "bad_input", hint) for path in brought]
    if (stored := work.folder / CACHE_IN).exists():
        parts.append(_load(adapter, config, stored, "cache_rejected", "trtq cache clear"))
    cache, *others = parts or [config.create_timing_cache(b"")]
    for part in others:
        if not cache.combine(part, work.options.ignore_cache_mismatch):
            raise adapter.failure("bad_input", "the timing caches do not combine", hint)
    if not config.set_timing_cache(cache, work.options.ignore_cache_mismatch):
        raise JobFailure("toolchain", "TensorRT refuses its own timing cache.", "pass --no-cache")
    return cache


def merge(work: Work) -> None:
    """Adds a job's entries to the store's, which come in as the other cache and so stand."""
    adapter = TensorRT(work)
    builder = adapter.new_builder()
    config = builder.create_builder_config()
    cache = attach(adapter, config, [work.folder / CACHE_OTHER])
    (work.folder / CACHE_OUT).write_bytes(cache.serialize())
