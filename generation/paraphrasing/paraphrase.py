"""One paraphrase, and what its checks found."""

from dataclasses import dataclass, field
from typing import Any

from generation.llm.chat import Usage
from generation.paraphrasing.judging import Judgement
from generation.paraphrasing.leaks import leaks_answer
from generation.problems.problem import Problem

FORMAT = 1
CALL_FAILED = "call_failed"


@dataclass(frozen=True, slots=True)
class Paraphrase:
    type: str
    text: str
    fault: str | None = None  # one with a fault is left out of prompts and labels
    reason: str = ""
    judgement: Judgement | None = None
    source: str = "model"  # or file, or review
    usage: Usage = field(default_factory=Usage)  # of all its tries, and their judging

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
