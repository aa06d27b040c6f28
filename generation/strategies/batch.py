"""Runs strategies over many problems."""

from collections.abc import Callable, Sequence
from itertools import product

from generation.llm.stages import Stages
from generation.problems.problem import Problem
from generation.strategies.attempt import Attempt
from generation.strategies.strategy import Strategy

Job = tuple[Strategy, Attempt]


def attempt_all(
    stages: Stages,
    stage: str,
    strategies: Sequence[Strategy],
    problems: Sequence[Problem],
    runs: int,
    on_settled: Callable[[Attempt], None] = Attempt.drop_reply_texts,
) -> list[list[list[Attempt]]]:
    """Attempts by strategy, problem and run. `on_settled` gets each one while it still has its replies.

    All the wording is done before all the asking, and again for each later wave that needs paraphrases. Models that
    take turns on one device would otherwise swap places for every problem, or each get scraps of batches.
    """

    async def begin(job: tuple[Strategy, Problem, int]) -> Job:
        return job[0], await job[0].begin(*job[1:])

    async def ask(job: Job) -> None:
        strategy, attempt = job
        while attempt.wave and not strategy.needs_wording(attempt):
            await strategy.ask(attempt)
        if not attempt.wave:
            on_settled(attempt)

    jobs = unsettled = stages.map(f"{stage} (wording)", begin, list(product(strategies, problems, range(runs))))
    while unsettled:
        stages.map(stage, ask, unsettled)
        if unsettled := [job for job in unsettled if job[1].wave]:
            stages.map(f"{stage} (wording)", lambda job: job[0].word(job[1]), unsettled)
    attempts = (attempt for _, attempt in jobs)
    return [[[next(attempts) for _ in range(runs)] for _ in problems] for _ in strategies]
