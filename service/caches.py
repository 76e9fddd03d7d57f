"""Exports, imports and clears the caches that workers share."""

from trtq.service.context import Context
from trtq.shared.errors import BadInput, NotFound
from trtq.shared.files import PathLike, readable
from trtq.shared.text import quoted
from trtq.storage.caches import Cache, CacheName


def _find(context: Context, key: str) -> Cache:
    found = [cache for cache in context.store.caches.listed() if cache.key.startswith(key)]
    if len(found) != 1:
        raise NotFound(f"'{key}' begins the keys of {len(found)} caches.", "trtq cache list")
    return found[0]


def export_cache(context: Context, key: str, output: PathLike) -> Cache:
    cache = _find(context, key)
    context.store.artifacts.export(cache.sha256, output, f"{cache.kind} cache")
    return cache


def import_cache(
    context: Context, file: PathLike, toolchain: str, gpu: str, key: str | None
) -> Cache:
    path, caches = readable(file, "cache"), context.store.caches
    if not path.stat().st_size:
        raise BadInput(f"'{path}' is empty.", "export the cache again")
    if key:
        name = CacheName((old := _find(context, key)).kind, old.key, old.description)
    else:
        name = _timing_cache_for(context, toolchain, gpu)
    if previous := caches.current(name):
        caches.set_aside(name, previous)
    caches.merge(name, path, None)
    return _find(context, name.key)


def _timing_cache_for(context: Context, toolchain: str, gpu: str) -> CacheName:
    names = {
        CacheName.timing(installed, offer.gpu)
        for offer in context.fleet().registered
        for installed in offer.toolchains
        if installed.matches(toolchain)
        and installed.family != "rtx"
        and (not gpu or (offer.gpu and offer.gpu.matches(gpu)))
    }
    if len(names) != 1:
        choices = quoted(sorted(name.description for name in names)) or "no worker's"
        raise BadInput(
            f"a timing cache is for one TensorRT 10 or 11 on one GPU, and this could be {choices}.",
            "choose with --toolchain and --gpu (see trtq workers), or replace a cache by its --key",
        )
    return names.pop()


def clear(context: Context, key: str | None, kind: str | None) -> list[Cache]:
    caches = context.store.caches
    of_the_kind = [cache for cache in caches.listed() if kind in (None, cache.kind)]
    chosen = [_find(context, key)] if key else of_the_kind
    caches.remove([cache.key for cache in chosen])
    return chosen
