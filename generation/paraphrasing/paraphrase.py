"""One paraphrase, and what its checks found."""

from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from typing import Any

from generation.llm.chat import Usage
from generation.paraphrasing.judging import Judgement
from generation.paraphrasing.leaks import leaks_answer
from generation.problems.problem import Problem

FORMAT = 1
CALL_FAILED = "call_failed"


@dataclass(frozen=True, slots=True)
class Cost:
    """The tokens, dollars and time of calls that were made one after another. An unknown time is None."""

    usage: Usage = field(default_factory=Usage)
    seconds: float | None = 0.0

    def after(self, usage: Usage, seconds: float | None) -> "Cost":
        """This cost with one more call."""
        return Cost(self.usage + usage, None if self.seconds is None or seconds is None else self.seconds + seconds)

    def then(self, parallel: Sequence["Cost"]) -> "Cost":
        """This cost with a wave of calls that ran side by side, and so took as long as the slowest."""
        times = [one.seconds for one in parallel if one.seconds is not None]
        slowest = max(times, default=0.0) if len(times) == len(parallel) else None
        return self.after(sum((one.usage for one in parallel), Usage()), slowest)


@dataclass(frozen=True, slots=True)
class Paraphrase:
    type: str  # the name of its variant
    text: str
    fault: str | None = None  # one with a fault is left out of prompts and labels
    reason: str = ""
    judgement: Judgement | None = None
    source: str = "model"  # or file, or review
    cost: Cost = field(default_factory=Cost)  # of all its tries, and their judging

    def row(self, problem: Problem) -> dict[str, Any]:
        return {
            "format": FORMAT,
            "id": problem.id,
            "problem": problem.text,
            "type": self.type,
            "text": self.text,
            "fault": self.fault,
            "reason": self.reason,
            "consistent": self.judgement.consistent if self.judgement else None,
            "technique": self.judgement.technique if self.judgement else None,
            "leaks_answer": leaks_answer(problem, self.text),
            "source": self.source,
        }


def count_faults(faults: Iterable[str | None]) -> str:
    """How often each fault occurs, commonest first, as in "3 solved, 1 empty". It is empty where there is none."""
    return ", ".join(f"{count} {fault}" for fault, count in Counter(filter(None, faults)).most_common())
