"""Writes an engine with all that `trtq.runtime.load` needs."""

from trtq.service.exports.triton import plan_manifest
from trtq.shared.files import PathLike, replacing
from trtq.shared.formats.bundle import PLAN, Manifest, write_bundle
from trtq.shared.model.results import Engine
from trtq.storage.caches import CacheName
from trtq.storage.leases import parse_route
from trtq.storage.store import Store


def export_bundle(store: Store, engine: Engine, target: PathLike) -> None:
    """Of the engine's runtime caches it takes the largest, which has the kernels of most shapes."""
    jobs, artifacts = store.records.jobs_on(engine.id), store.artifacts
    plan = plan_manifest(engine, PLAN, jobs)
    manifest = Manifest(plan=plan, toolchain=engine.toolchain, needs=parse_route(engine.route))
    names = {CacheName(use.kind, use.key, "") for job in jobs for use in job.caches}
    digests = filter(None, map(store.caches.current, names))
    caches = (artifacts.fetch(digest, "runtime cache") for digest in digests)
    cache = max(caches, key=lambda path: path.stat().st_size, default=None)
    with replacing(target) as draft:
        write_bundle(draft, artifacts.fetch(engine.sha256, "engine"), manifest, cache)
