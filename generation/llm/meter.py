"""Counts calls, and holds them to the budget."""

import asyncio
from collections import Counter
from dataclasses import dataclass, field

from configs.errors import UserError
from configs.roles import Budget
from generation.llm.chat import Usage


@dataclass
class Tally:
    """One role's calls in one stage. In a dry run, the calls that it would make."""

    calls: int = 0
    hits: int = 0
    cut_off: int = 0
    failed: int = 0
    usage: Usage = field(default_factory=Usage)


class Meter:
    def __init__(self, budget: Budget, calls: int = 0, dollars: float = 0.0) -> None:
        self.stage = ""
        self.tallies: dict[tuple[str, int, str], Tally] = {}  # by stage, round and role
        self._round, self._rounds = 0, Counter[str]()
        self.failures: list[dict[str, object]] = []
        self.stop_reason: BaseException | None = None
        self._budget = budget
        self._calls, self._dollars = calls, dollars
        self._open_calls, self._open_dollars = 0, 0.0

    def begin(self, stage: str) -> None:
        """A stage that comes round again, as validation does, is counted afresh."""
        self._rounds[stage] += 1
        self.stage, self._round = stage, self._rounds[stage]

    def stop(self, reason: BaseException) -> None:
        """Admits no more calls in this stage. Outside one, each caller meets its own errors."""
        if self.stage:
            self.stop_reason = self.stop_reason or reason

    def end(self) -> None:
        self.stage, self.stop_reason = "", None

    def by_stage(self) -> dict[tuple[str, str], list[Tally]]:
        """For each stage and role, the tallies of its rounds."""
        rounds: dict[tuple[str, str], list[Tally]] = {}
        for (stage, _, role), tally in self.tallies.items():
            rounds.setdefault((stage, role), []).append(tally)
        return rounds

    def has_replied(self, role: str) -> bool:
        return any(tally.calls + tally.hits for (*_, name), tally in self.tallies.items() if name == role)

    def tally(self, role: str) -> Tally:
        key = (self.stage, self._round, role)
        if key not in self.tallies:
            self.tallies[key] = Tally()
        return self.tallies[key]

    def stage_tallies(self) -> dict[str, Tally]:
        now = (self.stage, self._round)
        return {key[2]: tally for key, tally in list(self.tallies.items()) if key[:2] == now}

    async def reserve(self, most_dollars: float) -> None:
        """Admits a call only if the budget holds even should every open call cost its most."""
        while True:
            if self.stop_reason:
                raise UserError(str(self.stop_reason))
            limit = self._limit_passed(most_dollars)
            if limit is None:
                break
            if not self._open_calls:
                raise UserError(
                    f"Stopped at {limit}, after {self._calls:,} calls and ${self._dollars:,.2f} for this "
                    "out_dir. Every reply is kept: raise the budget and run the command again to go on."
                )
            await asyncio.sleep(0.02)
        self._open_calls += 1
        self._open_dollars += most_dollars

    def settle(self, most_dollars: float, paid: Usage | None) -> None:
        self._open_calls -= 1
        self._open_dollars -= most_dollars
        if paid is not None:
            self._calls += 1
            self._dollars += paid.dollars

    async def wait_for_open_calls(self) -> None:
        while self._open_calls:
            await asyncio.sleep(0.02)

    def _limit_passed(self, most_dollars: float) -> str | None:
        calls, dollars = self._budget.calls, self._budget.dollars
        if calls is not None and self._calls + self._open_calls >= calls:
            return f"budget.calls={calls}"
        if dollars is not None and self._dollars + self._open_dollars + most_dollars > dollars:
            return f"budget.dollars={dollars:g}"
        return None
