"""Paired comparisons of two strategies. The unit is the problem: its runs are not independent."""

import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray
from scipy import stats

ALPHA = 0.05
POWER = 0.8
SMALLEST_GAIN = 0.01  # a gain below one point is not worth an experiment
RESAMPLES = 20_000
SIGN_FLIPS = 200_000  # enough to tell p = 0.05 / 1000 from zero

Scores = NDArray[np.float64]  # problems by runs: 1 right, 0 wrong, NaN where a call failed


class Difference(NamedTuple):
    problems: int
    delta: float
    ci95: tuple[float, float]
    p_value: float
    spread: float  # the standard deviation over problems


def problem_means(scores: Scores) -> Scores:
    """The mean over runs, for each problem that has a graded run."""
    return np.nanmean(scores[~np.isnan(scores).all(axis=1)], axis=1)


def mean_of(scores: Scores) -> float | None:
    means = problem_means(scores)
    return float(means.mean()) if len(means) else None


def paired_difference(differences: Scores, resamples: int = RESAMPLES, flips: int = SIGN_FLIPS) -> Difference:
    """From one difference for each problem: a bootstrap interval and a two-sided sign-flip test.

    Differences take few values, so drawing how often each occurs is the same as drawing problems, and quicker.
    """
    size = len(differences)
    if size < 2:
        return Difference(size, float(differences.sum()), (-1.0, 1.0), 1.0, 0.5)
    random = np.random.default_rng(0)
    delta = float(differences.mean())
    values, counts = np.unique(differences.round(9), return_counts=True)
    means = random.multinomial(size, counts / size, resamples) @ values / size
    # Plain percentiles are too narrow on few problems; this widens them as Student's t would.
    tail = stats.norm.cdf(stats.t.ppf(ALPHA / 2, size - 1) * math.sqrt(size / (size - 1)))
    low, high = np.quantile(means, [tail, 1 - tail])
    if len(values) == 1:  # resampling sees no spread, so take the rule of three
        low, high = max(-1.0, delta - 3 / size), min(1.0, delta + 3 / size)

    sizes, counts = np.unique(np.abs(differences.round(9)), return_counts=True)
    sums = (2 * random.binomial(counts, 0.5, (flips, len(sizes))) - counts) @ sizes
    as_extreme = np.count_nonzero(np.abs(sums) >= abs(differences.sum()) - 1e-6)
    spread = float(differences.std(ddof=1))
    return Difference(size, delta, (float(low), float(high)), (as_extreme + 1) / (flips + 1), spread)


def holm(p_values: Sequence[float]) -> list[float]:
    """Adjusts for the number of comparisons, so that the chance of any false verdict is at most ALPHA."""
    adjusted, floor = [1.0] * len(p_values), 0.0
    for rank, index in enumerate(np.argsort(p_values)):
        floor = adjusted[index] = min(1.0, max(floor, p_values[index] * (len(p_values) - rank)))
    return adjusted


def verdict(difference: Difference, adjusted_p: float) -> str:
    low, high = difference.ci95
    if adjusted_p > ALPHA or low <= 0 <= high:
        return "unclear"
    return "better" if difference.delta > 0 else "worse"


def problems_to_settle(difference: Difference, comparisons: int) -> int:
    """About how many problems would show a difference of the size seen, four times in five."""
    effect = max(abs(difference.delta), SMALLEST_GAIN)
    spread = difference.spread or math.sqrt(3 / difference.problems)
    z = stats.norm.isf(ALPHA / 2 / comparisons) + stats.norm.ppf(POWER)
    needed = max((z * spread / effect) ** 2, 1.2 * difference.problems, 20)
    return int(float(f"{needed:.2g}"))
