"""Gathers evidence: has the solver attempt each wording of each problem, and counts what it gets right."""

import asyncio
import logging
import random
from collections.abc import Sequence

from configs.errors import UserError
from generation.labelling.evidence import Evidence
from generation.llm.model import LanguageModel
from generation.paraphrasing.stage import paraphrase_all, require_usable, save_paraphrases
from generation.paraphrasing.types import CODES, ORIGINAL
from generation.problems.problem import Problem
from generation.runtime import Runtime
from generation.strategies.planners import always, paraphrased, samples, without_original
from generation.strategies.strategy import Attempt, Strategy

log = logging.getLogger("parasolve")

WORDINGS = (ORIGINAL, *CODES)
# Trials take sample numbers that no evaluation reaches, so a choice is never scored on the replies behind it.
FIRST_TRIAL = 1_000_000


class Labeller:
    def __init__(self, runtime: Runtime, solver: LanguageModel) -> None:
        self._trials = runtime.config.labels.trials
        planners = {code: paraphrased(runtime.paraphraser, always([code]), without_original) for code in CODES}
        self._strategies = {
            wording: Strategy(wording, planner, solver, runtime.grader)
            for wording, planner in ({ORIGINAL: samples(1)} | planners).items()
        }

    async def attempt(self, problem: Problem, wording: str, trial: int) -> Attempt:
        return await self._strategies[wording].attempt(problem, FIRST_TRIAL + trial)

    async def add_trials(self, evidence: Evidence, trials: Sequence[tuple[str, int]]) -> None:
        attempts = await asyncio.gather(*(self.attempt(evidence.problem, *trial) for trial in trials))
        for (wording, _), attempt in zip(trials, attempts, strict=True):
            if attempt.correct is not None:
                if wording not in evidence.trials and attempt.leaked:
                    evidence.leaks.append(wording)
                evidence.add(wording, attempt.correct)

    async def every_type(self, problem: Problem, wordings: Sequence[str] = CODES) -> Evidence:
        evidence = Evidence(problem)
        await self.add_trials(evidence, [(wording, n) for wording in wordings for n in range(self._trials)])
        return evidence


def gather_evidence(runtime: Runtime, problems: Sequence[Problem]) -> list[Evidence]:
    """Paraphrases the problems, saves the paraphrases, and has the solver try them."""
    calls_each = len(WORDINGS) * runtime.config.labels.trials
    problems = _affordable(runtime, problems, calls_each)
    runtime.paraphraser.writer.needed_next.append(runtime.solver)
    entries = paraphrase_all(runtime, problems)
    save_paraphrases(runtime, entries)
    require_usable(entries)
    runtime.free_all_but(runtime.solver)
    labeller = Labeller(runtime, runtime.solver)
    return runtime.map("label", lambda problem: labeller.every_type(problem, WORDINGS), problems, calls_each)


def _affordable(runtime: Runtime, problems: Sequence[Problem], calls_each: int) -> Sequence[Problem]:
    budget = runtime.config.labels.max_calls
    if budget is None or budget >= calls_each * len(problems):
        return problems
    if budget < calls_each:
        raise UserError(f"labels.max_calls={budget} is too few: one problem takes {calls_each} calls.")
    log.warning("labels.max_calls=%d covers %d of %d problems.", budget, budget // calls_each, len(problems))
    # A prefix of one shuffle, so that a larger budget reuses every call of a smaller one.
    shuffled = random.Random(runtime.config.seed).sample(list(problems), len(problems))
    return shuffled[: budget // calls_each]
