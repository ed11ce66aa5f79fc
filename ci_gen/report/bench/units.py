"""Converting between units, and showing quantities."""

import re
from functools import cache

SECONDS = {
    **dict.fromkeys(("ns", "nsec", "nanoseconds"), 1e-9),
    **dict.fromkeys(("us", "\N{MICRO SIGN}s", "\N{GREEK SMALL LETTER MU}s", "usec", "microseconds"), 1e-6),
    **dict.fromkeys(("ms", "msec", "milliseconds"), 1e-3),
    **dict.fromkeys(("s", "sec", "secs", "second", "seconds"), 1.0),
    **dict.fromkeys(("min", "minutes"), 60.0),
    **dict.fromkeys(("h", "hours"), 3600.0),
}
PREFIXES = {
    "": 1.0,
    "k": 1e3,
    **{letter: 1000.0**power for power, letter in enumerate("KMGTP", 1)},
    **{f"{letter}i": 1024.0**power for power, letter in enumerate("KMGTP", 1)},
}
SYNONYMS = {"bytes": "B", "byte": "B", "flops": "FLOP/s", "flop": "FLOP", "hz": "1/s"}


def _readings(unit: str) -> dict[str, float]:
    """Each base unit that `unit` may be a multiple of. There can be two: the P of "Points" may be a prefix."""
    if unit in SECONDS:
        return {"s": SECONDS[unit]}
    top, slash, bottom = (part.strip() for part in unit.partition("/"))
    if slash:
        below, size = ("s", SECONDS[bottom]) if bottom in SECONDS else (bottom, 1.0)
        return {f"{base.removesuffix('/s')}/{below}": scale / size for base, scale in _readings(top).items()}
    bases = {unit.removeprefix(prefix): scale for prefix, scale in PREFIXES.items() if unit.startswith(prefix)}
    return {SYNONYMS.get(base.lower(), base): scale for base, scale in bases.items()}


@cache
def factor(source: str, target: str) -> float | None:
    """What turns a value in `source` into one in `target`; None if they measure different things."""
    if source == target:
        return 1.0
    targets = _readings(target)
    return next((scale / targets[base] for base, scale in _readings(source).items() if base in targets), None)


def higher_is_better(unit: str) -> bool | None:
    """True for a rate, False for a time or a time per item."""
    if unit.partition("/")[0].strip() in SECONDS:
        return False
    return True if any(base.endswith("/s") for base in _readings(unit)) else None


def quantity(text: str) -> tuple[float, str]:
    """`10ms` or `2 GB/s` as a number and a unit. A bare number is seconds."""
    match = re.fullmatch(r"(\d*\.?\d+(?:[eE][-+]?\d\d?)?) *([^\W\d].*)?", text.strip())
    if not match:
        raise ValueError(text)
    return float(match[1]), match[2] or "s"


def show(value: float, unit: str, sign: str = "") -> str:
    """Four significant digits, in the unit that suits the size."""
    if unit in SECONDS:
        value *= SECONDS[unit]
        unit = next((name for name in ("s", "ms", "us") if abs(value) >= SECONDS[name] or not value), "ns")
        value /= SECONDS[unit]
    elif unit in ("B/s", "items/s"):
        prefix = next((letter for letter in "TGMk" if abs(value) >= PREFIXES[letter]), "")
        value, unit = value / PREFIXES[prefix], prefix + unit
    digits = ",.0f" if 1e3 <= abs(value) < 1e9 else ".4g"
    return f"{value:{sign}{digits}} {unit}".rstrip()
