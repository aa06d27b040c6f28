"""The unit of work: one question and what is known about it."""

from dataclasses import dataclass
from typing import Literal

Kind = Literal["math", "qa", "choice"]


@dataclass(frozen=True, slots=True)
class Problem:
    """A question. Any one of `answers` is right; for a `choice` they are option letters."""

    id: str
    text: str
    answers: tuple[str, ...] = ()
    choices: tuple[str, ...] = ()
    subject: str | None = None
    level: str | None = None
    kind: Kind = "math"

    @property
    def gold_text(self) -> str:
        """The first gold answer, with an option's text in place of its letter."""
        return self.choices[ord(self.answers[0]) - ord("A")] if self.kind == "choice" else self.answers[0]

    def without_gold(self) -> "Problem":
        # Runs for every attempt, and dataclasses.replace is slow.
        return Problem(self.id, self.text, (), self.choices, self.subject, self.level, self.kind)
