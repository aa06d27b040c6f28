"""Tests whether the variants matter to a solver, from one or two trials of each variant on each problem."""

from collections.abc import Sequence

import numpy as np
from scipy import stats

from evaluation.statistics import Scores

SHUFFLES = 2000


def advantages(scores: Scores) -> Scores:
    """From problems by variants: each outcome less its problem's mean, and 0 where there is none."""
    known = ~np.isnan(scores)
    means = np.nansum(scores, axis=1, keepdims=True) / np.maximum(known.sum(axis=1, keepdims=True), 1)
    return np.nan_to_num(scores - means)


def types_differ(first: Scores, second: Scores) -> float:
    """The p-value of the spread between variants, against shuffling the variants within each problem."""
    both, random = advantages(first) + advantages(second), np.random.default_rng(0)
    spreads = [np.square(random.permuted(both, axis=1).sum(axis=0)).sum() for _ in range(SHUFFLES)]
    return _p_value(np.square(both.sum(axis=0)).sum(), spreads)


def best_type_varies(first: Scores, second: Scores) -> float:
    """The p-value that the second trial repeats a problem's own preference from the first."""
    agreement = (_own_preference(first, first + second) * _own_preference(second, first + second)).sum(axis=1)
    if agreement.std() < 1e-9:
        return 0.0 if agreement.mean() > 1e-9 else 1.0
    return float(stats.ttest_1samp(agreement, 0, alternative="greater").pvalue)


def varies_by_subject(scores: Scores, subjects: Sequence[str]) -> float:
    """The p-value that problems of one subject share a preference, against shuffling the subjects."""
    preferences, random = _own_preference(scores, scores), np.random.default_rng(0)
    members = np.unique(subjects)[:, None] == np.array(subjects)

    def shared(rows: Scores) -> float:
        return float(np.square(members @ rows).sum())

    return _p_value(shared(preferences), [shared(random.permutation(preferences)) for _ in range(SHUFFLES)])


def _own_preference(scores: Scores, everything: Scores) -> Scores:
    """Advantages without the overall preference, which shows more on middling problems than on easy ones."""
    own, overall = advantages(scores), advantages(everything).sum(axis=0)
    overall = overall / max(float(np.linalg.norm(overall)), 1e-9)
    return own - np.outer(own @ overall, overall)


def _p_value(seen: float, by_chance: Sequence[float]) -> float:
    return (1 + sum(value >= seen - 1e-9 for value in by_chance)) / (1 + len(by_chance))
