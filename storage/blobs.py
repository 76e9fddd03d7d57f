"""Where artifacts' bytes live: a folder, or a bucket on S3."""

import os
import re
import shutil
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from datetime import timedelta
from pathlib import Path
from typing import Any
from urllib.parse import unquote, urlsplit

from trtq.shared.errors import BadInput, DiskFull, StoreFull, Unreachable
from trtq.shared.files import explain, private_folder
from trtq.shared.text import redact

_CHUNK = 8 << 20
DRAFT_SECONDS = 3600
"""A draft that was not written to for this long belongs to a process that has died."""
_CAUSES = {
    "TimedOut": "it does not answer",
    "ConnectionRefused": "connection refused",
    "InvalidCertificate": "its certificate is not trusted (SSL_CERT_FILE names a private CA)",
    "dns error": "no such host",
}
_IF_REFUSED = (
    "check the AWS_* variables, and allow s3:GetObject, s3:PutObject, s3:DeleteObject and "
    "s3:ListBucket, without which S3 answers 403 for every new file (docs/fleet.md has the policy)"
)


def open_blobs(url: str) -> "Folder | Bucket":
    if url.startswith("s3://"):
        return Bucket(url)
    if url.startswith("file://"):
        return Folder(Path(unquote(url.removeprefix("file://"))))
    if "://" in url:
        raise BadInput(
            f"trtq cannot keep artifacts at {redact(url)}.",
            "set TRTQ_ARTIFACTS_URL to a folder or to s3://BUCKET/PREFIX",
        )
    return Folder(Path(url).expanduser())


def _key(digest: str) -> str:
    if not re.fullmatch("[0-9a-f]{64}", digest):
        raise BadInput(f"'{digest}' is not a content hash.", "submit the job again")
    return f"{digest[:2]}/{digest}"


class Folder:
    def __init__(self, root: Path, shared: bool = True) -> None:
        """One that is not `shared` holds a host's own copies of a bucket's files."""
        self._full = StoreFull if shared else DiskFull
        self.root = root.absolute()
        self.name = str(self.root)

    def path(self, digest: str) -> Path:
        return self.root / _key(digest)

    @contextmanager
    def _translating(self) -> Iterator[None]:
        try:
            yield
        except DiskFull as error:
            raise self._full(error.message, error.hint) from None
        except OSError as error:
            if isinstance(full := explain(error, f"write to {self.name}"), DiskFull):
                raise self._full(full.message, full.hint) from None
            raise Unreachable(
                f"cannot use the artifact store {self.name}: {error.strerror}.",
                "check that folder and TRTQ_ARTIFACTS_URL",
            ) from None

    def size(self, digest: str) -> int | None:
        """None when there is no such blob."""
        with self._translating(), suppress(FileNotFoundError):
            return self.path(digest).stat().st_size
        return None

    @contextmanager
    def drafting(self) -> Iterator[Path]:
        """Yields a path on the store's disk, from which a file moves in with no copy, or is deleted."""
        with self._translating():
            draft = private_folder(self.root / "new") / f"{os.urandom(8).hex()}.part"
            try:
                yield draft
            finally:
                draft.unlink(missing_ok=True)

    def put(self, digest: str, source: Path, move: bool = False) -> None:
        """The blob appears whole or not at all. With `move`, the source is taken."""
        with self.drafting() as draft:
            (shutil.move if move else shutil.copyfile)(source, draft)
            draft.chmod(0o600)
            private_folder(self.path(digest).parent)
            draft.replace(self.path(digest))

    def delete(self, digest: str) -> None:
        with self._translating():
            self.path(digest).unlink(missing_ok=True)

    def remove_stale_drafts(self) -> None:
        for draft in self.root.glob("*/*.part"):
            with self._translating(), suppress(FileNotFoundError):
                if time.time() - draft.stat().st_ctime > DRAFT_SECONDS:
                    draft.unlink()


def _reason(report: str) -> str:
    """obstore's first line names the object at length, and leaves the cause to its debug dump."""
    first = report.partition("\n")[0]
    said = first.rpartition(" - ")[2].strip(" :.")[:300]
    server = re.search(r"https?://[^/\s]+", first)
    cause = next((plain for sign, plain in _CAUSES.items() if sign in report), said)
    return f"{server[0]}: {cause}" if server else cause


class Bucket:
    """As `Folder`, on S3. Credentials, region and endpoint come from the usual AWS_* variables."""

    def __init__(self, url: str) -> None:
        try:
            from obstore.store import S3Store
        except ImportError:
            raise BadInput(
                "S3 needs the obstore package.", "install trtq with its s3 extra"
            ) from None
        parts = urlsplit(url)
        if "@" in url or parts.query or not parts.netloc:
            raise BadInput(
                "the artifact URL must be just s3://BUCKET/PREFIX.",
                "set AWS_ACCESS_KEY_ID, AWS_SECRET_ACCESS_KEY and AWS_ENDPOINT_URL for the rest",
            )
        self.name = url
        endpoint = os.environ.get("AWS_ENDPOINT_URL") or os.environ.get("AWS_ENDPOINT", "")

        def connect(seconds: float, retry_for: float) -> Any:
            return S3Store(
                parts.netloc,
                prefix=parts.path.strip("/") or None,
                client_options={
                    "timeout": timedelta(seconds=seconds),
                    "connect_timeout": timedelta(seconds=3),
                    "allow_http": endpoint.startswith("http://"),
                },
                retry_config={"max_retries": 3, "retry_timeout": timedelta(seconds=retry_for)},
            )

        # Every transfer starts with a look-up, so a frozen store is noticed in seconds.
        with self._translating():
            self._quick, self._patient = connect(4, retry_for=2), connect(60, retry_for=120)

    @contextmanager
    def _translating(self) -> Iterator[None]:
        from obstore.exceptions import BaseError, PermissionDeniedError

        try:
            yield
        except (BaseError, FileNotFoundError) as error:
            raise Unreachable(
                redact(f"cannot use the artifact store {self.name}: {_reason(str(error))}."),
                _IF_REFUSED
                if isinstance(error, PermissionDeniedError)
                else "check the server, that the bucket exists, and the AWS_* variables",
            ) from None

    def size(self, digest: str) -> int | None:
        with self._translating(), suppress(FileNotFoundError):
            return int(self._quick.head(_key(digest))["size"])
        return None

    def put(self, digest: str, source: Path, move: bool = False) -> None:
        with self._translating():
            self._patient.put(_key(digest), source, chunk_size=_CHUNK, max_concurrency=4)

    def download(self, digest: str, size: int, target: Path) -> None:
        with target.open("wb") as file, self._translating():
            for start in range(0, size, 4 * _CHUNK):
                end = min(start + 4 * _CHUNK, size)
                file.write(self._patient.get_range(_key(digest), start=start, end=end))

    def delete(self, digest: str) -> None:
        with self._translating(), suppress(FileNotFoundError):
            self._quick.delete(_key(digest))
