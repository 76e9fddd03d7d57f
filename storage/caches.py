"""Caches that all workers share: timing caches, runtime caches and reference outputs."""

import os
from collections.abc import Callable
from datetime import datetime
from pathlib import Path
from typing import NamedTuple

from sqlalchemy import delete, update
from sqlmodel import col, select

from trtq.shared.model.routing import Gpu, Toolchain
from trtq.shared.text import printable
from trtq.shared.values import Value, fingerprint
from trtq.storage.artifacts import Artifacts
from trtq.storage.database import Database, Queries
from trtq.storage.tables import CacheRow


class CacheName(NamedTuple):
    kind: str
    key: str
    description: str

    @classmethod
    def of(cls, kind: str, description: str, *more: object) -> "CacheName":
        return cls(kind, fingerprint(kind, description, *more)[:16], printable(description))

    @classmethod
    def timing(cls, toolchain: Toolchain, gpu: Gpu | None) -> "CacheName":
        return cls.of("timing", f"{toolchain.name} on {gpu.name if gpu else 'no GPU'}")


class Cache(Value):
    key: str
    kind: str
    description: str
    sha256: str
    bytes: int
    updated_at: datetime


class Caches(Queries):
    def __init__(self, database: Database, artifacts: Artifacts) -> None:
        super().__init__(database)
        self._artifacts = artifacts

    def current(self, name: CacheName) -> str | None:
        return self._first(select(CacheRow.sha256).where(CacheRow.key == name.key))

    def merge(
        self,
        name: CacheName,
        grown: Path,
        base: str | None,
        combine: Callable[[Path, Path], Path] | None = None,
    ) -> str:
        """Publishes a cache that a job grew from `base`, and returns the hash now current.

        If another job published first, `combine(theirs, ours)` joins the two and this tries again,
        so no entry is lost. Without `combine`, theirs stands.
        """
        while True:
            size = grown.stat().st_size
            digest = self._artifacts.put(grown)
            if digest == base or self._swap(name, base, digest, size):
                return digest
            if (base := self.current(name)) is not None:
                if combine is None or base == digest:
                    return base
                grown = combine(self._artifacts.fetch(base, f"{name.kind} cache"), grown)

    def _swap(self, name: CacheName, old: str | None, new: str, size: int) -> bool:
        values = {"sha256": new, "size": size, "updated_at": self._database.now}
        if old is None:
            statement = self._database.insert(CacheRow).values(**name._asdict(), **values)
            statement = statement.on_conflict_do_nothing()
        else:
            unchanged = col(CacheRow.key) == name.key, col(CacheRow.sha256) == old
            statement = update(CacheRow).where(*unchanged).values(**values)
        return bool(self._change(statement))

    def set_aside(self, name: CacheName, digest: str) -> None:
        """Stops handing out a bad cache. It stays listed, for inspection, until it is cleared."""
        bad = col(CacheRow.key) == name.key, col(CacheRow.sha256) == digest
        self._change(update(CacheRow).where(*bad).values(key=os.urandom(8).hex(), kind="set-aside"))

    def listed(self) -> list[Cache]:
        rows = self._all(select(CacheRow).order_by(col(CacheRow.updated_at).desc()))
        return [Cache(**row.model_dump(), bytes=row.size) for row in rows]

    def remove(self, keys: list[str]) -> None:
        self._change(delete(CacheRow).where(col(CacheRow.key).in_(keys)))
