"""Runs strategies on a set of problems."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from functools import cached_property

import numpy as np

from evaluation.statistics import Scores
from generation.exports import fingerprints
from generation.problems.problem import Problem
from generation.strategies.attempts import attempt_all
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


def run_experiment(
    catalogue: Catalogue, names: Sequence[Name], benchmark: str, problems: Sequence[Problem]
) -> list[Outcome]:
    runtime, solver = catalogue.runtime, catalogue.solver_name
    strategies = [catalogue.strategy(name) for name in names]
    for retriever in {name.retriever for name in names if name.retriever}:
        catalogue.trained.retriever(retriever).bar(problems)
    attempts = attempt_all(runtime, f"test on {benchmark}", strategies, problems, runtime.config.runs)
    seen = set(fingerprints(problems))
    return [
        Outcome(solver, benchmark, name, catalogue.count(name), made, _flags(catalogue, name, strategy, seen))
        for name, strategy, made in zip(names, strategies, attempts, strict=True)
    ]


def _flags(catalogue: Catalogue, name: Name, strategy: Strategy, seen: set[str]) -> list[str]:
    records = catalogue.trained.records(name)
    uses_list = name.method in USE_THE_FIXED_LIST and name.type is None
    roles = {
        "chose the list": catalogue.ranked_on if uses_list else [],
        "were trained on": [one for record in records for one in record.trained_on],
        "chose the checkpoint": [one for record in records for one in record.validated_on],
    }
    shared = {role: len(seen.intersection(used)) for role, used in roles.items()}
    flags = [f"{count} of these problems {role}" for role, count in shared.items() if count]
    return ["hindsight bound", *flags] if strategy.hindsight else flags
