"""Gathers evidence: has the solver try each variant on each problem, and counts what it gets right."""

import asyncio
import logging
import random
from collections.abc import Sequence
from dataclasses import dataclass

from configs.errors import UserError
from generation.labelling.evidence import Evidence
from generation.labelling.spending import PROBE, Job, spend
from generation.llm.stages import Stages
from generation.problems.problem import Problem
from generation.strategies.trials import Trials
from generation.tasks.variants import ORIGINAL, Variants

log = logging.getLogger("parasolve")


@dataclass(frozen=True)
class Labeller:
    stages: Stages
    trials: Trials
    variants: Variants

    @property
    def with_original(self) -> list[str]:
        return list(dict.fromkeys([ORIGINAL, *self.variants]))

    def try_all(self, stage: str, problems: Sequence[Problem], names: Sequence[str]) -> list[Evidence]:
        """Gives each of the named variants all its trials on every problem."""
        trials = [(name, number) for name in names for number in range(self.trials.count)]
        evidence = [Evidence(problem, self.variants) for problem in problems]
        self.stages.map(stage, lambda one: self._add_trials(one, trials), evidence, len(trials))
        return evidence

    def try_as_needed(self, problems: Sequence[Problem], most_calls: int | None) -> list[Evidence]:
        """Spends calls where variants disagree, taking the problems in their order. Those not reached are left out."""
        affordable(most_calls, 1, len(self.variants))
        evidence = [Evidence(problem, self.variants) for problem in problems]

        def run(jobs: list[Job]) -> None:
            trials = [(one, [(name, number) for name in names]) for one, names, number in jobs]
            self.stages.map("label", lambda job: self._add_trials(*job), trials, PROBE)

        spend(evidence, run, most_calls, self.trials.count)
        tried = [one for one in evidence if one.trials]
        if len(tried) < len(problems):
            log.warning("%d of %d problems were labelled; labels.max_calls=%s.", len(tried), len(problems), most_calls)
        return tried

    async def _add_trials(self, evidence: Evidence, trials: Sequence[tuple[str, int]]) -> None:
        attempts = await asyncio.gather(*(self.trials.attempt(evidence.problem, *trial) for trial in trials))
        for (name, _), attempt in zip(trials, attempts, strict=True):
            evidence.add_attempt(name, attempt)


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
