"""Adds, lists, finds and removes the tokens of the HTTP API.

A secret is hashed twice. The first hash is what a browser keeps in its cookie, and the second is
what the database keeps. So a cookie does not give the token away, nor the database either of them.
"""

import hashlib
import re
import secrets
import time
from pathlib import Path

from trtq.service.context import Context
from trtq.service.planning.checks import refuse_unknown
from trtq.shared.errors import BadInput, NotFound, suggest
from trtq.shared.files import private_folder
from trtq.shared.model.access import NewToken, Role, Token
from trtq.shared.text import printable

DASHBOARD = "dashboard"
"""The name of whoever presents TRTQ_DASHBOARD_TOKEN, or has followed a sign-in link."""
VISITOR = "visitor"
"""The name of whoever presents no token."""
LINK_SECONDS = 86400
_LONGEST_LIFE_SECONDS = 100 * 365 * 86400


def cookie_for(secret: str) -> str:
    return hashlib.sha256(b"trtq dashboard\0" + secret.encode(errors="replace")).hexdigest()


def _stored_form(cookie: str) -> str:
    return hashlib.sha256(cookie.encode(errors="replace")).hexdigest()


def find(context: Context, cookie: str) -> Token | None:
    return context.store.tokens.find(_stored_form(cookie))


def _link_file(context: Context, secret: str) -> Path:
    return context.settings.home / "links" / cookie_for(secret)


def new_link(context: Context, url: str) -> str:
    """A link that signs in once, since it stays in histories and in a browser's command line."""
    file = _link_file(context, secret := secrets.token_hex(16))
    private_folder(file.parent)
    file.touch()
    return f"{url}?token={secret}"


def use_link(context: Context, secret: str) -> bool:
    file = _link_file(context, secret)
    try:
        made = file.stat().st_mtime
        file.unlink()  # Of two requests at once, only one can do this.
    except FileNotFoundError:
        return False
    return time.time() - made < LINK_SECONDS


def add(context: Context, name: str, role: str, expires_in: float | None) -> NewToken:
    if name in (DASHBOARD, VISITOR) or not re.fullmatch(r"\w[\w.@+-]{0,99}", name):
        raise BadInput(
            f"'{name}' cannot name a token.",
            "its holder's name, in letters, digits, '.', '@', '-' and '_', such as nightly-ci",
        )
    refuse_unknown(role, list(Role), "role")
    if expires_in is not None and not 0 < expires_in <= _LONGEST_LIFE_SECONDS:
        raise BadInput("a token must expire within the next 100 years, or never.", "--expires 90d")
    # The prefix lets a scanner for leaked secrets tell what this is.
    secret = f"trtq_{secrets.token_hex(32)}"
    stored = _stored_form(cookie_for(secret))
    token = context.store.tokens.add(name, Role(role), stored, context.caller.name, expires_in)
    if token is None:
        raise BadInput(
            f"there is already a token '{name}'.", f"another name, or trtq token remove {name}"
        )
    return NewToken(**dict(token), token=secret)


def remove(context: Context, name: str) -> None:
    if not context.store.tokens.remove(printable(name)):
        near = suggest(name, [token.name for token in context.store.tokens.listed()])
        raise NotFound(f"there is no token '{name}'.{near}", "trtq token list")
