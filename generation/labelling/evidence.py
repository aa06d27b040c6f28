"""How often the solver answered a problem under each variant: the counts behind every label."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from statistics import fmean

from generation.problems.problem import Problem
from generation.strategies.attempt import Attempt
from generation.tasks.variants import ORIGINAL, Variants

UNIFORM_WEIGHT = 0.05  # a problem that is always or never solved says next to nothing about variants


@dataclass(slots=True)
class Evidence:
    """Its counts are keyed by a variant's name or "original". One with no graded attempt is unknown, not wrong."""

    problem: Problem
    variants: Variants
    correct: dict[str, int] = field(default_factory=dict)
    trials: dict[str, int] = field(default_factory=dict)
    leaks: list[str] = field(default_factory=list)  # variants whose paraphrase states the answer
    given: list[str] | None = None  # labels from a file that has no counts
    tokens: dict[str, int] = field(default_factory=dict)  # summed over the trials, paraphrasing included
    # The first trial's answer and whether it was right, on which a cascade can be replayed.
    first: dict[str, tuple[str | None, bool]] = field(default_factory=dict)

    def add(self, variant: str, correct: int, trials: int = 1) -> None:
        self.correct[variant] = self.correct.get(variant, 0) + correct
        self.trials[variant] = self.trials.get(variant, 0) + trials

    def add_attempt(self, variant: str, attempt: Attempt) -> None:
        if attempt.correct is None:
            return
        if variant not in self.first:
            self.first[variant] = (
                attempt.answer and "".join(attempt.answer.casefold().split())[-200:],
                attempt.correct,
            )
            if attempt.leaked:
                self.leaks.append(variant)
        self.tokens[variant] = self.tokens.get(variant, 0) + attempt.usage.tokens
        # In a dry run the variants disagree on every problem, so that the count of calls is a bound.
        self.add(variant, len(self.trials) % 2 if attempt.replies[0].is_placeholder else attempt.correct)

    def rate(self, variant: str) -> float:
        return self.correct[variant] / self.trials[variant]

    @property
    def tried(self) -> list[str]:
        return [name for name in self.variants.names if self.trials.get(name)]

    @property
    def variance(self) -> float:
        """p(1 - p) over the attempts at all variants: how much one more attempt can tell."""
        tried = self.tried
        rate = sum(self.correct[name] for name in tried) / max(1, sum(self.trials[name] for name in tried))
        return rate * (1 - rate)

    @property
    def is_uniform(self) -> bool:
        """Whether every variant was always right, or every one always wrong."""
        return self.given is None and self.variance == 0

    def weights(self) -> list[float]:
        """How much each variant's advantage counts, in the variants' own order."""
        if self.given is not None:
            return [1.0] * len(self.variants)
        scale = UNIFORM_WEIGHT if self.is_uniform else 1.0
        return [scale * self.trials.get(name, 0) for name in self.variants.names]

    def advantages(self) -> dict[str, float]:
        """Each tried variant's success rate, less the mean of those rates on this problem."""
        rates = {name: self.rate(name) for name in self.tried}
        if self.given is not None:
            rates = {name: float(name in self.given) for name in self.variants.names}
        mean = fmean(rates.values()) if rates else 0.0
        return {name: rate - mean for name, rate in rates.items()}

    def best(self, n: int, ranking: Sequence[str]) -> list[str]:
        """The n variants with the best rate. Ties go by `ranking`."""
        return sorted(self.tried, key=lambda name: (-self.rate(name), ranking.index(name)))[:n]

    def improved(self) -> list[str]:
        """The variants that did better than the original."""
        if not self.trials.get(ORIGINAL):
            return []
        return [name for name in self.tried if self.rate(name) > self.rate(ORIGINAL)]


def mean_advantages(evidence: Iterable[Evidence]) -> dict[str, float]:
    """Each variant's mean advantage. It is taken within problems, so missing the hard ones gains a variant nothing."""
    sums: dict[str, float] = {}
    weights: dict[str, float] = {}
    for one in evidence:
        advantages = one.advantages()
        for name, weight in zip(one.variants.names, one.weights(), strict=True):
            sums[name] = sums.get(name, 0.0) + weight * advantages.get(name, 0.0)
            weights[name] = weights.get(name, 0.0) + weight
    return {name: sums[name] / weight for name, weight in weights.items() if weight}


def rank_variants(evidence: Sequence[Evidence]) -> list[str]:
    """Every variant, best first. The first n are the fixed list."""
    means = mean_advantages(evidence)
    return sorted(evidence[0].variants.default_ranking, key=lambda name: -round(means.get(name, -1.0), 9))
