"""The graders, each of which says whether a reply is right. They share one small protocol."""

import asyncio
import importlib.util
import sys
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any, Protocol

from configs.errors import UserError
from generation.grading.extract import without_thinking
from generation.grading.short_answers import normalise_words
from generation.grading.worker import SymbolicWorker
from generation.llm.model import LanguageModel
from generation.problems.problem import Problem
from generation.tasks.answers import UNKNOWN_FUNCTION, UNKNOWN_JUDGE, AnswerReader
from generation.tasks.judge import CannotTell, JudgeGrader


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
    return FunctionGrader(name)


class AutoGrader:
    """Compares the answer with each gold, by the rules for the problem's kind."""

    def __init__(self, reader: AnswerReader) -> None:
        self._reader = reader

    async def grade(self, problem: Problem, reply: str, answer: str | None) -> bool:
        for gold in problem.answers:
            if answer is not None and await self._reader.same(problem, gold, answer):
                return True
        return False

    def close(self) -> None:
        pass


class ContainsGrader:
    """Accepts a reply that holds a gold's words anywhere outside its thinking, or that chooses the right option."""

    async def grade(self, problem: Problem, reply: str, answer: str | None) -> bool:
        if problem.kind == "choice" and answer is not None:
            return answer in problem.answers
        text = without_thinking(reply)
        said = f" {normalise_words(text)} \n {normalise_words(text, keep_articles=True)} "
        golds = [problem.gold_text] if problem.kind == "choice" else problem.answers  # a letter is in any reply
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


class FunctionGrader:
    """A user's `f(reply, gold, row) -> bool | None`, named as FILE.py:FUNCTION.

    The file is imported and called in one thread of its own, so what it opens on import stays usable.
    """

    def __init__(self, name: str) -> None:
        self._name = name.rpartition(":")[2]
        self._thread = ThreadPoolExecutor(max_workers=1, thread_name_prefix="parasolve-own-grader")
        self._function = self._thread.submit(_import_function, name).result()

    async def grade(self, problem: Problem, reply: str, answer: str | None) -> bool:
        return await asyncio.get_running_loop().run_in_executor(self._thread, self._grade, problem, reply)

    def close(self) -> None:
        self._thread.shutdown(wait=False, cancel_futures=True)

    def _grade(self, problem: Problem, reply: str) -> bool:
        row = {"id": problem.id, "problem": problem.text, **problem.columns, **problem.gold_columns}
        try:
            verdicts = [self._function(reply, gold, dict(row)) for gold in problem.answers]
            odd = [verdict for verdict in verdicts if verdict not in (True, False, None)]
        except (Exception, SystemExit) as error:  # whatever the user's code raises is its failure, not the reply's
            raise CannotTell(f"{self._name} raised {type(error).__name__}: {str(error)[:200]}") from None
        if odd:
            raise CannotTell(f"{self._name} returned {odd[0]!r:.60}, not True, False or None")
        if None in verdicts and not any(verdicts):
            raise CannotTell(f"{self._name} returned None")
        return any(verdicts)


def _import_function(name: str) -> Callable[[str, str, dict[str, Any]], Any]:
    file, _, function = name.rpartition(":")
    path = Path(file).expanduser().resolve()
    spec = importlib.util.spec_from_file_location(f"parasolve_grader_{path.stem}", path) if path.is_file() else None
    if spec is None or spec.loader is None:
        raise UserError(f"grader={name}: {file} is no Python file. Give the grader as FILE.py:FUNCTION.")
    module = sys.modules[spec.name] = importlib.util.module_from_spec(spec)
    sys.path.append(str(path.parent))  # last, so that it finds its neighbours and none of them hides a package
    try:
        spec.loader.exec_module(module)
    except Exception as error:  # the user's code may raise anything
        raise UserError(f"grader={name}: importing {file} raised {type(error).__name__}: {error}") from None
    if not callable(getattr(module, function, None)):
        raise UserError(f"grader={name}: {file} has no function {function}(reply, gold, row).")
    return getattr(module, function)
