"""Decides which solver calls are worth making for advantage labels."""

import math
import random
from collections.abc import Callable, Sequence

from generation.labelling.evidence import Evidence

PROBE = 4  # variants that are tried before a problem may be left

# One trial of some variants on one problem: its evidence, their names and the number of the trial.
Job = tuple[Evidence, Sequence[str], int]


def spend(
    evidence: Sequence[Evidence], run: Callable[[list[Job]], None], most_calls: int | None, most_trials: int
) -> None:
    """New problems first, then more trials where variants disagree, and last the problems that were left early.

    `run` makes the calls and adds their outcomes to the evidence. Cached calls count too, so a rerun is the same.
    """
    names = evidence[0].variants.names
    left = math.inf if most_calls is None else most_calls

    def afford(jobs: list[Job]) -> None:
        nonlocal left
        chosen = []
        for job in jobs:
            if 0 < len(job[1]) <= left:
                left -= len(job[1])
                chosen.append(job)
        if chosen:
            run(chosen)

    seen, left_early = 0, []
    while seen < len(evidence) and left >= len(names):
        # Only as many as could all be finished; what they do not use goes to the next round.
        fresh = evidence[seen : seen + int(min(len(evidence), left / len(names)))]
        seen += len(fresh)
        afford([(one, _order(one)[:PROBE], 0) for one in fresh])
        left_early += [one for one in fresh if one.is_uniform and len(one.tried) > 1]
        afford([(one, _order(one)[PROBE:], 0) for one in fresh if not one.is_uniform or len(one.tried) <= 1])
    for trial in range(1, most_trials):
        telling = sorted((one for one in evidence[:seen] if not one.is_uniform), key=lambda one: -one.variance)
        afford([(one, names, trial) for one in telling])
    if most_calls is not None:
        afford([(one, _order(one)[PROBE:], 0) for one in left_early])


def _order(evidence: Evidence) -> list[str]:
    """The variants in a random order, so that leaving a problem early favours none of them."""
    return random.Random(evidence.problem.text).sample(evidence.variants.names, len(evidence.variants))
