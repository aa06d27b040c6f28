"""Cross-fitting: every labelled problem is a test problem once, for a selector that was fitted on the others.

The ranking and the policies are chosen again for each fold too, so nothing that answers a problem has seen it.
"""

from collections.abc import Callable, Sequence
from dataclasses import replace

from configs import UserError
from evaluation.experiment import Experiment
from evaluation.measurement import Measurement, pooled
from generation.exports.record import ExportRecord, public_name
from generation.outcomes.table import Array, Outcomes
from generation.problems import Problem, overlapping
from generation.runtime import Runtime
from generation.selectors.base import FOLDS, Selector, folds_of
from generation.strategies import Catalogue, Name
from selector.validation import held_out_scores, known_scores

NOTE = (
    "These figures are cross-fitted: each problem was answered by a selector, a ranking and policies that were fitted "
    "without its fold. The export was then fitted on all the problems."
)


class CrossFitted(Experiment):
    """An experiment whose test is pooled from the folds. No problem is left to choose finalists on."""

    basis = "Its verdict allows for the choice among all the strategies, and is cross-fitted."

    def __init__(
        self, runtime: Runtime, selector: Selector, outcomes: Outcomes, fit: Callable[[Outcomes, ExportRecord], Array]
    ) -> None:
        """`fit` fits the selector on some outcomes, and writes what they decide into a record."""
        super().__init__(runtime.config, runtime.stages)
        self._folds: list[tuple[Catalogue, Sequence[Problem]]] = []
        if len(folds := folds_of(outcomes.problems, runtime.config.seed)) < FOLDS:
            raise UserError(f"cross_fit=true needs labelled problems from at least {FOLDS} groups.")
        for others, own in folds:
            record = replace(selector.record)
            fit(outcomes.of_rows(others), record)
            scores = known_scores(outcomes, held_out_scores(selector, outcomes, own), record)
            self._folds.append((runtime.catalogue(selector=scores), outcomes.of_rows(own).problems))
            self.overlapping |= overlapping(outcomes.of_rows(others).problems, outcomes.of_rows(own).problems)
        self.notes.append(NOTE)

    def _test(
        self, stage: str, catalogue: Catalogue, names: Sequence[Name], benchmark: str, problems: Sequence[Problem]
    ) -> list[Measurement]:
        """`catalogue` holds the export, which is recommended but not measured."""
        by_fold, benchmark = [], f"{public_name(self.config.data.train)}, cross-fitted"
        for number, (own, tested) in enumerate(self._folds, 1):
            own.thresholds = catalogue.thresholds
            by_fold.append(super()._test(f"test fold {number} of {FOLDS}", own, names, benchmark, tested))
        return [pooled(parts) for parts in zip(*by_fold, strict=True)]
