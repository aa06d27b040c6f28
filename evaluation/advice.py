"""Words a recommendation. These sentences are the one conclusion that the terminal, report, card and notebook give."""

from collections.abc import Sequence

from evaluation.goals import Aim
from evaluation.presenter import baseline_in_words, dollars, interval, points, seconds
from evaluation.results import Comparison, Handover, Recommendation


def advise(chosen: Recommendation, flags: list[str], tested: Sequence[Comparison], aim: Aim, closing: list[str]) -> str:
    """`tested` are the finalists' comparisons with the baseline."""
    baseline = baseline_in_words(chosen.baseline)
    if chosen.strategy == chosen.baseline:
        said = [f"Keep to {baseline}.", _why_not(tested, aim) if aim.max_loss or not aim.max_error else ""]
    else:
        doubt = f"(95% interval {interval(chosen.ci95)}, {chosen.problems:,} problems)"
        size, agreed = points(chosen.delta), 1 + chosen.delta
        change = f"It {'gains' if chosen.delta >= 0 else 'loses'} {size.lstrip('-')} points on {baseline}"
        if aim.is_agreement:
            change = f"It agrees with {baseline} on {agreed:.1%} of the problems, which is {size} points"
        shown = f", so it is shown to lose less than {100 * aim.max_loss:g} points" if aim.max_loss else ""
        flag = f", but {flags[0]}" if flags else ""
        said = [f"Use {chosen.strategy} ({chosen.title.lower()}).", f"{change} {doubt}{shown}{flag}."]
    said += [_handover_in_words(chosen.handover, aim) if chosen.handover else "", _cost_in_words(chosen), *closing]
    return " ".join(filter(None, said))


def _why_not(tested: Sequence[Comparison], aim: Aim) -> str:
    limits = {"cost_ratio": aim.cost_ratio, "token_ratio": aim.token_ratio}
    within = "".join(f" within budget.{key}={limit:g}" for key, limit in limits.items() if limit)
    if not tested:
        wanted = f"was cheaper and lost less than {100 * aim.max_loss:g} points" if aim.max_loss else "did better"
        return f"No other strategy{within} {wanted} on the problems that made the choice."
    nearest = tested[0] if aim.max_loss else max(tested, key=lambda result: result.delta)
    doubt = f"does not show a loss under {100 * aim.max_loss:g} points" if aim.max_loss else "does not confirm a gain"
    doubt = "failed, retried or missing calls could explain that" if nearest.withheld else f"that {doubt}"
    return (
        f"The most promising strategy{within}, {nearest.strategy}, differs by {points(nearest.delta)} points on the "
        f"{nearest.problems:,} problems that were to confirm it (95% interval {interval(nearest.ci95)}), and {doubt}."
    )


def _handover_in_words(handover: Handover, aim: Aim) -> str:
    goal, wrong = f"{100 * handover.max_error:g}%", "differ from the reference" if aim.is_agreement else "are wrong"
    if handover.threshold is None:
        lowest = f"the lowest error that can be is {handover.lowest_error:.1%}"
        more = f"About {handover.problems_needed or 0:,} such problems would be likely to do."
        return (
            f"An error of {goal} cannot be certified on the {handover.certified_on:,} problems that were set aside for "
            f"that, so every answer is handed over; {lowest if handover.lowest_error < 1 else 'nor can any other'}. "
            + (more if handover.problems_needed else "More problems alone are unlikely to help.")
        )
    low, high = handover.answered_ci95
    on_test = f"On the test it answered {handover.answered:.1%} (95% interval {low:.1%} to {high:.1%})"
    if handover.error_ci95:
        on_test += ", with an error of {:.1%} ({:.1%} to {:.1%})".format(handover.error or 0, *handover.error_ci95)
    return (
        f"It hands over answers whose probability is under {handover.threshold:g}. With 95% confidence, at most {goal} "
        f"of the others {wrong}, as long as your traffic is like the problems that were measured. {on_test}."
    )


def _cost_in_words(chosen: Recommendation) -> str:
    costs = [f"{chosen.tokens_per_problem:,.0f} tokens"] if chosen.tokens_per_problem else []
    if price := chosen.dollars_per_problem:
        costs.append(f"{dollars(price)} ({dollars(1000 * price)} for a thousand)")
    costs += [] if chosen.median_seconds is None else [f"a median of {seconds(chosen.median_seconds)}"]
    said = f"A request takes {' and '.join(costs)}." if costs else "Its tokens are not recorded."
    if chosen.strategy == chosen.baseline or chosen.cost_ratio is None:
        return said
    return f"{said} That is {chosen.cost_ratio:.2f} times the baseline's {chosen.cost_unit}."
