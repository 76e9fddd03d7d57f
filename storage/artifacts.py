"""Files by content hash. A file is checked against its hash before it is handed out."""

import hashlib
import os
import shutil
import time
from collections.abc import Callable, Iterable
from contextlib import suppress
from pathlib import Path

from sqlalchemy import update
from sqlmodel import col, select

from trtq.shared.errors import BadInput, CorruptArtifact, DiskFull
from trtq.shared.files import PathLike, explain, private_folder, replacing, trying_to
from trtq.shared.settings import Settings
from trtq.storage.blobs import DRAFT_SECONDS, Folder, open_blobs
from trtq.storage.database import Database, Queries
from trtq.storage.tables import ArtifactRow

_TRUST_SECONDS = 600
_MOST_TRUSTED = 512


def hash_file(path: Path) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


def _identity(path: Path) -> tuple[int, int, int]:
    status = path.stat()
    return status.st_ino, status.st_size, status.st_mtime_ns


class Artifacts(Queries):
    def __init__(self, database: Database, settings: Settings) -> None:
        super().__init__(database)
        self.blobs = open_blobs(settings.artifacts_url)
        copies = Folder(settings.home / "cache", shared=False)
        self._local = self.blobs if isinstance(self.blobs, Folder) else copies
        self.cache_folder = copies.root if self._local is copies else None
        """Where this host keeps its copies of a remote store's files."""
        self.local_root = self._local.root
        self.scratch = settings.home / "requests"
        """Where a server lays out the files of its requests."""
        self._cache_size = settings.worker_cache_size
        self._checked: dict[tuple[int, int, int], tuple[str, float]] = {}
        """By a file's `_identity`, its hash and until when that is trusted."""

    def put(self, source: Path, move: bool = False) -> str:
        """Stores a file, or with `move` takes it. Returns its hash."""
        with trying_to(f"read '{source}'"):
            _, size, _ = before = _identity(source)
            digest = self.digest_of(source)
        # The row comes first: gc deletes only what it can show to be unused.
        self._put(ArtifactRow, {"sha256": digest}, {"size": size, "used_at": self._database.now})
        if self.blobs.size(digest) != size:
            self.blobs.put(digest, source, move)
            if not move and _identity(source) != before:
                self.blobs.delete(digest)
                raise BadInput(
                    f"'{source}' changed while it was read.", "submit it once it is whole"
                )
            if self._local is self.blobs:
                self._trust(_identity(self._local.path(digest)), digest)
        if move and source.exists():
            # The file is stored, so the job need not fail for want of room for a local copy.
            with suppress(FileNotFoundError, DiskFull):
                self._local.put(digest, source, move=True)
                self._trust(_identity(self._local.path(digest)), digest)
            self._evict(self._cache_size, keep=digest)
        return digest

    def digest_of(self, path: Path) -> str:
        """Hashes a file, unless it is a stored one that this process hashed lately, or a link to one."""
        digest, until = self._checked.get(identity := _identity(path), ("", 0))
        with suppress(FileNotFoundError):
            if time.monotonic() < until and path.samefile(self._local.path(digest)):
                return digest
        self._trust(identity, digest := hash_file(path))
        return digest

    def put_written(self, write: Callable[[Path], None]) -> str:
        """Stores what `write` puts in the file that it is given. Returns its hash."""
        with self._local.drafting() as draft:
            write(draft)
            return self.put(draft, move=True)

    def _trust(self, identity: tuple[int, int, int], digest: str) -> None:
        if len(self._checked) >= _MOST_TRUSTED:
            self._checked.clear()
        self._checked[identity] = digest, time.monotonic() + _TRUST_SECONDS

    def _intact(self, digest: str) -> bool:
        """Whether there is a local copy, and it has this hash."""
        try:
            if self.digest_of(path := self._local.path(digest)) != digest:
                return False
            if self._local is not self.blobs:
                os.utime(path, ns=(time.time_ns(), path.stat().st_mtime_ns))
        except FileNotFoundError:
            return False
        return True

    def fetch(self, digest: str, what: str = "file") -> Path:
        """A local path that holds the artifact. Do not write to it."""
        # Twice, since one bad transfer does not show that the stored copy is bad.
        if self._intact(digest) or self._download(digest) or self._download(digest):
            return self._local.path(digest)
        if self.blobs.size(digest) is None:
            raise CorruptArtifact(
                f"the {what} ({digest[:12]}) is no longer in the artifact store {self.blobs.name}.",
                "submit it again; if it was never there, give clients and workers the same "
                "TRTQ_ARTIFACTS_URL",
            )
        # Removed, so that the next submit of the same file stores it afresh.
        self._local.delete(digest)
        self.blobs.delete(digest)
        raise CorruptArtifact(
            f"the stored {what} is corrupt: it no longer has the hash {digest[:12]}.",
            "submit it again, and check the store's disk",
        )

    def look_at(self, digest: str, what: str = "file") -> Path:
        """As `fetch`, for a reader that must change nothing: a corrupt file stays where it is."""
        if not (self._intact(digest) or self._download(digest)):
            raise CorruptArtifact(
                f"the {what} ({digest[:12]}) is missing from the artifact store, or corrupt.",
                "measure it again",
            )
        return self._local.path(digest)

    def prefetch(self, digest: str) -> None:
        """Does the work of `fetch` early. Reporting a bad artifact is left to `fetch`."""
        if self._intact(digest) or (size := self.blobs.size(digest)) is None:
            return
        # It must not take the room that the job in hand needs.
        if size < shutil.disk_usage(private_folder(self._local.root)).free / 2:
            self._download(digest)

    def _download(self, digest: str) -> bool:
        """Whether the local copy is intact afterwards."""
        if isinstance(self.blobs, Folder):
            return self._intact(digest)
        if (size := self.blobs.size(digest)) is None:
            return False
        from filelock import FileLock

        # The lock has rounds that start together download their model only once.
        lock = FileLock(self._local.root / f"{digest[:2]}.lock", mode=0o600)
        with self._local.drafting() as draft, lock:
            if self._intact(digest):
                return True
            # The draft is what gets hashed: once it is in the cache, another process may evict it.
            self.blobs.download(digest, size, draft)
            if self.digest_of(draft) != digest:
                return False
            self._local.put(digest, draft, move=True)
        self._evict(self._cache_size, keep=digest)
        return True

    def place(self, digest: str, target: Path, what: str) -> None:
        """Makes the artifact appear at `target`, with no copy where the disk allows."""
        while True:
            source = self.fetch(digest, what)
            try:
                target.parent.mkdir(parents=True, exist_ok=True)
                try:
                    target.hardlink_to(source)
                except OSError:
                    shutil.copyfile(source, target)
                return
            except OSError as error:
                evicted = isinstance(error, FileNotFoundError) and not source.exists()
                if not evicted:
                    raise explain(error, f"write '{target}'") from None

    def export(self, digest: str, target: PathLike, what: str) -> None:
        if Path(target).is_relative_to(self.scratch) and not Path(target).exists():
            # Nothing there is written to, so a link will do.
            self.place(digest, Path(target), what)
            return
        source = self.fetch(digest, what)
        with replacing(target) as draft, source.open("rb") as stored, draft.open("wb") as copy:
            shutil.copyfileobj(stored, copy, 1 << 20)

    def size(self, digests: Iterable[str]) -> int:
        """The bytes that these artifacts take together."""
        among = col(ArtifactRow.sha256).in_(set(digests))
        return sum(self._all(select(ArtifactRow.size).where(among)))

    def touch(self, digests: Iterable[str]) -> None:
        """Marks artifacts as used now, so that gc takes them last."""
        statement = update(ArtifactRow).values(used_at=self._database.now)
        with self._database.write() as session:
            for digest in sorted(set(digests)):
                session.exec(statement.where(col(ArtifactRow.sha256) == digest))

    def drop_copies(self) -> bool:
        """Empties `cache_folder`. False if there was nothing to delete."""
        return self._evict(0)

    def _evict(self, limit: int, keep: str = "") -> bool:
        """Bounds the local copies of a remote store, dropping the least recently used."""
        if self._local is self.blobs:
            return False
        files = []
        for path in self._local.root.glob("*/*"):
            with suppress(FileNotFoundError):
                files.append((path.stat(), path))
        excess = before = sum(status.st_size for status, _ in files) - limit
        for status, path in sorted(files, key=lambda file: file[0].st_atime):
            in_flight = path.suffix == ".part" and time.time() - status.st_mtime < DRAFT_SECONDS
            if excess > 0 and path.name != keep and not in_flight:
                path.unlink(missing_ok=True)
                excess -= status.st_size
        return excess < before
