"""Do two sets of runs compute the same numbers?"""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from statistics import median_low

from ci_gen.report.bench.model import Check, Run


@dataclass(frozen=True)
class CheckRow:
    """A check value. Of a list, or of several runs, it shows the number that is furthest off."""

    name: str
    verdict: str  # same, differs, missing or new
    baseline: float | None = None
    current: float | None = None
    note: str = ""


def compare_check(name: str, baseline: Sequence[Run], current: Sequence[Run], rel: float, absolute: float) -> CheckRow:
    """Every current run must be within the tolerance of the baseline's median."""
    old, new = ([run.checks[name] for run in runs if name in run.checks] for runs in (baseline, current))
    if broken := [value for check in new for value in check.values if not math.isfinite(value)]:
        return CheckRow(name, "differs", old[0].values[0] if old else None, broken[0], "not a finite number")
    if not old:
        return CheckRow(name, "new", current=new[0].values[0])
    if not new or len(new) < len(current):
        return CheckRow(name, "missing", old[0].values[0], note=f"in {len(new)} of {len(current)} runs" if new else "")
    if len(lengths := {len(check.values) for check in old + new}) > 1:
        return CheckRow(name, "differs", note=f"lists of {min(lengths)} and {max(lengths)} numbers")
    if broken := [value for check in old for value in check.values if not math.isfinite(value)]:
        return CheckRow(name, "differs", broken[0], new[0].values[0], "the baseline is not a finite number")
    return _furthest(name, old, new, rel, absolute)


def _furthest(name: str, old: Sequence[Check], new: Sequence[Check], rel: float, absolute: float) -> CheckRow:
    # The baseline's tolerances count, so that a change cannot loosen its own test.
    rel = rel if old[-1].relative is None else old[-1].relative
    absolute = absolute if old[-1].absolute is None else old[-1].absolute
    expected = [median_low(column) for column in zip(*(check.values for check in old), strict=True)]

    def allowed(index: int) -> float:
        return max(rel * abs(expected[index]), absolute)

    def excess(item: tuple[int, float]) -> tuple[bool, float]:
        off = abs(item[1] - expected[item[0]])
        return off > allowed(item[0]), off / (allowed(item[0]) or 1)

    index, value = worst = max((item for check in new for item in enumerate(check.values)), key=excess)
    where = f"at index {index}, " if len(expected) > 1 else ""
    note = f"{where}off by {abs(value - expected[index]):.3g}, allowed {allowed(index):.3g}"
    if value == expected[index]:
        note = ""
    return CheckRow(name, "differs" if excess(worst)[0] else "same", expected[index], value, note)
