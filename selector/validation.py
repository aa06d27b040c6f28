"""What the solver is asked about validation problems: during training, and to settle the number of paraphrases."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from callbacks.solver_accuracy import SolverAccuracy
from evaluation.statistics import Scores, problem_means
from generation.problems.problem import Problem
from generation.runtime import Runtime
from generation.strategies.attempts import attempt_all
from generation.strategies.catalogue import Catalogue
from generation.strategies.names import Name
from generation.strategies.selecting import Selector, best_types
from generation.strategies.strategy import Strategy
from selector.data import SelectorData

KEPT_SHARES = (0.0, 0.2, 0.6)  # of the picks, cheapest first
FEWEST_PROBLEMS = 20
TOLERANCE = 0.005  # the accuracy that saving tokens may cost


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


def choose_floor(runtime: Runtime, selector: Selector, problems: Sequence[Problem]) -> float:
    """The highest score floor, and so the fewest paraphrases, that shows no sign of costing accuracy."""
    n, scores = selector.record.n, selector.scores([problem.text for problem in problems])
    picked = np.sort(scores)[:, -n:].ravel()
    # Just above a score, so that rounding on another device moves no pick across the floor.
    floors = [float(np.quantile(picked, 1 - share, method="lower")) + 1e-5 if share else 2.0 for share in KEPT_SHARES]

    def scores_at(floor: float) -> Scores:
        picks = {problem.id: best_types(row, n, floor) for problem, row in zip(problems, scores, strict=True)}
        [made] = attempt_all(
            runtime, "fewer paraphrases", [strategy_for(runtime, picks)], problems, runtime.config.runs
        )
        return np.array([[attempt.correct for attempt in runs] for runs in made], dtype=float)

    with_all = scores_at(0.0)
    for floor in floors:
        change = problem_means(scores_at(floor) - with_all)
        if len(change) >= FEWEST_PROBLEMS and change.mean() - change.std() / np.sqrt(len(change)) >= -TOLERANCE:
            return floor
    return 0.0
