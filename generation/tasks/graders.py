"""The graders, each of which says whether a reply is right. They share one small protocol."""

import asyncio
from collections.abc import Callable
from typing import Protocol

from configs.errors import UserError
from generation.grading.extract import without_thinking
from generation.grading.short_answers import normalise_words
from generation.grading.stated import with_stated_units
from generation.grading.worker import SymbolicWorker
from generation.llm.model import LanguageModel
from generation.problems.problem import Problem
from generation.tasks.answers import UNKNOWN_FUNCTION, UNKNOWN_JUDGE, AnswerReader
from generation.tasks.judge import CannotTell, JudgeGrader
from generation.tasks.own_grader import FunctionGrader


class Grader(Protocol):
    async def grade(self, problem: Problem, reply: str, answer: str | None) -> bool:
        """Takes the whole reply and the answer that was read from it. Raises CannotTell if it has no verdict."""

    def close(self) -> None: ...


def make_grader(reader: AnswerReader, judge: Callable[[], LanguageModel]) -> Grader:
    name = reader.settings.grader
    if name in (UNKNOWN_JUDGE, UNKNOWN_FUNCTION):
        setting = "judge" if name == UNKNOWN_JUDGE else "FILE.py:FUNCTION"
        raise UserError(f"The export was graded by {name}, which an export cannot bring along. Set grader={setting}.")
    built_in: dict[str, Callable[[], Grader]] = {
        "auto": lambda: AutoGrader(reader),
        "contains": ContainsGrader,
        "math_verify": MathVerifyGrader,
        "judge": lambda: JudgeGrader(judge()),
    }
    if name in built_in:
        return built_in[name]()
    if ":" not in name:
        raise UserError(f"grader={name} is not known. Choose from: {', '.join(built_in)}, or give FILE.py:FUNCTION.")
    return FunctionGrader(name, reader.settings.grader_seconds)


class AutoGrader:
    """Compares the answer with each gold, by the rules for the problem's kind."""

    def __init__(self, reader: AnswerReader) -> None:
        self._reader = reader

    async def grade(self, problem: Problem, reply: str, answer: str | None) -> bool:
        for gold in problem.answers:
            if answer is not None and await self._reader.same(problem, gold, answer):
                # An answer is read without its unit, which matters only where the gold has one.
                stated = with_stated_units(answer, gold, reply) if problem.kind == "math" else []
                if not stated or any([await self._reader.same(problem, gold, one) for one in stated]):
                    return True
        return False

    def close(self) -> None:
        pass


class ContainsGrader:
    """Accepts a reply that holds a gold's words anywhere outside its thinking, or that chooses the right option."""

    async def grade(self, problem: Problem, reply: str, answer: str | None) -> bool:
        if problem.kind in ("choice", "select_all") and answer is not None:
            return answer in problem.answers
        text = without_thinking(reply)
        said = f" {normalise_words(text)} \n {normalise_words(text, keep_articles=True)} "
        golds = [problem.gold_text] if problem.choices else problem.answers  # a letter is in any reply
        return any(
            f" {normalise_words(gold)} " in said if any(map(str.isalnum, gold)) else gold in text for gold in golds
        )

    def close(self) -> None:
        pass


class MathVerifyGrader:
    """Plain math-verify on the whole reply, for comparing with published figures."""

    def __init__(self) -> None:
        self._worker = SymbolicWorker(plain=True)

    async def grade(self, problem: Problem, reply: str, answer: str | None) -> bool:
        verdicts = [await asyncio.to_thread(self._worker.equivalent, gold, reply) for gold in problem.answers]
        if None in verdicts and not any(verdicts):
            raise CannotTell("math-verify ran out of time")
        return any(verdicts)

    def close(self) -> None:
        self._worker.close()
