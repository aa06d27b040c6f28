"""Decides which solver calls are worth making for advantage labels."""

import math
import random
from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np

from generation.outcomes.table import Outcomes

PROBE = 4  # variants that are tried before a problem may be left


class Job(NamedTuple):
    """Some trials of some variants, on the problem in one row of the outcomes."""

    row: int
    variants: Sequence[str]
    trials: Sequence[int] = (0,)
    is_follow_up: bool = False


def spend(outcomes: Outcomes, run: Callable[[list[Job]], object], most_calls: int | None) -> None:
    """New problems first, then more trials where variants disagree, and last the problems that were left early.

    `run` makes the calls and fills in their outcomes. Cached calls count too, so a rerun is the same.
    """
    names, count = outcomes.variants.names, len(outcomes.problems)
    left = math.inf if most_calls is None else most_calls
    # In a random order, so that leaving a problem early favours no variant.
    orders = [random.Random(problem.text).sample(names, len(names)) for problem in outcomes.problems]

    def afford(jobs: list[Job]) -> None:
        nonlocal left
        chosen = []
        for job in jobs:
            if 0 < len(job.variants) <= left:
                left -= len(job.variants)
                chosen.append(job)
        if chosen:
            run(chosen)

    def finish(rows: Sequence[int]) -> None:
        afford([Job(row, orders[row][PROBE:], is_follow_up=True) for row in rows])

    seen, left_early = 0, list[int]()
    while seen < count and left >= len(names):
        # Only as many as could all be finished; what they do not use goes to the next round.
        fresh = np.arange(seen, min(count, seen + int(min(count, left / len(names)))))
        seen += len(fresh)
        afford([Job(row, orders[row][:PROBE]) for row in fresh.tolist()])
        probed = outcomes.of_rows(fresh)
        is_settled = (probed.disagreement() == 0) & (probed.trials().sum(axis=1) > 1)
        left_early += fresh[is_settled].tolist()
        finish(fresh[~is_settled].tolist())
    for trial in range(1, outcomes.cells.shape[2]):
        disagreement = outcomes.disagreement()
        rows = np.argsort(-disagreement, kind="stable")[: np.count_nonzero(disagreement)]
        afford([Job(row, names, [trial], is_follow_up=True) for row in rows])
    if most_calls is not None:
        finish(left_early)
