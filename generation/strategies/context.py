"""What a strategy may use to make its plan, and the plans that several strategies have in common."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property

from generation.paraphrasing.paraphrase import Paraphrase
from generation.paraphrasing.paraphraser import Paraphraser
from generation.problems import Problem
from generation.strategies.attempt import Plan, Question
from generation.strategies.policy import Policy, StopRule
from generation.strategies.strategy import together
from generation.strategies.trained import TrainedModels
from generation.strategies.trials import Trials
from generation.tasks import Variants


@dataclass(frozen=True)
class Context:
    n: int  # how many variants or samples to use
    variant: str | None  # the one in the strategy's name, as in same_type:SBS
    variants: Variants
    ranking: Sequence[str]  # every variant, best first; its first n are the fixed list
    policy: Policy  # what tuning chose for this strategy
    seed: int
    trained: TrainedModels
    trials: Trials
    paraphraser: Callable[[], Paraphraser]

    @cached_property
    def fixed_chances(self) -> dict[str, float]:
        return self.policy.calibrated(self._ranking_as_scores)

    @cached_property
    def fixed_order(self) -> list[str]:
        return self.policy.order(self._ranking_as_scores)

    @property
    def _ranking_as_scores(self) -> dict[str, float]:
        return {name: 1 - place / len(self.ranking) for place, name in enumerate(self.ranking)}

    async def paraphrases(self, problem: Problem, chosen: Sequence[str]) -> list[Paraphrase]:
        """A variant that is named twice gets two different paraphrases."""
        # They come in the variants' own order, so that one set of variants is one prompt and one cache entry.
        names = self.variants.in_order(chosen)
        made = await together([self.paraphraser().several(problem, name, chosen.count(name)) for name in names])
        return [paraphrase for own in made for paraphrase in own]

    async def after_original(self, problem: Problem, chosen: Sequence[str]) -> Plan:
        """One prompt that holds the original, and then a rewording for each chosen variant."""
        paraphrases = await self.paraphrases(problem, chosen)
        return Plan([Question(rewordings=usable(paraphrases))], paraphrases)

    def vote(self, questions: Sequence[Question], rule: StopRule | None = None) -> Plan:
        """One question, or several whose commonest answer wins, with no selector."""
        return Plan(questions, rule=rule, policy=self.policy, chances=self.fixed_chances)

    def in_waves(self, order: Sequence[str], chances: Mapping[str, float]) -> Plan:
        """Variants apart, in this order, until the policy's rule is met."""
        questions = apart(order[: self.n][: self.policy.most_calls])
        return Plan(questions, rule=self.policy.rule, policy=self.policy, chances=chances, is_cascade=True)


def apart(variants: Sequence[str]) -> list[Question]:
    return [Question(variant, named=True) for variant in variants]


def usable(paraphrases: Sequence[Paraphrase]) -> tuple[tuple[str, str], ...]:
    return tuple((one.type, one.text) for one in paraphrases if not one.fault)


def best_types(scores: Mapping[str, float], n: int, floor: float = 0.0) -> list[str]:
    """The n best-scored variants, best first, without those that score under `floor`."""
    return [name for name in sorted(scores, key=lambda name: -scores[name])[:n] if scores[name] >= floor]
