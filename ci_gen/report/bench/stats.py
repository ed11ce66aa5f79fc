"""Is a difference between two sets of runs more than noise? A t-test on logarithms, since timing noise multiplies."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cache
from statistics import fmean

ALPHA = 0.01  # the chance that noise alone makes any region of a report slower
SAME_ALPHA = 0.05
MARGIN = 0.05  # `same` rules out a loss this far beyond the threshold, and a lone run must go this far beyond it
MIN_RUNS = 4  # on both sides together: with fewer, the spread rests on a single difference


@dataclass(frozen=True)
class Estimate:
    change: float | None  # current / baseline - 1
    interval: tuple[float, float] | None
    verdict: str


def judge(
    baseline: Sequence[float],
    current: Sequence[float],
    *,
    higher_is_better: bool = False,
    min_effect: float = 0.05,
    allowance: float = 0.0,
    resolution: float = 0.0,
    tests: int = 1,
) -> Estimate:
    """The verdict on one of `tests` regions. `allowance` and `resolution` are in the values' unit."""
    before, after = fmean(baseline), fmean(current)
    size = abs(before)
    change = (after - before) / size if size else None
    if len(baseline) + len(current) < MIN_RUNS:
        return Estimate(change, None, "inconclusive")

    logarithmic = min(*baseline, *current) > 0  # otherwise test the values themselves
    if logarithmic:
        floor = resolution / max(min(before, after), resolution) if resolution else 0.0
        shift, error, freedom = _t_test([*map(math.log, baseline)], [*map(math.log, current)], floor)
    else:
        shift, error, freedom = _t_test(baseline, current, resolution)

    def bounds(alpha: float) -> tuple[float, float]:
        """Limits on current minus baseline, each wrong with chance `alpha`."""
        reach = _quantile(freedom, alpha) * error
        low, high = (size * math.expm1(min(x, 50)) if logarithmic else x for x in (shift - reach, shift + reach))
        return low, high

    low, high = bounds(ALPHA / tests)  # Bonferroni's correction
    threshold = max(min_effect * size, allowance)
    if abs(after - before) <= threshold:
        likely_low, likely_high = bounds(SAME_ALPHA)
        loss = -likely_low if higher_is_better else likely_high
        verdict = "same" if loss <= threshold + MARGIN * size + 2 * resolution else "inconclusive"
    elif min(len(baseline), len(current)) == 1 and abs(after - before) <= threshold + MARGIN * size:
        verdict = "inconclusive"  # even a steady region has the odd slow run, which only a repeat would expose
    elif low > 0 or high < 0:
        verdict = "faster" if (low > 0) == higher_is_better else "slower"
    else:
        verdict = "inconclusive"
    return Estimate(change, (low / size, high / size) if size else None, verdict)


def _t_test(first: Sequence[float], second: Sequence[float], floor: float) -> tuple[float, float, float]:
    """The difference of means, its standard error and the degrees of freedom. No spread counts as below `floor`.

    Student's test is exact for unchanged code, bears unequal spreads when the counts are equal, and against a single
    run is the prediction interval. Other counts need Welch's, which must not gain from two runs that agree by luck.
    """
    m, n = len(first), len(second)
    means = fmean(first), fmean(second)
    a, b = (
        max(sum((x - mean) ** 2 for x in values) / max(len(values) - 1, 1), floor**2)
        for values, mean in zip((first, second), means, strict=True)
    )
    freedom: float = m + n - 2
    variance = ((m - 1) * a + (n - 1) * b) / freedom * (1 / m + 1 / n)
    if m != n and min(m, n) > 1 and (welch := a / m + b / n) > variance:
        share = a / m / welch
        variance, freedom = welch, 1 / (share**2 / (m - 1) + (1 - share) ** 2 / (n - 1))
    return means[1] - means[0], math.sqrt(variance), freedom


@cache
def _quantile(freedom: float, alpha: float) -> float:
    from scipy.special import stdtrit

    return -float(stdtrit(freedom, alpha))
