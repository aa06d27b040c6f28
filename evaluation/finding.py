"""Says in a sentence what an experiment found, and how its figures are written."""

from collections.abc import Sequence

from evaluation.results import Comparison, ResultRow

BASELINES = {"original": "the original", "best_variant": "the best variant"}


def points(fraction: float) -> str:
    return f"{100 * fraction:+.1f}"


def interval(ci95: Sequence[float]) -> str:
    return " to ".join(map(points, ci95))


def dollars(amount: float | None) -> str:
    """A price to two significant digits or whole cents, and nothing for a model that has none."""
    if not amount:
        return ""
    return f"${amount:,.2f}" if amount >= 0.1 else "$" + f"{float(f'{amount:.2g}'):.10f}".rstrip("0")


def seconds(time: float | None) -> str:
    return "" if time is None else f"{time:.2f} s" if time < 10 else f"{time:.0f} s"


def state_finding(rows: Sequence[ResultRow], comparisons: Sequence[Comparison]) -> str:
    """A strategy that sees the gold answer never counts as a finding, since nobody can use it."""
    usable, baseline = [row for row in rows if not row.is_baseline and not row.hindsight], BASELINES[rows[0].against]
    if not usable:
        return f"No usable strategy was compared with {baseline}, which scores {rows[0].accuracy:.1%}."
    better = [row for row in usable if row.verdict == "better"]
    best = max(better or usable, key=lambda row: row.delta)
    several = len({(row.solver, row.benchmark) for row in rows}) > 1
    where = f" for {best.solver} on {best.benchmark}" if several else ""
    size = f"{points(best.delta)} points{where} (95% interval {interval(best.ci95)}, {best.problems:,} problems)"
    if better:
        base = next(row for row in rows if row.is_baseline and _same_table(row, best))
        cost = f"{best.calls_per_problem / base.calls_per_problem:.1f} times the calls"
        if base.tokens_per_problem:
            cost = f"{best.tokens_per_problem / base.tokens_per_problem:.1f} times the tokens"
        caveats = _caveats(best, comparisons)
        return f"{best.strategy} beats {baseline} by {size} at {cost}{', but ' * bool(caveats)}{' and '.join(caveats)}."
    if all(row.verdict == "worse" for row in usable):
        return f"Every strategy is worse than {baseline}; the least bad is {best.strategy}, at {size}."
    why = ", which failed and retried calls could explain" if best.withheld else ""
    return f"No strategy is clearly better than {baseline}; the nearest is {best.strategy}, at {size}{why}."


def remarks(row: ResultRow) -> list[str]:
    """What a reader must know before trusting the row, each as a clause."""
    said = [*(["it needs the gold answer, so nobody can use it"] if row.hindsight else []), *row.flags[row.hindsight :]]
    if row.failed:
        said.append(f"{row.failed} attempts have no verdict and are not scored")
    if row.failed and not row.is_baseline and row.against_accuracy is not None:
        said.append(f"{row.against} scores {row.against_accuracy:.1%} on the same {row.problems:,} problems")
    if row.failed_calls or row.retried_calls:
        said.append(f"{row.failed_calls} calls failed and {row.retried_calls} were retried")
    if row.withheld:
        said.append("the verdict is withheld, since failed and retried calls could explain the difference")
    if row.left_out:
        said.append(f"{row.left_out} rewordings failed their checks and were left out")
    if abs(row.delta_from_missing) >= max(0.005, abs(row.delta) / 4):
        said.append(f"{points(row.delta_from_missing)} of its difference is in missing or cut-off answers")
    if row.leaked_problems and row.delta_without_leaks is not None:
        leaks = f"the {row.leaked_problems} problems whose rewording leaks the answer"
        said.append(f"{points(row.delta_without_leaks)} without {leaks}")
    if row.verdict == "unclear" and not row.withheld and row.ci95[0] * row.ci95[1] > 0:
        said.append("its interval leaves out zero, but the verdict also allows for the number of comparisons")
    if row.problems_to_settle:
        said.append(f"about {row.problems_to_settle:,} problems would settle it")
    return said


def _same_table(row: Comparison, other: Comparison) -> bool:
    return (row.solver, row.benchmark) == (other.solver, other.benchmark)


def _caveats(best: ResultRow, comparisons: Sequence[Comparison]) -> list[str]:
    caveats = list(best.flags)
    if best.delta_from_missing > best.delta / 2:
        caveats.append(f"{points(best.delta_from_missing)} of that is fewer missing or cut-off answers")
    if best.leaked_problems and (best.delta_without_leaks or 0) < best.delta / 2:
        caveats.append("most of the gain goes without the paraphrases that leak the answer")
    own = [row for row in comparisons if row.strategy == best.strategy and _same_table(row, best)]
    if unbeaten := [row.against for row in own if row.verdict != "better"]:
        caveats.append(f"it is not clearly better than {' or '.join(unbeaten)}")
    return caveats
