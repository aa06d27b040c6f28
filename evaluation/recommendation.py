"""Ends a selector's training with what to use: the selector, the fixed list, or the original alone."""

from collections.abc import Sequence
from typing import Any

# In standard errors. They are high because the same labels chose the checkpoint.
SOME_SUPPORT, CLEAR_SUPPORT = 2.0, 3.0
DECISIVE_P = 0.005


def recommend(rows: Sequence[dict[str, Any]], comparisons: Sequence[dict[str, Any]], support: float) -> tuple[str, str]:
    """The strategy's name, and the advice in a sentence. The simpler one wins unless the other is clearly better."""
    learned = support >= CLEAR_SUPPORT
    if not rows:
        if learned:
            return "selector", "Held-out labels favour the selector, but it is untested: run evaluation.run."
        return "top_n", "Use the fixed list until evaluation.run has tested the selector against it."
    helps = {row["strategy"] for row in rows if row["verdict"] == "better"}
    against_list = next(row for row in comparisons if row["against"] == "top_n")
    # One test in forty flatters a selector by chance, so a narrow win needs the labels' backing.
    backed = support >= SOME_SUPPORT or against_list["p_adjusted"] <= DECISIVE_P
    wins_test = against_list["verdict"] == "better" and backed
    if "selector" in helps and (wins_test or (learned and against_list["delta"] > 0)):
        basis = "the test" if wins_test else "held-out labels"
        return "selector", f"Use the selector: it beats the original, and on {basis} the fixed list too."
    if helps & {"top_n", "selector"}:
        return "top_n", "Use the fixed list: paraphrases help, and the selector is not clearly better than the list."
    tested = f"on {against_list['problems']:,} test problems"
    return "original", f"Use the original alone: {tested}, neither the selector nor the fixed list is clearly better."
