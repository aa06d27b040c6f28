"""Recommends a strategy: it is chosen on validation problems, and then confirmed on others.

Validation puts forward at most two finalists: the most accurate strategy within the token budget, and the cheapest
that is not clearly worse than it. The test then has only those to confirm, so choosing among many inflates nothing.
"""

from collections.abc import Sequence

from scipy import stats

from evaluation.finding import BASELINES, dollars, interval, points, seconds
from evaluation.measurement import Measurement
from evaluation.results import Comparison, Recommendation
from evaluation.statistics import ALPHA, mean_of, problem_means, standard_error
from evaluation.summarising import compare, cost_figures
from generation.strategies.names import Name

ROUNDING = 1e-9


def choose_finalists(outcomes: Sequence[Measurement], token_ratio: float | None) -> list[Name]:
    """The strategies to confirm, cheapest first. There are none if nothing affordable is ahead of the baseline."""
    baseline = next(one for one in outcomes if one.is_baseline)
    affordable = [one for one in outcomes if one.graded and _is_affordable(one, baseline, token_ratio)]
    if _is_affordable(baseline, baseline, token_ratio):
        affordable = [one for one in affordable if _gain(one, baseline) > ROUNDING]
    if not affordable:
        return []
    best = min(affordable, key=lambda one: (-round(_gain(one, baseline), 9), _burden(one)))
    cheapest = min((one for one in affordable if not _is_clearly_worse(one, best)), key=_burden)
    return list(dict.fromkeys([cheapest.name, best.name]))


def recommend(
    finalists: Sequence[Name], outcomes: Sequence[Measurement], token_ratio: float | None, basis: str
) -> Recommendation:
    """The cheapest finalist that the outcomes confirm, or else the baseline. `basis` says what chose the finalists."""
    baseline = next(one for one in outcomes if one.is_baseline)
    named = {one.name: one for one in outcomes}
    entered = [named[name] for name in finalists if _is_affordable(named[name], baseline, token_ratio)]
    tested = [(one, compare(one, baseline, len(finalists))) for one in entered]
    # A baseline that is over the budget is no option, so a finalist need not beat it.
    needs_gain = _is_affordable(baseline, baseline, token_ratio)
    confirmed = [(one, result) for one, result in tested if result.verdict == "better" or not needs_gain]
    confirmed = [pair for pair in confirmed if not any(_is_clearly_worse(pair[0], other) for other, _ in confirmed)]
    chosen, gain = min(confirmed, key=lambda pair: _burden(pair[0]), default=(baseline, compare(baseline, baseline)))
    figures = cost_figures(chosen)
    recommendation = Recommendation(
        solver=chosen.solver,
        benchmark=chosen.benchmark,
        strategy=str(chosen.name),
        title=chosen.name.title,
        baseline=str(baseline.name),
        delta=gain.delta,
        ci95=gain.ci95,
        problems=gain.problems,
        token_ratio=chosen.cost / baseline.cost,
        finalists=[str(name) for name in finalists],
        advice="",
        **{key: figures[key] for key in ("tokens_per_problem", "dollars_per_problem", "median_seconds")},
    )
    if chosen is baseline:
        reason = _why_not([result for _, result in tested], token_ratio)
    else:
        reason = (
            f"It gains {points(gain.delta)} points on {BASELINES[gain.against]} (95% interval {interval(gain.ci95)}, "
            f"{gain.problems:,} problems){''.join(f', but {flag}' for flag in chosen.flags[:1])}."
        )
    head = (
        f"Use {chosen.name} ({chosen.name.title.lower()})."
        if chosen is not baseline
        else f"Keep to {BASELINES[gain.against]}."
    )
    recommendation.advice = " ".join([head, reason, _cost_in_words(recommendation), basis])
    return recommendation


def _gain(one: Measurement, other: Measurement) -> float:
    return mean_of(one.scores - other.scores) or 0.0


def _burden(one: Measurement) -> tuple[float, bool]:
    """What it takes to serve a strategy. At the same cost, one that needs no trained model takes less."""
    return round(one.cost, 9), bool(one.name.facts.export)


def _is_affordable(one: Measurement, baseline: Measurement, token_ratio: float | None) -> bool:
    return token_ratio is None or one.cost <= token_ratio * baseline.cost + ROUNDING


def _is_clearly_worse(one: Measurement, other: Measurement) -> bool:
    """By a one-sided test, since the question is only whether the cheaper one gives accuracy away."""
    changes = one.scores - other.scores
    groups = one.groups_of(changes)
    return len(groups) > 1 and _gain(one, other) < -stats.norm.isf(ALPHA) * standard_error(
        problem_means(changes), groups
    )


def _why_not(results: Sequence[Comparison], token_ratio: float | None) -> str:
    within = "" if token_ratio is None else f" within budget.token_ratio={token_ratio:g}"
    if not results:
        return f"No other strategy{within} did better on the problems that made the choice."
    nearest = max(results, key=lambda result: result.delta)
    doubt = "failed and retried calls could explain" if nearest.withheld else "the test does not confirm"
    return (
        f"The most promising strategy{within}, {nearest.strategy}, gains {points(nearest.delta)} points (95% interval "
        f"{interval(nearest.ci95)}, {nearest.problems:,} problems), which {doubt}."
    )


def _cost_in_words(chosen: Recommendation) -> str:
    is_baseline, tokens = chosen.strategy == chosen.baseline, chosen.tokens_per_problem
    if not tokens:
        calls = "" if is_baseline else f"; it makes {chosen.token_ratio:.1f} calls a problem"
        return f"Its tokens are not recorded{calls}."
    costs = [f"{tokens:,.0f} tokens" + ("" if is_baseline else f" ({chosen.token_ratio:.2f} times the baseline's)")]
    costs += filter(None, [dollars(chosen.dollars_per_problem)])
    costs += [] if chosen.median_seconds is None else [f"a median of {seconds(chosen.median_seconds)}"]
    return f"A request takes {', '.join(costs[:-1])}{' and ' * (len(costs) > 1)}{costs[-1]}."
