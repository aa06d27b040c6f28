"""Solvers whose true chance of success is known, for benchmarks.validation_cache."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray
from scipy.special import expit

from generation.problems.problem import Problem
from tests.worlds import CODES

Array = NDArray[np.float64]


@dataclass(frozen=True)
class Kind:
    """Standard deviations, in logits."""

    difficulty: float = 2.5  # between problems; wide, so that many are always or never solved
    overall: float = 0.0  # between types, the same for every problem
    by_group: float = 0.0  # between types, within a subject or a level
    luck: float = 0.3  # of each single paraphrase: lasting, and not to be learned from the problem
    group: str = "subject"
    adds_up: bool = False  # five paraphrases have the sum of their effects, not the mean
    added_gain: float = 0.3  # from having paraphrases in the prompt at all


class World:
    def __init__(self, kind: Kind, problems: Sequence[Problem], seed: int) -> None:
        self.kind, self.random = kind, np.random.default_rng(seed)
        groups = np.unique([str(getattr(problem, kind.group)) for problem in problems], return_inverse=True)[1]
        shape = (len(problems), len(CODES))
        self._ease = self.random.normal(-0.7, kind.difficulty, len(problems))
        self._effects = (
            self.random.normal(0, kind.overall, len(CODES))
            + self.random.normal(0, kind.by_group, (groups.max() + 1, len(CODES)))[groups]
        )
        self._effects += self.random.normal(0, kind.luck, shape)

    def original(self, rows: NDArray[np.intp]) -> Array:
        return expit(self._ease[rows])

    def alone(self) -> Array:
        """The chance for each problem and type, with the paraphrase in place of the original."""
        return expit(self._ease[:, None] + self._effects)

    def augmented(self, rows: NDArray[np.intp], picks: NDArray[np.intp]) -> Array:
        effects = self._effects[rows[:, None], picks]
        return expit(
            self._ease[rows] + self.kind.added_gain + (effects.sum(1) if self.kind.adds_up else effects.mean(1))
        )
