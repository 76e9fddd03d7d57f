"""The tokens of the HTTP API. Only their hashes are stored."""

from typing import Any

from sqlalchemy import delete, func
from sqlmodel import col, select

from trtq.shared.model.access import Role, Token
from trtq.shared.values import Json
from trtq.storage.database import Queries
from trtq.storage.tables import TokenRow


class Tokens(Queries):
    def add(
        self, name: str, role: Role, sha256: str, created_by: str, lifetime: float | None
    ) -> Token | None:
        """Stores a token's hash. None if the name is taken."""
        now = self._database.time()
        row: Json = {"name": name, "role": role.value, "sha256": sha256, "created_by": created_by}
        row |= {"created_at": now, "expires_at": None if lifetime is None else now + lifetime}
        added = self._change(self._database.insert(TokenRow).values(row).on_conflict_do_nothing())
        return self.find(sha256) if added else None

    def find(self, sha256: str) -> Token | None:
        return next(iter(self.listed(TokenRow.sha256 == sha256)), None)

    def listed(self, *conditions: Any) -> list[Token]:
        expired = func.coalesce(col(TokenRow.expires_at) <= self._database.now, False)
        query = select(TokenRow, expired).where(*conditions).order_by(col(TokenRow.name))
        return [Token(**row.model_dump(), expired=ended) for row, ended in self._rows(query)]

    def remove(self, name: str) -> bool:
        return bool(self._change(delete(TokenRow).where(col(TokenRow.name) == name)))
