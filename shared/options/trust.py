"""The options that a file which nobody named, such as a checkout's trtq.toml, may not set."""

from collections.abc import Mapping

from trtq.shared.options import DECLARATIONS, declared
from trtq.shared.options.accuracy import AccuracyOptions
from trtq.shared.options.running import OutputOptions, VerifyOptions

# By group, so that a new option about checks or files needs trust until it is listed as harmless.
_GUARDED = {
    *dict(declared(VerifyOptions, AccuracyOptions, OutputOptions)),
    *(name for name, option in DECLARATIONS.items() if option.code or option.metavar == "URL"),
    "unmark_outputs",
    "ignore_cache_mismatch",
} - {"inputs", "raw_inputs", "seed", "labels"}
_ADD_A_CHECK = (("verify", True), ("verify_range", True))


def needing_trust(options: Mapping[str, object]) -> list[str]:
    """Those that write a file, run code, open a connection or may loosen a check."""
    return [n for n, value in options.items() if n in _GUARDED and (n, value) not in _ADD_A_CHECK]
