"""The solver-accuracy callback, set up for a selector."""

from collections.abc import Mapping, Sequence
from typing import Any

from callbacks.solver_accuracy import SolverAccuracy
from generation.problems.problem import Problem
from generation.runtime import Runtime
from generation.strategies.catalogue import Catalogue
from generation.strategies.names import Name
from generation.strategies.strategy import Strategy
from selector.data import SelectorData


def strategy_for(runtime: Runtime, picks: Mapping[str, Any]) -> Strategy:
    """The selector strategy, with its picks already made."""

    async def choose(problem: Problem, run: int) -> Sequence[str]:
        return picks[problem.id]

    catalogue = Catalogue(runtime, runtime.solver)
    return catalogue.assemble("selector", catalogue.augmented(choose))


def selector_accuracy(runtime: Runtime, data: SelectorData) -> SolverAccuracy:
    """Logs the accuracy with the selector's picks, beside the original's and the fixed list's."""

    def baselines() -> list[Strategy]:
        catalogue = Catalogue(runtime, runtime.solver)
        catalogue.ranking = data.ranking
        return [catalogue.strategy(Name("original")), catalogue.strategy(Name("top_n"))]

    return SolverAccuracy(runtime, data.val_problems, lambda picks: strategy_for(runtime, picks), baselines)
