"""What held-out problems decide for a selector: its checkpoint, its number of paraphrases, and its policies."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from callbacks.solver_accuracy import SolverAccuracy
from evaluation.statistics import Scores, problem_means
from evaluation.tuning import tune_cascade, tune_route
from evaluation.variant_effects import outcome_tables
from generation.exports.record import ExportRecord
from generation.labelling.evidence import Evidence
from generation.problems.problem import Problem
from generation.runtime import Runtime
from generation.strategies.batch import attempt_all
from generation.strategies.catalogue import Catalogue
from generation.strategies.names import Name
from generation.strategies.strategy import Strategy
from generation.strategies.trained import KnownScores
from selector.data import SelectorData

KEPT_SHARES = (0.0, 0.2, 0.6)  # of the picks, cheapest first
FEWEST_PROBLEMS = 20
TOLERANCE = 0.005  # the accuracy that saving tokens may cost

ScoresById = Mapping[str, Mapping[str, float]]


def own_strategy(catalogue: Catalogue) -> Name:
    """The strategy that runs a selector: its picks in one prompt where they can share one, or else its first alone."""
    return Name("selector" if catalogue.shares_prompts else "route")


def strategy_for(runtime: Runtime, scores: ScoresById, record: ExportRecord) -> Strategy:
    catalogue = runtime.catalogue(selector=KnownScores(lambda problem: scores[problem.id], record))
    return catalogue.strategy(own_strategy(catalogue))


def selector_accuracy(runtime: Runtime, data: SelectorData) -> SolverAccuracy:
    """Logs the accuracy with the selector's picks, beside the original's and the fixed choice's."""
    problems = runtime.accept(data.val_problems, "data.val")
    return validation_callback(runtime, problems, lambda: ExportRecord(n=data.picks, ranking=data.ranking))


def validation_callback(
    runtime: Runtime, problems: Sequence[Problem], record: Callable[[], ExportRecord]
) -> SolverAccuracy:
    """`record` gives the ranking and the number of picks, which are known only once the labels are."""

    def baselines() -> list[Strategy]:
        catalogue = runtime.catalogue(selector=KnownScores(lambda problem: {}, record()))
        fixed_choice = Name(own_strategy(catalogue).facts.rivals[0])
        return [catalogue.strategy(name) for name in dict.fromkeys([catalogue.baseline, fixed_choice])]

    runs = runtime.config.validation.runs
    return SolverAccuracy(
        runtime.stages, problems, lambda scores: strategy_for(runtime, scores, record()), baselines, runs
    )


def choose_floor(runtime: Runtime, scores: ScoresById, record: ExportRecord, problems: Sequence[Problem]) -> float:
    """The highest score floor, and so the fewest paraphrases, that shows no sign of costing accuracy."""
    picked = np.sort([list(own.values()) for own in scores.values()])[:, -record.n :].ravel()
    # Just above a score, so that rounding on another device moves no pick across the floor.
    floors = [float(np.quantile(picked, 1 - share, method="lower")) + 1e-5 if share else 2.0 for share in KEPT_SHARES]

    def verdicts_at(floor: float) -> Scores:
        strategy = strategy_for(runtime, scores, replace(record, floor=floor))
        [made] = attempt_all(runtime.stages, "fewer paraphrases", [strategy], problems, runtime.config.runs)
        return np.array([[attempt.correct for attempt in runs] for runs in made], dtype=float)

    with_all = verdicts_at(0.0)
    for floor in floors:
        change = problem_means(verdicts_at(floor) - with_all)
        is_free = len(change) >= FEWEST_PROBLEMS and change.mean() - change.std() / np.sqrt(len(change)) >= -TOLERANCE
        if is_free and not runtime.config.dry_run:  # a dry run counts the calls for every floor
            return floor
    return 0.0


def tune_policies(evidence: Sequence[Evidence], scores: ScoresById, counts: Mapping[str, int]) -> dict[str, Any]:
    """The stored policies of route and the cascades. `scores` are for problems that the selector did not train on."""
    if any(one.given is not None for one in evidence):
        return {}  # such labels have no counts to replay
    rows = {id: [own[name] for name in evidence[0].variants] for id, own in scores.items()}
    first_trials = outcome_tables(evidence, rows, first_trials=True)
    policies = {
        "route": tune_route(outcome_tables(evidence, rows, first_trials=False)),
        "cascade": tune_cascade(first_trials, counts["cascade"]),
        "fixed_cascade": tune_cascade(replace(first_trials, scores=None), counts["fixed_cascade"]),
    }
    return {name: policy.to_stored() for name, policy in policies.items()}
