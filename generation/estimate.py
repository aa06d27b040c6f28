"""Prints what a dry run found still to be done."""

from collections.abc import Collection

from rich.console import Console
from rich.table import Table

from generation.llm.chat import Usage
from generation.llm.meter import Meter, Tally


def print_estimate(meter: Meter) -> None:
    table = Table("stage", "model", title="Still to come (dry run)", box=None)
    for heading in ("calls", "cached", "tokens in", "tokens out", "dollars"):
        table.add_column(heading, justify="right")

    def add(stage: str, role: str, tallies: Collection[Tally]) -> None:
        usage = sum((tally.usage for tally in tallies), Usage())
        calls, hits = sum(tally.calls for tally in tallies), sum(tally.hits for tally in tallies)
        counts = (calls, hits, usage.prompt_tokens, usage.completion_tokens)
        table.add_row(stage, role, *(f"{count:,}" for count in counts), f"{usage.dollars:,.2f}")

    for (stage, role), tallies in meter.by_stage().items():
        add(stage, role, tallies)
    add("total", "", meter.tallies.values())
    console = Console(width=120, markup=False, highlight=False)
    console.print(table)
    console.print("Tokens are estimates. Paraphrases that fail their checks add calls, for they are written again.")
    if free := sorted({role for (*_, role), tally in meter.tallies.items() if tally.calls and not tally.usage.dollars}):
        console.print(f"For a cost, set input_price and output_price (dollars a million tokens): {', '.join(free)}.")
