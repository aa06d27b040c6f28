"""Reads the answer out of a reply, and says whether two answers are the same. Neither needs the gold."""

import asyncio
import logging
import math
import re
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from functools import cache
from importlib.metadata import version
from pathlib import Path

from configs.errors import UserError
from generation import grading
from generation.grading.compare import plain_verdict, quick_verdict
from generation.grading.extract import extract_answer, last_box, without_thinking
from generation.grading.short_answers import chosen_letter, normalise_words, short_answer, without_restatement
from generation.grading.worker import SymbolicWorker
from generation.llm.cache import Cache, digest
from generation.llm.chat import Reply
from generation.problems.problem import Kind, Problem

log = logging.getLogger("parasolve")

# What an export records in place of a grader that it cannot bring along.
UNKNOWN_JUDGE, UNKNOWN_FUNCTION = "a judge", "a function"
_NUMBER = r"\d[\d,]{0,40}(?:\.\d+)?(?:e[-+]?\d{1,3})?|\.\d+"
_QUANTITY = re.compile(
    rf"[$€£]?(-?)[$€£]?(?:({_NUMBER})(?:/({_NUMBER}))?|\\[dt]?frac\{{({_NUMBER})\}}\{{({_NUMBER})\}})(\D*)"
)
_DATE = re.compile(r"\d{1,4}([-/.])\d{1,2}\1\d{2,4}")


@dataclass(frozen=True)
class Grading:
    """The settings that say how a reply is read and graded."""

    grader: str = "auto"
    flexible: bool = True
    pattern: str | None = None
    tolerance: float = 0.0

    def __post_init__(self) -> None:
        try:
            re.compile(self.pattern or "")
        except re.error as error:
            raise UserError(f"answer.pattern is no regular expression: {error}.") from None

    @property
    def uses_judge(self) -> bool:
        return self.grader in ("judge", UNKNOWN_JUDGE)

    @property
    def takes_free_text(self) -> bool:
        """Whether the grader is a judge or a user's function, which may accept a reply in any form."""
        return self.grader not in ("auto", "math_verify", "contains")

    @property
    def needs_an_answer(self) -> bool:
        """Whether a reply in which no answer is found counts as wrong. The other graders look at the whole reply."""
        return self.grader == "auto" or self.pattern is not None

    def can_compare(self, kind: Kind) -> bool:
        """Whether answers can be matched with each other, as a vote needs."""
        return not (self.uses_judge and kind == "qa" and self.pattern is None)


@cache
def grader_version() -> str:
    """A hash of the grading rules, so that no stored verdict outlives the rules that gave it."""
    sources = [path.read_text(encoding="utf-8") for path in sorted(Path(grading.__file__).parent.glob("*.py"))]
    return digest(sources, version("math-verify")).hex()[:16]


class AnswerReader:
    """Finds and compares answers of every kind. Verdicts that take work are kept in `store`."""

    def __init__(self, settings: Grading, store: Cache) -> None:
        self.settings, self._store = settings, store
        self._worker = SymbolicWorker()
        self._thread = ThreadPoolExecutor(max_workers=1, thread_name_prefix="parasolve-grader")
        self._checks: dict[bytes, asyncio.Future[bool | None]] = {}

    def read(self, problem: Problem, reply: Reply) -> str | None:
        if reply.is_placeholder:
            return None
        if self.settings.pattern is not None:
            found = _last_match(self.settings.pattern, without_thinking(reply.text))
            return self.read_bare(problem, found) if found else None
        answer = self._read_by_kind(problem, reply)
        if answer is None and self.settings.takes_free_text:
            return without_thinking(reply.text).strip() or None
        return answer

    def read_bare(self, problem: Problem, text: str) -> str | None:
        """Reads a text that holds the answer and nothing else."""
        if problem.kind == "choice":
            return chosen_letter(text, problem.choices)
        return (last_box(text) or text).strip() or None

    async def same(self, problem: Problem, gold: str, answer: str) -> bool:
        if gold == answer or _within(self.settings.tolerance, gold, answer):
            return True
        if problem.kind == "qa" and self.settings.takes_free_text:
            return gold.casefold().split() == answer.casefold().split()  # it may be code, where every sign counts
        if problem.kind != "math" or (_DATE.fullmatch(gold) and _DATE.fullmatch(answer)):
            return normalise_words(gold) == normalise_words(answer)
        if (verdict := plain_verdict(gold, answer)) is not None:
            return verdict
        key = digest(grader_version(), gold, answer)
        if (verdict := self._store.verdict(key)) is not None:
            return verdict
        if (verdict := quick_verdict(gold, answer)) is None:
            verdict = await self._symbolic_verdict(key, gold, answer)
        if verdict is None:
            log.warning("Could not compare %.60r with %.60r in time; counted as different.", answer, gold)
            return False
        self._store.keep_verdict(key, verdict)
        return verdict

    def close(self) -> None:
        self._thread.shutdown(wait=False, cancel_futures=True)
        self._worker.close()

    def _read_by_kind(self, problem: Problem, reply: Reply) -> str | None:
        if problem.kind == "choice":
            return chosen_letter(reply.text, problem.choices)
        if problem.kind == "math":
            # The last sentence of a reply that was cut off is no conclusion.
            return extract_answer(reply.text, self.settings.flexible and not reply.cut_off)
        if self.settings.takes_free_text and not re.search(r"(?i)final answer\W{0,4}:", reply.text):
            return None  # its first line may be only the start of a query or an essay
        answer = short_answer(reply.text)
        return without_restatement(answer, problem.text) if answer and self.settings.flexible else answer

    async def _symbolic_verdict(self, key: bytes, gold: str, answer: str) -> bool | None:
        if key not in self._checks:
            loop = asyncio.get_running_loop()
            self._checks[key] = loop.run_in_executor(self._thread, self._worker.equivalent, gold, answer)
        verdict = await asyncio.shield(self._checks[key])
        if verdict is not None:  # an overrun stays, so that this run tries it only once
            self._checks.pop(key, None)
        return verdict


def _last_match(pattern: str, text: str) -> str | None:
    """The first group that took part in the last match, or the whole match if the pattern has no group."""
    matches = [match for match in re.finditer(pattern, text, re.MULTILINE) if match[0]]
    return next(filter(None, matches[-1].groups() or [matches[-1][0]]), None) if matches else None


def _within(tolerance: float, gold: str, answer: str) -> bool:
    """Whether both are numbers, in the same unit if both name one, and differ by at most a share of the gold."""
    quantities = [_quantity(text) for text in (gold, answer)] if tolerance else [None]
    if None in quantities:
        return False
    (wanted, unit), (found, other_unit) = filter(None, quantities)
    is_close = math.isfinite(wanted) and abs(found - wanted) <= tolerance * abs(wanted) * (1 + 1e-9)
    # The exact rules know which units and scales may be left out: 9 m is 9, but 9 million is not.
    return is_close and (unit == other_unit or bool(quick_verdict(f"7{unit}", f"7{other_unit}")))


def _quantity(text: str) -> tuple[float, str] | None:
    match = _QUANTITY.fullmatch(
        re.sub(r"^(?:\\approx|[≈~]|about)\s*|\\(?=\$)", "", text.strip().lower()).replace("−", "-")
    )
    if match is None:
        return None
    top, bottom = (float((match[at] or match[at + 2] or "1").replace(",", "")) for at in (2, 3))
    return ((-top if match[1] else top) / bottom, match[6].rstrip(".")) if bottom else None
