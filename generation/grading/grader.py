"""Reads the answer out of a reply and compares it with the gold, for every kind of problem."""

import asyncio
import logging
from concurrent.futures import ThreadPoolExecutor
from functools import cache
from importlib.metadata import version
from pathlib import Path

from generation.grading.compare import plain_verdict, quick_verdict
from generation.grading.extract import extract_answer
from generation.grading.short_answers import chosen_letter, normalise_words, short_answer, without_restatement
from generation.grading.worker import SymbolicWorker
from generation.llm.cache import Cache, digest
from generation.llm.chat import Reply
from generation.problems.problem import Problem

log = logging.getLogger("parasolve")


@cache
def grader_version() -> str:
    """Changes with the grader's code, so that no stored verdict outlives the rules that gave it."""
    sources = [path.read_text(encoding="utf-8") for path in sorted(Path(__file__).parent.glob("*.py"))]
    return digest(sources, version("math-verify")).hex()[:16]


class Grader:
    def __init__(self, store: Cache, *, flexible: bool) -> None:
        self._store, self._flexible = store, flexible
        self._worker = SymbolicWorker()
        self._thread = ThreadPoolExecutor(max_workers=1, thread_name_prefix="parasolve-grader")
        self._checks: dict[bytes, asyncio.Future[bool | None]] = {}

    def answer(self, problem: Problem, reply: Reply) -> str | None:
        if reply.is_placeholder:
            return None
        if problem.kind == "choice":
            return chosen_letter(reply.text, problem.choices)
        if problem.kind == "qa":
            answer = short_answer(reply.text)
            return without_restatement(answer, problem.text) if answer and self._flexible else answer
        # The last sentence of a reply that was cut off is no conclusion.
        return extract_answer(reply.text, self._flexible and not reply.cut_off)

    async def is_correct(self, problem: Problem, answer: str | None) -> bool:
        for gold in problem.answers:
            if answer is not None and await self.same(problem, gold, answer):
                return True
        return False

    async def same(self, problem: Problem, gold: str, answer: str) -> bool:
        if problem.kind != "math":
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

    async def _symbolic_verdict(self, key: bytes, gold: str, answer: str) -> bool | None:
        if key not in self._checks:
            loop = asyncio.get_running_loop()
            self._checks[key] = loop.run_in_executor(self._thread, self._worker.equivalent, gold, answer)
        verdict = await asyncio.shield(self._checks[key])
        if verdict is not None:  # an overrun stays, so that this run tries it only once
            self._checks.pop(key, None)
        return verdict
