"""Chooses the policy of `route` and of the cascades by replaying them on outcomes that are already known."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import product
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from generation.strategies.policy import LIGHTEST_VOTE, ROUNDING, SUREST, Policy, Profile, StopRule

Array = NDArray[Any]

FEWEST_PROBLEMS = 31  # with fewer, nothing is tuned
DOUBT = 1.0  # the standard errors of support below which a selector's scores are ignored
LEANING = 0.5  # the standard errors by which `route` must beat one fixed pick
PRICES = (0.0, 0.005, 0.01, 0.02, 0.03, 0.05, 0.08, 0.12)
ROUTE_LOSS = 0.001  # the accuracy that `route` may expect to give up for fewer tokens
CALL_WORTH = 0.005  # the accuracy that the tokens of one average call are worth
CLEARLY = 1.5  # the standard errors by which a tuned cascade must beat the plain one
PLAIN_PRICE = 0.05  # a cascade can afford to begin with cheap variants, since it asks more when they disagree
CASCADE_PRICES = (0.0, 0.02, 0.05, 0.1)
VARIETIES = (0.0, 0.3)
VOTE_SLOPES = (0.0, 0.25, 0.5)
RULES = (StopRule(), *(StopRule(votes=0, lead=lead) for lead in (1.0, 1.25, 1.5, 1.75, 2.0, 2.5, 3.0)))
DEEPEST = 16  # calls that the search replays; nearly every vote is settled by then
KNOWN_SHARE = 0.8  # a cascade is replayed on a problem only if this share of its outcomes is known


@dataclass(frozen=True)
class Outcomes:
    """What each variant did on each problem. The arrays are problems by variants."""

    variants: list[str]
    scores: Array | None  # of a selector that was not trained on the problem; a row of NaN where there are none
    correct: Array  # from 0 to 1, or NaN where it is unknown
    answers: Array | None  # equal answers to a problem share a number, and -1 is no answer
    tokens: Array | None  # NaN where they are unknown
    groups: Sequence[Any] | Array  # related problems share a label


class Replay(NamedTuple):
    """What a cascade did on each problem."""

    correct: Array
    cost: Array  # in average calls


def tune_route(outcomes: Outcomes) -> Policy:
    """Calibrates the scores and prices the tokens. Unless its picks did better than one fixed pick, it makes that."""
    policy = _priced(calibrated(outcomes), outcomes)
    if not policy.trust:
        return policy
    fixed, scored = _priced(replace(policy, trust=0.0), outcomes), _rows(outcomes, _scored(outcomes))

    def worth(routing: Policy) -> Array:
        picked = np.arange(len(scored.correct)), _orders(routing, _chances(routing, scored), 1)[:, 0]
        return scored.correct[picked] - CALL_WORTH * _call_costs(routing, scored)[picked]

    return policy if support_of(np.nan_to_num(worth(policy) - worth(fixed)), scored.groups) > LEANING else fixed


def _priced(policy: Policy, outcomes: Outcomes) -> Policy:
    """The policy with the highest price on tokens that is expected to cost next to no accuracy."""
    if not policy.profiles:
        return policy
    chances, costs = _chances(policy, outcomes)[_scored(outcomes)], _costs(policy)

    def expected_accuracy(price: float) -> float:
        picks = (chances - price * costs).argmax(axis=1)
        return float(chances[np.arange(len(picks)), picks].mean())

    least = expected_accuracy(0.0) - ROUTE_LOSS
    return replace(policy, price=max(price for price in PRICES if expected_accuracy(price) >= least))


def tune_cascade(outcomes: Outcomes, most: int) -> Policy:
    """Searches orders, weights and rules for a cascade of at most `most` variants.

    One is kept only if it clearly beats the plain cascade, which asks until two answers agree.
    """
    plain = _priced(calibrated(outcomes), outcomes)
    usable = _scored(outcomes) & (np.isfinite(outcomes.correct).sum(axis=1) >= KNOWN_SHARE * len(outcomes.variants))
    if outcomes.answers is None or not plain.profiles or usable.sum() < FEWEST_PROBLEMS:
        return plain
    overlaps = _overlaps(outcomes)
    plain = replace(plain, price=max(plain.price, PLAIN_PRICE))
    plain = replace(
        plain, profiles={name: replace(one, overlap=overlaps[name]) for name, one in plain.profiles.items()}
    )
    outcomes, most = _rows(outcomes, usable), min(most, DEEPEST)

    baseline, groups = replay(plain, outcomes, most), np.unique(outcomes.groups, return_inverse=True)[1]

    def sure_gain(made: Replay) -> float:
        gains = np.bincount(groups, made.correct - baseline.correct - CALL_WORTH * (made.cost - baseline.cost))
        # One more problem that went the other way is assumed, or a few problems with equal outcomes would be proof.
        return float(gains.sum() - CLEARLY * np.sqrt(len(gains) * gains.var() + 1))

    gains = [(0.0, plain), *((sure_gain(made), policy) for policy, made in _candidates(plain, outcomes, most))]
    chosen = max(gains, key=lambda pair: pair[0])[1]
    if chosen.variety:
        return chosen
    return replace(chosen, profiles={name: replace(one, overlap={}) for name, one in chosen.profiles.items()})


def calibrated(outcomes: Outcomes) -> Policy:
    """A policy whose chances are the variants' accuracies, moved by the scores as far as the outcomes bear out."""
    known = np.isfinite(outcomes.correct)
    if known.any(axis=1).sum() < FEWEST_PROBLEMS:
        return Policy()
    accuracies, costs = accuracies_of(outcomes.correct), _mean_costs(outcomes)
    mean_scores, trust, difficulty_trust = np.zeros(len(accuracies)), 0.0, 0.0
    if outcomes.scores is not None:
        scored = _scored(outcomes)
        if scored.sum() < FEWEST_PROBLEMS:
            return Policy()
        mean_scores = outcomes.scores[scored].mean(axis=0)
        departures = np.where(known, outcomes.scores - mean_scores, np.nan)[scored]
        surprises, groups = (outcomes.correct - accuracies)[scored], np.asarray(outcomes.groups)[scored]
        shared, ease = known_mean(departures, axis=1)[:, None], known_mean(surprises, axis=1)[:, None]
        trust = _shrunk_slope(departures - shared, surprises - ease, groups)
        difficulty_trust = _shrunk_slope(shared, ease, groups)
    profiles = {
        name: Profile(float(accuracy), float(mean_score), float(cost))
        for name, accuracy, mean_score, cost in zip(outcomes.variants, accuracies, mean_scores, costs, strict=True)
    }
    return Policy(profiles=profiles, trust=trust, difficulty_trust=difficulty_trust)


def replay(policy: Policy, outcomes: Outcomes, most: int) -> Replay:
    """What a cascade with a calibrated policy does on each problem. An unknown outcome is a failed call."""
    chances = _chances(policy, outcomes)
    return _Votes(policy, outcomes, chances, _orders(policy, chances, most)).stopped_by(policy.rule)


def _candidates(plain: Policy, outcomes: Outcomes, most: int) -> Iterator[tuple[Policy, Replay]]:
    chances = _chances(plain, outcomes)
    for price, variety in product(CASCADE_PRICES, VARIETIES):
        ordering = replace(plain, price=price, variety=variety)
        orders = _orders(ordering, chances, most)
        for vote_slope in VOTE_SLOPES:
            weighing = replace(ordering, vote_slope=vote_slope)
            votes = _Votes(weighing, outcomes, chances, orders)
            for rule in RULES:
                # With equal weights, a lead of one would be `route` under another name.
                if vote_slope or max(rule.votes, rule.lead) > 1:
                    yield replace(weighing, rule=rule), votes.stopped_by(rule)


class _Votes:
    """The state of every problem's vote after each call, were all the calls made. The arrays are problems by calls."""

    def __init__(self, policy: Policy, outcomes: Outcomes, chances: Array, orders: Array) -> None:
        assert outcomes.answers is not None
        rows = np.arange(len(orders))
        asked = rows[:, None], orders
        correct = outcomes.correct[asked]
        answers = np.where(np.isfinite(correct), outcomes.answers[asked], -1)
        bounded = chances[asked].clip(1 - SUREST, SUREST)
        weights = np.maximum(LIGHTEST_VOTE, 1 + policy.vote_slope * np.log(bounded / (1 - bounded)))
        self.unasked = weights.sum(axis=1, keepdims=True) - weights.cumsum(axis=1)
        self.cost = _call_costs(policy, outcomes)[asked].cumsum(axis=1)
        self.leader, self.rival, self.correct = np.zeros((3, *orders.shape))

        totals = np.zeros(orders.shape)  # an answer's weight is kept at the call that first gave it
        for call in range(orders.shape[1]):
            first = (answers[:, : call + 1] == answers[:, [call]]).argmax(axis=1)
            totals[rows, first] += weights[:, call] * (answers[:, call] >= 0)
            so_far = totals[:, : call + 1].copy()
            winners = (so_far + ROUNDING >= so_far.max(axis=1, keepdims=True)).argmax(axis=1)
            self.leader[:, call] = so_far[rows, winners]
            self.correct[:, call] = np.where(self.leader[:, call] > 0, correct[rows, winners], 0.0)
            so_far[rows, winners] = 0.0
            self.rival[:, call] = so_far.max(axis=1)

    def stopped_by(self, rule: StopRule) -> Replay:
        settled = rule.settled(self.leader, self.rival, self.unasked) & (self.leader > 0)
        settled[:, -1] = True
        last = np.arange(len(settled)), settled.argmax(axis=1)
        return Replay(self.correct[last], self.cost[last])


def _chances(policy: Policy, outcomes: Outcomes) -> Array:
    """`Policy.chances`, for all problems at once."""
    profiles = policy.profiles.values()
    scores = np.zeros(outcomes.correct.shape) if outcomes.scores is None else outcomes.scores
    departures = scores - [profile.mean_score for profile in profiles]
    shared = departures.mean(axis=1, keepdims=True)
    accuracies = np.array([profile.accuracy for profile in profiles])
    return accuracies + policy.trust * (departures - shared) + policy.difficulty_trust * shared


def _orders(policy: Policy, chances: Array, most: int) -> Array:
    """The first `most` of `Policy.order` for all problems at once, as column numbers."""
    profiles = policy.profiles
    repeats = np.array([[profile.overlap.get(name, 0.0) for name in profiles] for profile in profiles.values()])
    worth, overlap = chances - policy.price * _costs(policy), np.zeros(chances.shape)
    columns = []
    for _ in range(min(most, len(profiles))):
        columns.append((worth - policy.variety * overlap).argmax(axis=1))
        worth[np.arange(len(worth)), columns[-1]] = -np.inf
        overlap = np.maximum(overlap, repeats[columns[-1]])
    return np.stack(columns, axis=1)


def accuracies_of(correct: Array) -> Array:
    """Each variant's accuracy, allowing for how hard the problems were on which it was tried."""
    overall = known_mean(correct.ravel(), axis=0)
    tries = np.isfinite(correct).sum(axis=0)
    advantages = np.zeros(correct.shape[1])
    for _ in range(10):
        ease = known_mean(correct - advantages, axis=1)[:, None]
        # One more try with no advantage keeps a variant that was hardly tried near the others.
        advantages = np.nansum(correct - ease, axis=0) / (tries + 1)
    return np.where(tries > 0, overall + advantages, 0.0).round(9)


def _mean_costs(outcomes: Outcomes) -> Array:
    """Each variant's mean tokens over the average variant's. Where they are unknown, a call costs 1."""
    means = np.zeros(len(outcomes.variants)) if outcomes.tokens is None else known_mean(outcomes.tokens, axis=0)
    return np.where(means > 0, means / means[means > 0].mean(), 1.0) if means.any() else np.ones(len(means))


def _costs(policy: Policy) -> Array:
    return np.array([profile.cost for profile in policy.profiles.values()])


def _call_costs(policy: Policy, outcomes: Outcomes) -> Array:
    """The cost of each single call, in average calls."""
    if outcomes.tokens is None or not np.nansum(outcomes.tokens):
        return np.broadcast_to(_costs(policy), outcomes.correct.shape)
    return np.where(np.isfinite(outcomes.tokens), outcomes.tokens / np.nanmean(outcomes.tokens), _costs(policy))


def _overlaps(outcomes: Outcomes) -> dict[str, dict[str, float]]:
    """For each variant, the share of its wrong answers that each other variant gave too."""
    assert outcomes.answers is not None
    overlaps = {}
    for column, name in enumerate(outcomes.variants):
        answers = outcomes.answers[(outcomes.correct[:, column] < 0.5) & (outcomes.answers[:, column] >= 0)]
        shares = (answers == answers[:, [column]]).sum(axis=0) / (len(answers) + 1)
        overlaps[name] = dict(zip(outcomes.variants, shares.round(3).tolist(), strict=True))
        del overlaps[name][name]
    return overlaps


def _shrunk_slope(inputs: Array, outputs: Array, groups: Array) -> float:
    """The slope of a regression through zero, shrunk by its own noise, and zero unless it is clearly positive."""
    agreement, size = np.nansum(inputs * outputs, axis=1), np.nansum(inputs**2)
    support = support_of(agreement, groups)
    if support <= DOUBT or size < 1e-10:
        return 0.0
    return float(agreement.sum() / size * (1 - (DOUBT / support) ** 2))


def support_of(values: Array, groups: Sequence[Any] | Array) -> float:
    """By how many standard errors the sum of `values` is above zero. Groups are the independent units."""
    sums = np.bincount(np.unique(groups, return_inverse=True)[1], weights=values)
    return float(sums.sum() / max(np.sqrt(np.square(sums).sum()), 1e-12))


def known_mean(values: Array, axis: int) -> Array:
    """The mean of the known values, or zero where there are none."""
    return np.nansum(values, axis=axis) / np.maximum(np.isfinite(values).sum(axis=axis), 1)


def _scored(outcomes: Outcomes) -> Array:
    """Which problems have scores. Without a selector, all have the same."""
    if outcomes.scores is None:
        return np.ones(len(outcomes.correct), dtype=bool)
    return np.asarray(np.isfinite(outcomes.scores).all(axis=1))


def _rows(outcomes: Outcomes, kept: Array) -> Outcomes:
    def of(values: Any) -> Any:
        return None if values is None else np.asarray(values)[kept]

    return Outcomes(
        outcomes.variants,
        of(outcomes.scores),
        of(outcomes.correct),
        of(outcomes.answers),
        of(outcomes.tokens),
        of(outcomes.groups),
    )
