"""Where trtq keeps things and whom it talks to: flags, then environment, then files."""

import math
import os
import re
from collections.abc import Callable
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

from trtq.shared.errors import BadInput, suggest
from trtq.shared.files import PathLike, private_folder, read_toml, replacing, write_toml
from trtq.shared.text import quoted, redact
from trtq.shared.units import parse_seconds, parse_size

FILE_NAME = "trtq.toml"
LOGIN_FILE = "login.toml"
_FOR_ANY_FOLDER = ("broker_url", "lease", "slots", "worker_cache_size", "max_model_size")
"""These can neither send a credential or a model elsewhere, nor choose where files go."""
_STORE_URLS = ("broker_url", "database_url", "artifacts_url")
MOST_SLOTS = 64


def _path(text: str) -> Path:
    return Path(text).expanduser().absolute()


def _slots(text: str) -> int:
    if not (text.isascii() and text.isdigit() and 1 <= int(text) <= MOST_SLOTS):
        raise ValueError(f"it must be a whole number from 1 to {MOST_SLOTS}")
    return int(text)


def _address(text: str) -> str:
    if not re.fullmatch(r"https?://[^\s@?#]+", text):
        raise ValueError("it must be like https://HOST/PATH, with no user name")
    return text


_PARSERS: dict[str, Callable[[str], Any]] = {
    "home": _path,
    "server_url": lambda text: text.strip().rstrip("/"),
    "dashboard_url": _address,
    "token": str,
    "broker_url": str,
    "database_url": str,
    "artifacts_url": str,
    "lease": parse_seconds,
    "worker_cache_size": parse_size,
    "max_model_size": parse_size,
    "lock_dir": _path,
    "slots": _slots,
}


@dataclass(frozen=True)
class Settings:
    home: Path
    # URLs may hold passwords, so they stay out of repr().
    broker_url: str | None = field(default=None, repr=False)
    database_url: str = field(default="", repr=False)
    artifacts_url: str = field(default="", repr=False)
    lease: float = 15.0
    worker_cache_size: int = 20 << 30
    max_model_size: int = 64 << 30
    # Not the user's own temporary folder: every user of a host must meet at the same lock.
    lock_dir: Path = Path("/tmp")
    slots: int | None = None
    """How many jobs a worker prepares at once. By default, as many as the host has room for."""
    server_url: str | None = field(default=None, repr=False)
    """Where `trtq serve` is. With it, the server's store and broker are used, and none here."""
    dashboard_url: str | None = None
    """Where a browser finds the dashboard, for links in messages."""
    token: str | None = field(default=None, repr=False)
    options: dict[str, Any] = field(default_factory=dict)
    private_broker: bool = False
    """The broker is the one that `trtq up` started."""

    @classmethod
    def load(cls, **flags: PathLike | None) -> "Settings":
        given = {
            key: _parse(key, value)
            for key in _PARSERS
            if (value := flags.get(key) or os.environ.get(f"TRTQ_{key.upper()}"))
        }
        home = settings_folder(flags.get("home"))
        own, options = _read_file(home / FILE_NAME)
        own |= _read_file(home / LOGIN_FILE)[0]
        if own.get("server_url") and given.get("server_url") not in (None, own["server_url"]):
            own.pop("token", None)  # It is for that server alone.
        here, more = _read_file(Path(FILE_NAME))
        if (here or more) and Path.cwd() != home.resolve():
            _check_folder_file(here, more, own | {key: here.get(key) for key in given}, home)
            own, options = own | here, options | more
        values = own | given
        home = values.setdefault("home", home)
        values.setdefault("database_url", f"sqlite:///{home / 'trtq.db'}")
        values.setdefault("artifacts_url", str(home / "artifacts"))
        own_store = [key for key in _STORE_URLS if flags.get(key)]
        if own_store and values.get("server_url"):
            raise BadInput(
                f"--{own_store[0].replace('_', '-')} was given, and so is a server, which has its own.",
                "leave it out, or trtq logout, or unset TRTQ_SERVER_URL",
            )
        return cls(**values, options=options).with_private_broker()

    def with_private_broker(self) -> "Settings":
        """Where no broker is configured, takes the one that `trtq up` runs just now, or none."""
        if self.broker_url is not None and not self.private_broker:
            return self
        try:
            url = (self.home / "up" / "broker-url").read_text().strip()
        except (FileNotFoundError, NotADirectoryError):
            return replace(self, broker_url=None, private_broker=False)
        return replace(self, broker_url=url, private_broker=True)

    def link_to_run(self, run_id: str) -> str | None:
        """Its page on the dashboard: the one that is set, the server's, or that of `trtq up`."""
        own = self.home / "up" / "dashboard-url"
        site = self.dashboard_url or self.server_url or (own.exists() and own.read_text())
        return redact(f"{site.rstrip('/')}/runs/{run_id}") if site else None

    def with_slots(self, slots: int | None) -> "Settings":
        """A flag outranks the setting."""
        return self if slots is None else replace(self, slots=_parse("slots", slots))

    def environment(self) -> dict[str, str]:
        """The variables that give a child trtq process these settings."""
        values = {key: getattr(self, key) for key in _PARSERS}
        if self.private_broker:  # The child finds it in `home`, and so knows whose it is.
            del values["broker_url"]
        return {f"TRTQ_{key.upper()}": str(value) for key, value in values.items() if value}


def settings_folder(home: PathLike | None) -> Path:
    """Where the user's own files of settings are."""
    data_home = os.environ.get("XDG_DATA_HOME") or "~/.local/share"
    return Path(_parse("home", home or os.environ.get("TRTQ_HOME") or f"{data_home}/trtq"))


def save_login(home: PathLike | None, settings: Settings) -> None:
    login = {"server_url": settings.server_url, "token": settings.token or ""}
    with replacing(private_folder(settings_folder(home)) / LOGIN_FILE) as draft:
        draft.touch(0o600)
        draft.chmod(0o600)
        write_toml(draft, login)


def _parse(key: str, text: object) -> Any:
    try:
        value = _PARSERS[key](str(text))
        if key == "lease" and not 2 <= value < math.inf:
            raise ValueError("it must be at least 2 s")
    except (ValueError, RuntimeError) as error:
        raise BadInput(
            f"the setting '{key}' is wrong: {error}.",
            f"correct the flag, TRTQ_{key.upper()} or {FILE_NAME}",
        ) from None
    return value


def _check_folder_file(
    values: dict[str, Any], options: dict[str, Any], allowed: dict[str, Any], home: Path
) -> None:
    """A folder may be a stranger's checkout. `allowed` are values that would change nothing."""
    changed = [key for key in values if values[key] != allowed.get(key)]
    refused = [key for key in changed if key not in _FOR_ANY_FOLDER]
    if options:
        from trtq.shared.options import needing_trust

        refused += needing_trust(options)
    if refused:
        raise BadInput(
            f"'{Path(FILE_NAME).absolute()}' sets {quoted(refused)}. A folder's file may not choose "
            "a server or a store, write files, run code or loosen a check.",
            f"move that to '{home / FILE_NAME}'; or use trtq login URL for a server, and --config "
            "FILE for options",
        )


def _read_file(path: Path) -> tuple[dict[str, Any], dict[str, Any]]:
    """Its settings and its options."""
    if not os.path.isfile(path):  # noqa: PTH113
        return {}, {}
    values = read_toml(path)
    keys = [*_PARSERS, "options"]
    for key in values:
        if key not in keys:
            raise BadInput(
                f"'{path}' has an unknown setting '{key}'.{suggest(key, keys)}",
                "build and benchmark options belong under [options]",
            )
    if not isinstance(options := values.pop("options", {}), dict):
        raise BadInput(f"'options' in '{path}' is not a table.", "start it with a line [options]")
    if options:
        from trtq.shared.options import anchored

        options = anchored(options, path.parent)
    return {key: _parse(key, value) for key, value in values.items()}, options
