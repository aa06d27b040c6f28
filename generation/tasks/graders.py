"""The graders, each of which says whether a reply is right."""

import asyncio
from collections.abc import Awaitable, Callable
from contextlib import ExitStack, closing
from functools import partial

from configs import UserError
from generation.grading.extract import without_thinking
from generation.grading.short_answers import normalise_words
from generation.grading.stated import with_stated_units
from generation.grading.worker import Worker, symbolic_check
from generation.llm import LanguageModel
from generation.problems import Problem
from generation.tasks.answers import UNKNOWN_FUNCTION, UNKNOWN_JUDGE, AnswerReader
from generation.tasks.judge import CannotTell, grade_by_judge
from generation.tasks.own_grader import FunctionGrader

# Takes the whole reply and the answer that was read from it. Raises CannotTell if it has no verdict.
Grader = Callable[[Problem, str, str | None], Awaitable[bool]]


def make_grader(reader: AnswerReader, judge: Callable[[], LanguageModel], workers: ExitStack) -> Grader:
    """The grader of the reader's settings. Its child process, if it has one, ends when `workers` is closed."""
    name = reader.settings.grader
    if name in (UNKNOWN_JUDGE, UNKNOWN_FUNCTION):
        setting = "judge" if name == UNKNOWN_JUDGE else "FILE.py:FUNCTION"
        raise UserError(f"The export was graded by {name}, which an export cannot bring along. Set grader={setting}.")
    built_in: dict[str, Callable[[], Grader]] = {
        "auto": lambda: partial(grade_by_kind, reader),
        "contains": lambda: grade_by_containing,
        "math_verify": lambda: partial(_math_verify, workers.enter_context(closing(Worker(symbolic_check, True)))),
        "judge": lambda: partial(grade_by_judge, judge()),
    }
    if name in built_in:
        return built_in[name]()
    if ":" not in name:
        raise UserError(f"grader={name} is not known. Choose from: {', '.join(built_in)}, or give FILE.py:FUNCTION.")
    return workers.enter_context(closing(FunctionGrader(name, reader.settings.grader_seconds))).grade


async def grade_by_kind(reader: AnswerReader, problem: Problem, reply: str, answer: str | None) -> bool:
    """Compares the answer with each gold, by the rules for the problem's kind."""
    for gold in problem.answers:
        if answer is not None and await reader.same(problem, gold, answer):
            # An answer is read without its unit, which matters only where the gold has one.
            stated = with_stated_units(answer, gold, reply) if problem.kind == "math" else []
            if not stated or any([await reader.same(problem, gold, one) for one in stated]):
                return True
    return False


async def grade_by_containing(problem: Problem, reply: str, answer: str | None) -> bool:
    """Accepts a reply that holds a gold's words anywhere outside its thinking, or that chooses the right option."""
    if problem.kind in ("choice", "select_all") and answer is not None:
        return answer in problem.answers
    text = without_thinking(reply)
    said = f" {normalise_words(text)} \n {normalise_words(text, keep_articles=True)} "
    golds = [problem.gold_text] if problem.choices else problem.answers  # a letter is in any reply
    return any(f" {normalise_words(gold)} " in said if any(map(str.isalnum, gold)) else gold in text for gold in golds)


async def _math_verify(worker: Worker, problem: Problem, reply: str, answer: str | None) -> bool:
    """Plain math-verify on the whole reply, for comparing with published figures."""
    verdicts = [await asyncio.to_thread(worker.ask, gold, reply) for gold in problem.answers]
    if None in verdicts and not any(verdicts):
        raise CannotTell("math-verify ran out of time")
    return any(verdicts)
