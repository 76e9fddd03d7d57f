"""Sizes and durations as people type and read them."""

import re

_NUMBER_AND_UNIT = re.compile(r"\s*(\d{1,30}(?:\.\d*)?|\.\d+)\s*+([a-z]*)\s*")
_BYTES = {"b": 1} | {
    letter + suffix: 1024**power
    for power, letter in enumerate("kmgt", 1)
    for suffix in ("", "b", "ib")
}
_SECONDS = {"ms": 0.001, "s": 1, "m": 60, "min": 60, "h": 3600, "d": 86400, "w": 604800}


def parse_size(text: str, bare_unit: str = "b") -> int:
    """Bytes. As in trtexec, every suffix is a power of 1024."""
    match = _NUMBER_AND_UNIT.fullmatch(text.lower())
    if not match or (match[2] or bare_unit) not in _BYTES:
        raise ValueError(f"'{text}' is not a size, such as 512MiB or 2G")
    return int(float(match[1]) * _BYTES[match[2] or bare_unit])


def parse_seconds(text: str, bare_unit: str = "s") -> float:
    match = _NUMBER_AND_UNIT.fullmatch(text.lower())
    if not match or (match[2] or bare_unit) not in _SECONDS:
        raise ValueError(f"'{text}' is not a duration, such as 90s, 15m or 30d")
    return float(match[1]) * _SECONDS[match[2] or bare_unit]


def format_size(size: float) -> str:
    for unit in ("B", "KiB", "MiB", "GiB"):
        if abs(size) < 1024:
            return f"{size:.0f} B" if unit == "B" else f"{size:.1f} {unit}"
        size /= 1024
    return f"{size:.1f} TiB"


def format_seconds(seconds: float) -> str:
    for unit, length in (("d", 86400), ("h", 3600), ("min", 60)):
        if seconds >= 2 * length:
            return f"{seconds / length:.0f} {unit}"
    return f"{seconds:.1f} s"


def format_joules(joules: float) -> str:
    for unit, size in (("J", 1), ("mJ", 1e-3)):
        if joules >= size:
            return f"{joules / size:.4g} {unit}"
    return f"{joules * 1e6:.4g} µJ"


def format_ms(ms: float) -> str:
    return f"{ms:.4f}" if ms < 1 else f"{ms:.3f}" if ms < 100 else f"{ms:.1f}"


def format_rate(per_second: float) -> str:
    return f"{per_second:,.{0 if per_second >= 100 else 2}f}"


def format_change(change: float) -> str:
    """0.05 is `+5.0%`, and what rounds to nothing has no minus sign."""
    return f"{change:+z.1%}"


def format_interval(ends: tuple[float, float]) -> str:
    return f"{format_change(ends[0])} to {format_change(ends[1])}"


def format_flops(count: float) -> str:
    prefixes = [(1e12, "T"), (1e9, "G"), (1e6, "M"), (1e3, "k"), (1, "")]
    unit, prefix = next((each for each in prefixes if count >= each[0]), prefixes[-1])
    return f"{count / unit:.4g} {prefix}FLOP"
