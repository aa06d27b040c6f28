"""Counts a run's calls by stage and role, and says when a stage must stop."""

import logging
from collections import Counter
from collections.abc import Callable
from dataclasses import dataclass, field

from configs.roles import Budget
from generation.llm.chat import Usage

log = logging.getLogger("parasolve")


@dataclass
class Tally:
    """One role's calls in one stage. In a dry run, the calls that it would make."""

    calls: int = 0
    hits: int = 0
    cut_off: int = 0
    failed: int = 0
    retried: int = 0  # calls that were answered, but not at their first try
    usage: Usage = field(default_factory=Usage)  # of the calls that were answered
    billed: float = 0.0  # dollars for every try, with the worst case for those whose cost is unknown


class Meter:
    """The counts that all of a run's models share."""

    def __init__(self, budget: Budget, *, is_estimate: bool = False) -> None:
        self.budget, self.is_estimate = budget, is_estimate
        self.warnings: list[str] = []  # what the models' replies gave reason to doubt, in sentences for the results
        self.after_stage: list[Callable[[], None]] = []  # called when a stage has ended, before its summary
        self.stage = ""
        self.tallies: dict[tuple[str, int, str], Tally] = {}  # by stage, round and role
        self._round, self._rounds = 0, Counter[str]()
        self.failures: list[dict[str, object]] = []
        self.stop_reason: BaseException | None = None
        self.priced_roles: set[str] = set()
        self.pending_calls = 0  # calls that missed the cache and have not ended, whether sent yet or not
        self.open_calls = 0  # tries that have been sent and have not ended

    @property
    def title(self) -> str:
        """The stage's name, with its round if it has run before."""
        return self.stage if self._round == 1 else f"{self.stage}, round {self._round}"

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

    def warn(self, text: str) -> None:
        if text not in self.warnings:
            self.warnings.append(text)
            log.warning("%s", text)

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
