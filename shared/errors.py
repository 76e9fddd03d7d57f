"""The errors that users see, and the exit codes and HTTP statuses that go with them."""

from enum import IntEnum

from trtq.shared.text import lines, shown


class Exit(IntEnum):
    OK = 0
    FAILED = 1
    BAD_INPUT = 2
    REGRESSION = 3
    UNDECIDED = 4
    UNREACHABLE = 5
    INTERRUPTED = 130


class TrtqError(Exception):
    """A cause and, in `hint`, the next step."""

    exit_code = Exit.FAILED
    kind = "error"
    http_status = 503

    def __init__(self, message: str, hint: str = "") -> None:
        super().__init__(message, hint)
        self.message = message
        self.hint = hint

    def __str__(self) -> str:
        return lines(self.message, f"Try: {self.hint}") if self.hint else shown(self.message)


class BadInput(TrtqError):
    """The request is wrong, and would be wrong on any worker."""

    exit_code = Exit.BAD_INPUT
    kind = "bad_input"
    http_status = 400


class NotFound(BadInput):
    """Nothing in the store has this id or name."""

    kind = "not_found"
    http_status = 404


class WrongEngine(BadInput):
    """A check has found the outputs of this engine wrong."""

    kind = "wrong_engine"


class TooLarge(BadInput):
    """A request to a server is past one of its limits."""

    kind = "too_large"
    http_status = 413


class NotAllowed(BadInput):
    """The caller's role does not allow this."""

    kind = "not_allowed"
    http_status = 403


class NotSignedIn(NotAllowed):
    """The server needs a token, and got none that it accepts."""

    kind = "not_signed_in"
    http_status = 401


class Unreachable(TrtqError):
    """The broker, the database or the artifact store does not answer."""

    exit_code = Exit.UNREACHABLE
    kind = "unreachable"


class SchemaMismatch(Unreachable):
    """The database was written by another version of trtq."""

    kind = "schema_mismatch"


class CorruptArtifact(TrtqError):
    """A stored file is missing, or no longer has the hash that names it."""

    kind = "corrupt_artifact"
    http_status = 410


class DiskFull(TrtqError):
    kind = "disk_full"
    http_status = 507


class StoreFull(DiskFull):
    """The full disk is the database's or the artifact store's, so another worker would fare no better."""


class JobFailure(TrtqError):
    """Ends a job. `kind` is what scripts read from the job's error."""

    http_status = 409

    def __init__(self, kind: str, message: str, hint: str = "") -> None:
        super().__init__(message, hint)
        self.kind = kind

    def where(self, place: str) -> "JobFailure":
        """The same failure, with words such as "at a batch of 3" after its cause."""
        return JobFailure(self.kind, f"{self.message.rstrip('.')}, {place}.", self.hint)


def suggest(word: str, choices: list[str]) -> str:
    """Returns " Did you mean 'x'?" for the nearest choice, or nothing if none is near."""
    from difflib import get_close_matches

    by_folded = {choice.casefold(): choice for choice in choices}
    near = get_close_matches(word.casefold(), by_folded, n=1)
    return f" Did you mean '{by_folded[near[0]]}'?" if near else ""
