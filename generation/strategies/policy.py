"""How a selector's scores become calls: which variant to ask first, what its vote counts for, and when to stop.

Everything here is plain values, because a policy is stored in an export's record. evaluation.tuning chooses them.
"""

import math
from collections.abc import Mapping, Sequence
from dataclasses import asdict, dataclass, field, fields
from typing import Any

from configs.errors import UserError

SUREST = 0.98  # no variant is taken to be right, or wrong, more often than this
LIGHTEST_VOTE = 0.05  # an unreliable answer still beats no answer
ROUNDING = 1e-9  # sums of weights that differ by less are equal


@dataclass(frozen=True)
class StopRule:
    """When the leading answer has enough votes, and is far enough ahead of its closest rival, to stop asking."""

    votes: float = 2.0
    lead: float = 0.0
    ratio: float = 1.0  # the leader needs this many times its rival's votes, and `lead` more

    def settled(self, leader: Any, rival: Any, unasked: Any) -> Any:
        """Whether to stop, given the summed weights of the leader, its rival and the calls not yet made.

        These may be numbers or arrays, so that tuning replays this very rule on many problems at once.
        """
        convincing = (leader + ROUNDING >= self.votes) & (leader + ROUNDING >= rival * self.ratio + self.lead)
        return convincing | (leader - ROUNDING > rival + unasked)

    def next_wave(self, answers: Sequence[int | None], weights: Sequence[float]) -> int:
        """The fewest further calls that could settle the vote, or 0 when it is time to stop.

        `answers` holds the class of each answer so far, or None for a call that gave no answer.
        `weights` has an entry for every call that could be made, in order.
        """
        leader, rival, *_ = [*sorted(_totals(answers, weights).values(), reverse=True), 0.0, 0.0]
        further = weights[len(answers) :]
        unasked = sum(further)
        for calls, weight in enumerate(further):
            if leader > 0 and self.settled(leader, rival, unasked):
                return calls
            # The vote is settled soonest if every further answer agrees with the leader.
            leader, unasked = leader + weight, unasked - weight
        return len(further)


# Samples of one prompt repeat their mistakes, so once they disagree it takes 4 to 1, 5 to 2 or 7 to 3.
SAMPLE_RULE = StopRule(lead=2.0, ratio=1.5)


def winner(answers: Sequence[int | None], weights: Sequence[float]) -> int | None:
    """The index of the first call whose answer has the most weight, or None if no call gave an answer."""
    totals = _totals(answers, weights)
    most = max(totals.values(), default=0.0)
    return next((answers.index(answer) for answer, total in totals.items() if total + ROUNDING >= most), None)


def _totals(answers: Sequence[int | None], weights: Sequence[float]) -> dict[int, float]:
    """The summed weight of each answer, in the order in which the answers first came."""
    totals: dict[int, float] = {}
    for answer, weight in zip(answers, weights, strict=False):
        if answer is not None:
            totals[answer] = totals.get(answer, 0.0) + weight
    return totals


@dataclass(frozen=True)
class Profile:
    """What the training problems showed of one variant."""

    accuracy: float
    mean_score: float = 0.0  # the selector's, from which its departures are measured
    cost: float = 1.0  # its mean tokens, as a multiple of the average variant's
    overlap: dict[str, float] = field(default_factory=dict)  # how often another variant repeats its wrong answers


@dataclass(frozen=True)
class Policy:
    """The choices that turn scores into calls. The default asks by score and stops when two answers agree."""

    rule: StopRule = StopRule()
    profiles: dict[str, Profile] = field(default_factory=dict)
    trust: float = 0.0  # how far a score that is unusually high, beside the other variants', raises a chance
    difficulty_trust: float = 0.0  # how far scores that are all unusually high raise every chance
    price: float = 0.0  # the chance of being right that is worth as much as the tokens of an average call
    variety: float = 0.0  # how far a variant is put back for repeating the mistakes of one asked before it
    vote_slope: float = 0.0  # how far a vote's weight rises with the log-odds that it is right

    def chances(self, scores: Mapping[str, float]) -> dict[str, float]:
        """Each variant's estimated chance of being right. It may stray a little outside 0 to 1."""
        if not self._knows(scores):
            return dict(scores)
        departures = {name: score - self.profiles[name].mean_score for name, score in scores.items()}
        shared = sum(departures.values()) / len(departures)
        return {
            name: self.profiles[name].accuracy + self.trust * (departure - shared) + self.difficulty_trust * shared
            for name, departure in departures.items()
        }

    def order(self, scores: Mapping[str, float]) -> list[str]:
        """The variants, with the first to ask first. Ties keep the order of `scores`."""
        if not self._knows(scores):
            return sorted(scores, key=lambda name: -scores[name])
        worth = {name: chance - self.price * self.profiles[name].cost for name, chance in self.chances(scores).items()}
        overlap = dict.fromkeys(worth, 0.0)  # of each variant that is left, with the most similar one before it
        order = []
        while overlap:
            order.append(max(overlap, key=lambda name: worth[name] - self.variety * overlap[name]))
            repeats = self.profiles[order[-1]].overlap
            overlap = {name: max(most, repeats.get(name, 0.0)) for name, most in overlap.items() if name != order[-1]}
        return order

    def weights(self, order: Sequence[str], scores: Mapping[str, float]) -> list[float]:
        """What the vote of each variant in `order` counts for. One that is right half the time counts for 1."""
        chances = self.chances(scores)
        bounded = [min(max(chances[name], 1 - SUREST), SUREST) for name in order]
        return [max(LIGHTEST_VOTE, 1 + self.vote_slope * math.log(chance / (1 - chance))) for chance in bounded]

    def to_stored(self) -> dict[str, Any]:
        return asdict(self)

    @classmethod
    def from_stored(cls, stored: Mapping[str, Any]) -> "Policy":
        """Reads what `to_stored` wrote. Every value is checked, because an export may come from anyone."""
        try:
            profiles = {
                name: Profile(
                    overlap={other: _finite(share) for other, share in profile.get("overlap", {}).items()},
                    **_numbers(Profile, profile),
                )
                for name, profile in stored.get("profiles", {}).items()
            }
            return cls(StopRule(**_numbers(StopRule, stored.get("rule", {}))), profiles, **_numbers(cls, stored))
        except (AttributeError, OverflowError, TypeError, ValueError) as error:
            raise UserError(f"The export's policy is damaged ({error}). Export the checkpoint again.") from None

    def _knows(self, scores: Mapping[str, float]) -> bool:
        return bool(scores) and scores.keys() <= self.profiles.keys()


def _numbers(kind: type, stored: Mapping[str, Any]) -> dict[str, float]:
    """The stored values of a dataclass's float fields."""
    names = {known.name for known in fields(kind) if known.type is float}
    return {name: _finite(value) for name, value in stored.items() if name in names}


def _finite(value: Any) -> float:
    if not isinstance(value, int | float) or not math.isfinite(value):
        raise ValueError(f"{value!r:.40} is not a finite number")
    return float(value)
