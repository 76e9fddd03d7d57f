"""The base of every immutable value that trtq stores or sends."""

import hashlib
import json
from typing import Any

from pydantic import BaseModel, ConfigDict

Json = dict[str, Any]


class Value(BaseModel):
    # Validators are compiled on first use, which keeps imports fast.
    model_config = ConfigDict(frozen=True, defer_build=True, protected_namespaces=())

    def to_json(self) -> Json:
        return self.model_dump(mode="json")


def fingerprint(*parts: object) -> str:
    """A hash of JSON values that does not depend on the order of their keys."""
    return hashlib.sha256(json.dumps(parts, sort_keys=True).encode()).hexdigest()
