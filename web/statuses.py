"""The HTTP status of each of trtq's errors."""

from trtq.shared import errors
from trtq.web.logins import TooManyFailures

_STATUSES: tuple[tuple[type[errors.TrtqError], int], ...] = (
    (errors.NotSignedIn, 401),
    (errors.NotAllowed, 403),
    (errors.NotFound, 404),
    (errors.TooLarge, 413),
    (errors.BadInput, 400),
    (errors.JobFailure, 409),
    (errors.CorruptArtifact, 410),
    (errors.DiskFull, 507),
    (TooManyFailures, 429),
)


def status_of(error: errors.TrtqError) -> int:
    return next((status for kind, status in _STATUSES if isinstance(error, kind)), 503)
