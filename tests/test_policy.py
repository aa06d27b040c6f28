"""Stopping rules, orders and weights, and their tuning on known outcomes."""

import json
from dataclasses import replace
from itertools import product

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from configs.errors import UserError
from evaluation.tuning import Outcomes, replay, tune_cascade, tune_route
from generation.strategies.policy import SAMPLE_RULE, Policy, Profile, StopRule, winner


def ask(rule, answers, weights):
    """The answers that a cascade has seen when it stops."""
    seen = []
    while wave := rule.next_wave(seen, weights):
        seen = answers[: len(seen) + wave]
    return seen


def world(chances, *, scores=None, tokens=None, seed=0):
    """Outcomes drawn from known chances. The right answer is 0, and each variant has a wrong answer of its own."""
    problems, variants = chances.shape
    correct = (np.random.default_rng(seed).random(chances.shape) < chances).astype(float)
    answers = np.where(correct, 0, np.arange(1, variants + 1))
    tokens = None if tokens is None else np.tile(np.array(tokens, dtype=float), (problems, 1))
    return Outcomes([f"v{n}" for n in range(variants)], scores, correct, answers, tokens, list(range(problems)))


def by_name(*scores):
    return {f"v{n}": score for n, score in enumerate(scores)}


@pytest.mark.parametrize(
    ("answers", "wave"),
    [([], 2), ([0, 0], 0), ([0, 1], 1), ([0, None], 1), ([None, None], 2), ([0, 1, 0], 0), ([0, 1, 2, 3, 4], 0)],
)
def test_the_default_rule_stops_when_two_agree(answers, wave):
    assert StopRule().next_wave(answers, [1] * 5) == wave


def test_a_leader_that_cannot_be_caught_ends_the_vote():
    assert StopRule(lead=9).next_wave([], [1] * 5) == 3
    assert StopRule(lead=9).next_wave([0, 0, 1, 0], [1] * 5) == 0


def test_one_heavy_vote_can_settle_it():
    assert ask(StopRule(), [0, 1, 1], [2.5, 2, 2]) == [0]
    assert ask(StopRule(), [None, 1, 1], [2.5, 1, 1]) == [None, 1, 1]


def test_samples_need_a_clear_lead_once_they_disagree():
    assert len(ask(SAMPLE_RULE, [0] * 16, [1] * 16)) == 2
    assert len(ask(SAMPLE_RULE, [1] + [0] * 15, [1] * 16)) == 5
    assert len(ask(SAMPLE_RULE, [0, 1] * 8, [1] * 16)) == 16


@settings(derandomize=True, max_examples=150, deadline=None)
@given(
    st.builds(StopRule, st.sampled_from([0, 2, 3]), st.sampled_from([0, 1.5, 2]), st.sampled_from([1, 1.5])),
    st.lists(st.tuples(st.sampled_from([None, 0, 1]), st.sampled_from([0.1, 1, 1.7])), min_size=1, max_size=5),
    st.integers(0, 5),
)
def test_a_wave_is_the_fewest_calls_that_could_settle_it(rule, calls, made):
    answers, weights = [answer for answer, _ in calls][:made], [weight for _, weight in calls]
    could_stop = (
        count
        for count in range(len(weights) + 1)
        for more in product([None, 0, 1, 2], repeat=count)
        if rule.next_wave([*answers, *more], weights) == 0
    )
    assert rule.next_wave(answers, weights) == next(could_stop)


def test_the_winner_is_the_first_call_of_the_heaviest_answer():
    assert winner([None, 4, 7, 7], [1] * 5) == 2
    assert winner([4, 7, 7, 4], [1] * 4) == 0
    assert winner([4, 7, 7], [3, 1, 1]) == 0
    assert winner([4, 7, 7], [0.3, 0.1, 0.2]) == 0
    assert winner([None, None], [1, 1]) is None


def test_the_default_policy_goes_by_score_with_equal_weights():
    scores = by_name(0.2, 1.0, 0.2, 0.0)
    order = Policy().order(scores)
    assert order == ["v1", "v0", "v2", "v3"]
    assert Policy().weights(order, scores) == [1, 1, 1, 1]


def test_a_policy_survives_json():
    policy = Policy(StopRule(0, 1.5), {"a": Profile(0.5, 0.4, 2.0, {"b": 0.1}), "b": Profile(0.3)}, 0.9, 0.8, 0.02)
    assert Policy.from_stored(json.loads(json.dumps(policy.to_stored()))) == policy
    assert Policy.from_stored({}) == Policy()


@pytest.mark.parametrize(
    "stored",
    [[], {"price": "1"}, {"trust": float("nan")}, {"price": 10**400}, {"rule": 3}, {"profiles": {"a": {}}}],
)
def test_a_damaged_policy_is_refused(stored):
    with pytest.raises(UserError, match="damaged"):
        Policy.from_stored(stored)


@pytest.mark.parametrize("problems", [0, 1, 30])
def test_few_problems_give_the_default(problems):
    outcomes = world(np.full((problems, 3), 0.5), scores=np.full((problems, 3), 0.5))
    assert tune_route(outcomes) == tune_cascade(outcomes, 3) == Policy()


def test_scores_that_know_nothing_leave_the_best_variant_first():
    scores = np.random.default_rng(1).random((2000, 3))
    policy = tune_route(world(np.tile([0.5, 0.7, 0.6], (2000, 1)), scores=scores))
    assert {policy.order(by_name(*row))[0] for row in scores} == {"v1"}


def test_scores_that_know_are_followed():
    chances = np.random.default_rng(1).random((2000, 3))
    policy = tune_route(world(chances, scores=0.4 + chances / 5))
    assert policy.order(by_name(0.45, 0.42, 0.58)) == ["v2", "v0", "v1"]
    assert policy.chances(by_name(0.45, 0.42, 0.58)) == pytest.approx(by_name(0.25, 0.1, 0.9), abs=0.05)


def test_scores_that_know_only_about_the_losers_leave_the_best_variant_first():
    chances = np.random.default_rng(1).random((3000, 3)) * [0, 0.6, 0.6] + [0.7, 0, 0]
    scores = chances + np.random.default_rng(2).normal(0, 0.3, chances.shape) * [1, 0, 0]
    policy = tune_route(world(chances, scores=scores))
    assert {policy.order(by_name(*row))[0] for row in scores} == {"v0"}


def test_route_takes_the_cheaper_of_two_equals_but_not_a_worse_one():
    outcomes = world(np.tile([0.8, 0.8, 0.7], (500, 1)), tokens=[900, 300, 100])
    outcomes.correct[:, 1] = outcomes.correct[:, 0]
    assert tune_route(outcomes).order(by_name(0, 0, 0))[0] == "v1"


def test_a_variant_tried_only_on_easy_problems_is_not_taken_for_the_best():
    outcomes = world(np.repeat([[0.95, 0.8], [0.3, 0.1]], 500, axis=0))
    outcomes.correct[500:, 1] = np.nan
    assert tune_route(outcomes).order(by_name(0, 0))[0] == "v0"


def test_the_fixed_cascade_ignores_scores():
    policy = tune_cascade(world(np.tile([0.5, 0.8, 0.65], (500, 1))), 3)
    assert policy.order(by_name(1, 0, 0)) == policy.order(by_name(0, 0, 1)) == ["v1", "v2", "v0"]


def test_a_cascade_learns_to_stop_after_one_call_when_the_selector_is_sure():
    chances = np.repeat([[1.0] * 5, [0.5] * 5], 1000, axis=0)
    policy = tune_cascade(world(chances, scores=chances), 5)

    def first_wave(scores):
        return policy.rule.next_wave([], policy.weights(policy.order(scores), scores))

    assert (first_wave(by_name(*[1.0] * 5)), first_wave(by_name(*[0.5] * 5))) == (1, 2)


def test_a_cascade_learns_not_to_ask_twins_together():
    outcomes = world(np.tile([0.7, 0.7, 0.65, 0.65, 0.65], (3000, 1)))
    outcomes.correct[:, 1], outcomes.answers[:, 1] = outcomes.correct[:, 0], outcomes.answers[:, 0]
    assert "v1" not in tune_cascade(outcomes, 4).order(by_name(*[0] * 5))[:4]


def test_a_log_without_predictions_keeps_the_default_rule():
    outcomes = replace(world(np.tile([0.5, 0.8], (200, 1))), answers=None)
    assert tune_cascade(outcomes, 2).rule == StopRule()


@pytest.mark.parametrize(
    "changes", [{}, {"price": 0.1, "variety": 0.3, "vote_slope": 0.5, "rule": StopRule(0, 1.5)}, {"rule": SAMPLE_RULE}]
)
def test_tuning_replays_what_a_cascade_does(changes):
    random = np.random.default_rng(2)
    chances = random.random((200, 6))
    outcomes = world(chances, scores=chances, tokens=[1, 2, 3, 4, 5, 6])
    outcomes.answers[outcomes.correct == 0] = random.choice([-1, 1, 2], (outcomes.correct == 0).sum())
    policy = tune_route(outcomes)
    profiles = {name: replace(one, overlap=by_name(*random.random(6))) for name, one in policy.profiles.items()}
    policy = replace(policy, profiles=profiles, **changes)
    made = replay(policy, outcomes, 5)
    for row, (correct, cost) in enumerate(zip(*made, strict=True)):
        scores = by_name(*chances[row])
        order = policy.order(scores)[:5]
        columns, weights = [outcomes.variants.index(name) for name in order], policy.weights(order, scores)
        seen = ask(policy.rule, [None if answer < 0 else answer for answer in outcomes.answers[row, columns]], weights)
        won = winner(seen, weights)
        assert correct == (won is not None and seen[won] == 0)
        assert cost == pytest.approx(outcomes.tokens[row, columns[: len(seen)]].sum() / 3.5)
