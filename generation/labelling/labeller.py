"""Fills the table of outcomes: has the solver, or its log, try each variant on each problem."""

import asyncio
import logging
import random
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from configs.errors import UserError
from generation.labelling.spending import PROBE, Job, spend
from generation.llm.stages import Stages
from generation.outcomes.table import Outcomes, answer_number
from generation.problems.problem import Problem
from generation.strategies.trials import Trials
from generation.tasks.variants import Variants

log = logging.getLogger("parasolve")


@dataclass(frozen=True)
class Labeller:
    stages: Stages
    trials: Trials
    variants: Variants

    def try_all(self, stage: str, problems: Sequence[Problem], names: Sequence[str]) -> Outcomes:
        """Gives each of the named variants all its trials on every problem."""
        outcomes = Outcomes.unknown(problems, self.variants, self.trials.count)
        jobs = [Job(row, names, range(self.trials.count)) for row in range(len(problems))]
        self.stages.map(stage, lambda job: self._try(outcomes, job), jobs, len(names) * self.trials.count)
        return outcomes

    def try_as_needed(self, problems: Sequence[Problem], most_calls: int | None) -> Outcomes:
        """Spends calls where variants disagree, taking the problems in their order."""
        affordable(most_calls, 1, len(self.variants))
        outcomes = Outcomes.unknown(problems, self.variants, self.trials.count)
        spend(
            outcomes,
            lambda jobs: self.stages.map("label", lambda job: self._try(outcomes, job), jobs, PROBE),
            most_calls,
        )
        if (tried := outcomes.trials().any(axis=1).sum()) < len(problems):
            log.warning("%d of %d problems were labelled; labels.max_calls=%s.", tried, len(problems), most_calls)
        return outcomes

    async def _try(self, outcomes: Outcomes, job: Job) -> None:
        columns, trials = outcomes.columns, [(name, number) for name in job.variants for number in job.trials]
        attempts = await asyncio.gather(*(self.trials.attempt(outcomes.problems[job.row], *one) for one in trials))
        for at, ((name, number), attempt) in enumerate(zip(trials, attempts, strict=True)):
            if attempt.correct is None:
                continue
            reply, usage, column = attempt.replies[0], attempt.usage, columns.index(name)
            outcomes.leaks[job.row, column] |= not number and attempt.leaked
            outcomes.cells[job.row, column, number] = (
                # In a dry run the variants disagree on every problem, so that the count of calls is a bound.
                at // len(job.trials) % 2 if reply.is_placeholder else attempt.correct,
                answer_number(attempt.answer),
                usage.tokens or np.nan,
                usage.dollars or np.nan,
                reply.completion_tokens,
                reply.cut_off,
                job.is_follow_up,
            )


def shuffled(problems: Sequence[Problem], seed: int) -> list[Problem]:
    """Budgets and pilots take a prefix of this order, so that a larger run reuses the calls of a smaller."""
    return random.Random(seed).sample(list(problems), len(problems))


def affordable(most_calls: int | None, wanted: int, calls_each: int) -> int:
    """How many of the wanted problems `labels.max_calls` pays for."""
    if most_calls is None or most_calls >= calls_each * wanted:
        return wanted
    if most_calls < calls_each:
        raise UserError(f"labels.max_calls={most_calls} is too few: one problem takes {calls_each} calls.")
    log.warning("labels.max_calls=%d covers %d of %d problems.", most_calls, most_calls // calls_each, wanted)
    return most_calls // calls_each
