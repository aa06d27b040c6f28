"""Cross-fitting: every labelled problem is a test problem once, for a selector that was fitted on the others.

The ranking and the policies are chosen again for each fold too, so nothing that answers a problem has seen it.
"""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from configs.errors import UserError
from evaluation.experiment import Experiment
from evaluation.measurement import measure
from evaluation.recommendation import recommend
from generation.exports.record import ExportRecord, public_name
from generation.labelling.evidence import rank_variants
from generation.problems.parts import Splits, overlap_notes, report_overlap
from generation.problems.problem import Problem
from generation.runtime import Runtime
from generation.strategies.catalogue import Catalogue
from generation.strategies.names import Name
from generation.strategies.trained import KnownScores
from selector.quick import Lessons
from selector.validation import tune_policies

FOLDS = 5
NOTE = (
    "These figures are cross-fitted: each problem was answered by a selector, a ranking and policies that were fitted "
    "without its fold. The export was then fitted on all the problems."
)


class Fold(NamedTuple):
    """Some problems, and a selector that was fitted without them."""

    problems: list[Problem]
    selector: KnownScores


def fit_folds(lessons: Lessons, record: ExportRecord) -> list[Fold]:
    """`record` is the export's, from which each fold's differs in what was learned."""
    numbers, folds = lessons.folds(FOLDS), []
    if numbers.max() + 1 < FOLDS:
        raise UserError(f"cross_fit=true needs labelled problems from at least {FOLDS} groups.")
    for number in range(FOLDS):
        others, own = (lessons.of_rows(np.flatnonzero(kept)) for kept in (numbers != number, numbers == number))
        head, held_out = others.fit()
        problems = [one.problem for one in own.evidence]
        unseen = {problem.fingerprint for problem in problems if problem.id not in lessons.seen}
        learned = replace(
            record,
            ranking=rank_variants(others.evidence),
            policies=tune_policies(others.evidence, held_out, record.counts),
            trained_on=[mark for mark in record.trained_on if mark not in unseen],
        )
        folds.append(Fold(problems, _known(own.by_id(head.scores(own.features)), learned)))
    rest = [problem for fold in folds[1:] for problem in fold.problems]
    report_overlap("the other folds", rest, "the first fold", folds[0].problems)
    return folds


def _known(scores: Mapping[str, Mapping[str, float]], record: ExportRecord) -> KnownScores:
    return KnownScores(lambda problem: scores[problem.id], record)


class CrossFitted(Experiment):
    """An experiment whose outcomes are pooled from the folds."""

    def __init__(self, runtime: Runtime, folds: Sequence[Fold]) -> None:
        super().__init__(runtime.config, runtime.stages)
        self._runtime, self._folds = runtime, folds

    def run_on_parts(self, catalogue: Catalogue, names: Sequence[Name], parts: Splits) -> None:
        """`catalogue` holds the export, which is recommended but not measured."""
        config = self._config
        by_fold = [
            measure(
                self._stages,
                f"test fold {number} of {len(self._folds)}",
                self._runtime.catalogue(selector=fold.selector),
                names,
                fold.problems,
                runs=config.runs,
                benchmark=f"{public_name(config.data.train)}, cross-fitted",
                on_settled=self._spool.take,
            )
            for number, fold in enumerate(self._folds, 1)
        ]
        self.outcomes += [
            replace(
                own[0],
                attempts=[runs for one in own for runs in one.attempts],
                flags=list(dict.fromkeys(f"in one fold, {flag}" for one in own for flag in one.flags)),
            )
            for own in zip(*by_fold, strict=True)
        ]
        first, *rest = (fold.problems for fold in self._folds)
        overlaps = overlap_notes([problem for problems in rest for problem in problems], first)
        self.notes += [NOTE, *(f"In the first fold, {note}" for note in overlaps), catalogue.describe_ranking()]
        candidates = [one for one in self.outcomes if not one.name.facts.hindsight and not one.name.other]
        finalists = [one.name for one in candidates if not one.is_baseline]
        if config.recommend and finalists:
            # No problem is left to choose finalists on, so the verdicts are corrected for all the candidates.
            basis = f"Its verdict allows for the choice among {len(candidates)} strategies, and is cross-fitted."
            chosen = recommend(finalists, candidates, config.budget.token_ratio, basis)
            self.recommend(catalogue, chosen, self._folds[0].problems[0].kind)
