"""How often the solver answered a problem under each wording: the counts behind every label."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from statistics import fmean

from generation.paraphrasing.types import CODES, ORIGINAL, PAPER_RANKING
from generation.problems.problem import Problem

UNIFORM_WEIGHT = 0.05  # a problem that is always or never solved says next to nothing about types


@dataclass(slots=True)
class Evidence:
    """Keyed by type code or "original". A wording with no graded attempt is unknown, not wrong."""

    problem: Problem
    correct: dict[str, int] = field(default_factory=dict)
    trials: dict[str, int] = field(default_factory=dict)
    leaks: list[str] = field(default_factory=list)  # types whose paraphrase states the answer
    given: list[str] | None = None  # labels from a file that has no counts

    def add(self, wording: str, correct: int, trials: int = 1) -> None:
        self.correct[wording] = self.correct.get(wording, 0) + correct
        self.trials[wording] = self.trials.get(wording, 0) + trials

    def rate(self, wording: str) -> float:
        return self.correct[wording] / self.trials[wording]

    @property
    def tried(self) -> list[str]:
        return [code for code in CODES if self.trials.get(code)]

    @property
    def variance(self) -> float:
        """p(1 - p) over the attempts at all types: how much one more attempt can tell."""
        rate = sum(self.correct[code] for code in self.tried) / max(1, sum(self.trials[code] for code in self.tried))
        return rate * (1 - rate)

    @property
    def is_uniform(self) -> bool:
        """Every type was always right, or always wrong."""
        return self.given is None and self.variance == 0

    def weights(self) -> list[float]:
        """How much each type's advantage counts, in taxonomy order."""
        if self.given is not None:
            return [1.0] * len(CODES)
        scale = UNIFORM_WEIGHT if self.is_uniform else 1.0
        return [scale * self.trials.get(code, 0) for code in CODES]

    def advantages(self) -> dict[str, float]:
        """Each tried type's success rate less the problem's mean over types."""
        rates = {code: self.rate(code) for code in self.tried}
        if self.given is not None:
            rates = {code: float(code in self.given) for code in CODES}
        mean = fmean(rates.values()) if rates else 0.0
        return {code: rate - mean for code, rate in rates.items()}

    def best(self, n: int, ranking: Sequence[str]) -> list[str]:
        """The n types with the best rate. Ties go by `ranking`."""
        return sorted(self.tried, key=lambda code: (-self.rate(code), ranking.index(code)))[:n]

    def improved(self) -> list[str]:
        if not self.trials.get(ORIGINAL):
            return []
        return [code for code in self.tried if self.rate(code) > self.rate(ORIGINAL)]


def mean_advantages(evidence: Iterable[Evidence]) -> dict[str, float]:
    """Within problems, so that a type which fails its checks on the hard ones gains nothing by it."""
    sums, weights = dict.fromkeys(CODES, 0.0), dict.fromkeys(CODES, 0.0)
    for one in evidence:
        advantages = one.advantages()
        for code, weight in zip(CODES, one.weights(), strict=True):
            sums[code] += weight * advantages.get(code, 0.0)
            weights[code] += weight
    return {code: sums[code] / weights[code] for code in CODES if weights[code]}


def rank_types(evidence: Iterable[Evidence]) -> list[str]:
    """All twelve, best first: its first n are the fixed list."""
    means = mean_advantages(evidence)
    return sorted(PAPER_RANKING, key=lambda code: -round(means.get(code, -1.0), 9))
