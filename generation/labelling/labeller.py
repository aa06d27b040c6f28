"""Gathers evidence: has the solver attempt each wording of each problem, and counts what it gets right."""

import asyncio
import logging
import random
from collections.abc import Sequence

from configs.errors import UserError
from configs.schema import Config
from generation.labelling.evidence import Evidence
from generation.labelling.spending import PROBE, Job, spend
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
                # In a dry run the types disagree on every problem, so that the count of calls is a bound.
                evidence.add(
                    wording, len(evidence.trials) % 2 if attempt.replies[0].is_placeholder else attempt.correct
                )

    async def every_type(self, problem: Problem, wordings: Sequence[str] = CODES) -> Evidence:
        evidence = Evidence(problem)
        await self.add_trials(evidence, [(wording, n) for wording in wordings for n in range(self._trials)])
        return evidence


def gather_evidence(runtime: Runtime, problems: Sequence[Problem]) -> list[Evidence]:
    """Paraphrases the problems, saves the paraphrases, and has the solver try them."""
    runtime.paraphraser.writer.needed_next.append(runtime.solver)
    labeller = Labeller(runtime, runtime.solver)
    if runtime.config.labels.scheme == "advantage":
        return _gather_as_needed(runtime, labeller, problems)
    calls_each = len(WORDINGS) * runtime.config.labels.trials
    affordable = _how_many(runtime.config, len(problems), calls_each)
    if affordable < len(problems):
        problems = shuffled(problems, runtime.config.seed)[:affordable]
    entries = paraphrase_all(runtime, problems)
    save_paraphrases(runtime, entries)
    require_usable(entries)
    runtime.stages.run(runtime.models.free_all_but(runtime.solver))
    return runtime.stages.map("label", lambda problem: labeller.every_type(problem, WORDINGS), problems, calls_each)


def shuffled(problems: Sequence[Problem], seed: int) -> list[Problem]:
    """Budgets and pilots take a prefix of this, so that a larger run reuses the calls of a smaller."""
    return random.Random(seed).sample(list(problems), len(problems))


def _gather_as_needed(runtime: Runtime, labeller: Labeller, problems: Sequence[Problem]) -> list[Evidence]:
    """A paraphrase is written only when the solver is about to try it."""
    config = runtime.config
    _how_many(config, 1, len(CODES))
    evidence = {problem.id: Evidence(problem) for problem in shuffled(problems, config.seed)}

    def run(jobs: list[Job]) -> None:
        trials = [(one, [(code, trial) for code in codes]) for one, codes, trial in jobs]
        runtime.stages.map("label", lambda job: labeller.add_trials(*job), trials, PROBE)

    spend(list(evidence.values()), run, config.labels.max_calls, config.labels.trials)
    entries = [(problem, paraphrase) for problem in problems for paraphrase in runtime.paraphraser.made_for(problem)]
    save_paraphrases(runtime, entries)
    require_usable(entries)
    tried = [evidence[problem.id] for problem in problems if evidence[problem.id].trials]
    if len(tried) < len(problems):
        log.warning(
            "%d of %d problems were labelled; labels.max_calls=%s.", len(tried), len(problems), config.labels.max_calls
        )
    return tried


def _how_many(config: Config, wanted: int, calls_each: int) -> int:
    budget = config.labels.max_calls
    if budget is None or budget >= calls_each * wanted:
        return wanted
    if budget < calls_each:
        raise UserError(f"labels.max_calls={budget} is too few: one problem takes {calls_each} calls.")
    log.warning("labels.max_calls=%d covers %d of %d problems.", budget, budget // calls_each, wanted)
    return budget // calls_each
