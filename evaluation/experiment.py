"""Runs strategies on a set of problems."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from itertools import product

import numpy as np

from evaluation.statistics import Scores
from generation.exports import Record, fingerprints
from generation.problems.problem import Problem
from generation.runtime import Runtime
from generation.strategies.catalogue import USE_THE_FIXED_LIST, Catalogue
from generation.strategies.names import Name
from generation.strategies.strategy import Attempt, Strategy


@dataclass
class Outcome:
    """One strategy's attempts, for one solver and benchmark."""

    solver: str
    benchmark: str
    name: Name
    n: int | None
    attempts: list[list[Attempt]]  # problems by runs
    flags: list[str] = field(default_factory=list)

    def table(self, value: Callable[[Attempt], float | None]) -> Scores:
        return np.array([[value(attempt) for attempt in runs] for runs in self.attempts], dtype=float)

    @cached_property
    def scores(self) -> Scores:
        return self.table(lambda attempt: attempt.correct)

    @cached_property
    def unanswered(self) -> Scores:
        """Attempts with no answer to read, or with a reply that was cut off."""
        return self.table(lambda attempt: attempt.answer is None or attempt.cut_off)

    @cached_property
    def leaked(self) -> Scores:
        return self.table(lambda attempt: attempt.leaked)


def attempt_all(
    runtime: Runtime, stage: str, strategies: Sequence[Strategy], problems: Sequence[Problem], runs: int
) -> list[list[list[Attempt]]]:
    """Attempts by strategy, problem and run."""
    jobs = list(product(strategies, problems, range(runs)))
    # All the wording first: models that take turns on one device would each get scraps of batches.
    plans = runtime.map(stage, lambda job: job[0].plan(*job[1:]), jobs)
    planned = [(*job, plan) for job, plan in zip(jobs, plans, strict=True)]
    attempts = iter(runtime.map(stage, lambda job: job[0].carry_out(*job[1:]), planned))
    return [[[next(attempts) for _ in range(runs)] for _ in problems] for _ in strategies]


def run_experiment(
    catalogue: Catalogue, names: Sequence[Name], benchmark: str, problems: Sequence[Problem]
) -> list[Outcome]:
    runtime, solver = catalogue.runtime, catalogue.solver_name
    strategies = [catalogue.strategy(name) for name in names]
    attempts = attempt_all(runtime, f"test on {benchmark}", strategies, problems, runtime.config.runs)
    seen = set(fingerprints(problems))
    return [
        Outcome(solver, benchmark, name, catalogue.count(name), made, _flags(catalogue, name, strategy, seen))
        for name, strategy, made in zip(names, strategies, attempts, strict=True)
    ]


def _flags(catalogue: Catalogue, name: Name, strategy: Strategy, seen: set[str]) -> list[str]:
    record = catalogue.selector.record if name.method == "selector" else Record()
    uses_list = name.method in USE_THE_FIXED_LIST and name.type is None
    roles = {
        "chose the list": catalogue.ranked_on if uses_list else [],
        "were trained on": record.trained_on,
        "chose the checkpoint": record.validated_on,
    }
    shared = {role: len(seen.intersection(used)) for role, used in roles.items()}
    flags = [f"{count} of these problems {role}" for role, count in shared.items() if count]
    return ["hindsight bound", *flags] if strategy.hindsight else flags
