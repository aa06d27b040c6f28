"""Says in a sentence what an experiment found."""

from typing import Any

Row = dict[str, Any]


def points(fraction: float) -> str:
    return f"{100 * fraction:+.1f}"


def interval(row: Row) -> str:
    return " to ".join(map(points, row["ci95"]))


def state_finding(rows: list[Row], comparisons: list[Row]) -> str:
    """Hindsight bounds never count as a finding, since nobody can use them."""
    usable = [row for row in rows if row["strategy"] != "original" and "hindsight bound" not in row["flags"]]
    if not usable:
        return f"No usable strategy was compared with the original, which scores {rows[0]['accuracy']:.1%}."
    better = [row for row in usable if row["verdict"] == "better"]
    best = max(better or usable, key=lambda row: row["delta"])
    several = len({(row["solver"], row["benchmark"]) for row in rows}) > 1
    where = f" for {best['solver']} on {best['benchmark']}" if several else ""
    size = f"{points(best['delta'])} points{where} (95% interval {interval(best)}, {best['problems']:,} problems)"
    if better:
        original = next(row for row in rows if row["strategy"] == "original" and _same_setting(row, best))
        cost = best["tokens_per_problem"] / max(original["tokens_per_problem"], 1)
        caveats = _caveats(best, comparisons)
        but = f", but {' and '.join(caveats)}" if caveats else ""
        return f"{best['strategy']} beats the original by {size} at {cost:.1f} times the tokens{but}."
    if all(row["verdict"] == "worse" for row in usable):
        return f"Every strategy is worse than the original; the least bad is {best['strategy']}, at {size}."
    return f"No strategy is clearly better than the original; the nearest is {best['strategy']}, at {size}."


def _same_setting(row: Row, other: Row) -> bool:
    return (row["solver"], row["benchmark"]) == (other["solver"], other["benchmark"])


def _caveats(best: Row, comparisons: list[Row]) -> list[str]:
    caveats = list(best["flags"])
    if best["delta_from_missing"] > best["delta"] / 2:
        caveats.append(f"{points(best['delta_from_missing'])} of that is fewer missing or cut-off answers")
    if best["leaked_problems"] and (best["delta_without_leaks"] or 0) < best["delta"] / 2:
        caveats.append("most of the gain goes without the paraphrases that leak the answer")
    own = [row for row in comparisons if row["strategy"] == best["strategy"] and _same_setting(row, best)]
    if unbeaten := [row["against"] for row in own if row["verdict"] != "better"]:
        caveats.append(f"it is not clearly better than {' or '.join(unbeaten)}")
    return caveats
