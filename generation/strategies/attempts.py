"""Runs strategies over many problems."""

from collections.abc import Sequence
from itertools import product

from generation.problems.problem import Problem
from generation.runtime import Runtime
from generation.strategies.strategy import Attempt, Strategy


def attempt_all(
    runtime: Runtime, stage: str, strategies: Sequence[Strategy], problems: Sequence[Problem], runs: int
) -> list[list[list[Attempt]]]:
    """Attempts by strategy, problem and run."""
    jobs = list(product(strategies, problems, range(runs)))
    # All the wording first: models that take turns on one device would each get scraps of batches.
    plans = runtime.stages.map(stage, lambda job: job[0].plan(*job[1:]), jobs)
    planned = [(*job, plan) for job, plan in zip(jobs, plans, strict=True)]
    attempts = iter(runtime.stages.map(stage, lambda job: job[0].carry_out(*job[1:]), planned))
    return [[[next(attempts) for _ in range(runs)] for _ in problems] for _ in strategies]
