"""Looks after the store: tokens, caches, free space and the schema."""

from trtq.client.base import ClientBase
from trtq.client.routes import local, route
from trtq.service import caches, maintenance, tokens
from trtq.shared.api.operations import Use
from trtq.shared.files import PathLike
from trtq.shared.model.access import NewToken, Role, Token
from trtq.storage.caches import Cache
from trtq.storage.gc import Collected


class AdminMethods(ClientBase):
    @route("POST /tokens", Role.ADMIN)
    def add_token(self, name: str, *, role: str, expires_in: float | None = None) -> NewToken:
        """Makes a token with the role read, submit or admin. `expires_in` is in seconds."""
        return tokens.add(self.context, name, role, expires_in)

    @route("GET /tokens", Role.ADMIN)
    def tokens(self) -> list[Token]:
        """The tokens that the server accepts, and those that have expired, without their secrets."""
        return self.context.store.tokens.listed()

    @route("DELETE /tokens/{name}", Role.ADMIN)
    def remove_token(self, name: str) -> None:
        """Revokes a token at once. Its runs stay."""
        tokens.remove(self.context, name)

    @route("GET /caches", Role.READ)
    def caches(self) -> list[Cache]:
        """The shared timing caches, runtime caches and reference outputs."""
        return self.context.store.caches.listed()

    @route("GET /caches/{key}/download", Role.READ, output=Use.OUTPUT)
    def export_cache(self, key: str, output: PathLike) -> Cache:
        """Writes a cache in TensorRT's own format."""
        return caches.export_cache(self.context, key, output)

    @route("POST /caches", Role.ADMIN, file=Use.FILE)
    def import_cache(
        self, file: PathLike, *, toolchain: str = "", gpu: str = "", key: str | None = None
    ) -> Cache:
        """Makes a file the timing cache of a toolchain and GPU, or the cache with that key.

        The cache that it replaces is set aside, not deleted.
        """
        return caches.import_cache(self.context, file, toolchain, gpu, key)

    @route("DELETE /caches", Role.ADMIN)
    def clear_caches(self, key: str | None = None, *, kind: str | None = None) -> list[Cache]:
        """Forgets one cache, those of a kind, or all. Returns them."""
        return caches.clear(self.context, key, kind)

    @route("POST /gc", Role.ADMIN)
    def gc(
        self, *, older_than: float | None = None, max_size: int | None = None, dry_run: bool = False
    ) -> Collected:
        """Deletes artifacts unused for `older_than` seconds, then the oldest down to `max_size`."""
        return maintenance.gc(self.context, older_than, max_size, dry_run)

    @local("db upgrade")
    def upgrade_database(self) -> tuple[str | None, str | None]:
        """Migrates the database to this version's schema. Returns the schema before and after."""
        return maintenance.upgrade_database(self.context)
