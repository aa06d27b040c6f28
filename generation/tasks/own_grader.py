"""Runs a user's grader function in a child process, where one that hangs or exits can be ended or outlived."""

import asyncio
import faulthandler
import importlib.util
import json
import os
import sys
from collections.abc import Callable
from pathlib import Path
from typing import Any

from configs.errors import UserError
from generation.grading.worker import Worker
from generation.problems.problem import Problem
from generation.tasks.judge import CannotTell

IMPORT_ALLOWANCE = 10  # times the limit of one call, since a file may load a model
HOPELESS_OVERRUNS = 3


class FunctionGrader(Worker):
    """A user's `f(reply, gold, row) -> bool | None`, named as FILE.py:FUNCTION."""

    def __init__(self, name: str, seconds: float) -> None:
        file, _, self._function = name.rpartition(":")
        super().__init__(__name__, Path(file).expanduser().resolve(), self._function, seconds, shows_errors=True)
        self._name, self._overruns, self._turn = name, 0, asyncio.Lock()
        self._overrun = f"ended its process, or ran out of time (answer.grader_seconds={seconds:g})"
        self._start()

    async def grade(self, problem: Problem, reply: str, answer: str | None) -> bool:
        row = {"id": problem.id, "problem": problem.text, **problem.columns, **problem.gold_columns}
        async with self._turn:  # so that waiting calls hold no thread, and can be cancelled
            verdict = await asyncio.to_thread(self.ask, reply, problem.answers, row)
        self._overruns = self._overruns + 1 if verdict is None else -sys.maxsize  # one answer shows that it can work
        if self._overruns >= HOPELESS_OVERRUNS:
            raise UserError(
                f"grader={self._name} {self._overrun} on each of the first replies. Mend it, or allow more."
            )
        if not isinstance(verdict, bool):
            raise CannotTell(f"{self._function} {verdict or self._overrun}")
        return verdict

    def _warm_up(self) -> None:
        if (fault := json.loads(self._exchange("") or "null")) != "":
            self._stop()
            raise UserError(f"grader={self._name}: {fault or f'importing the file {self._overrun}.'}")


def _import_function(path: Path, name: str) -> Callable[[str, str, dict[str, Any]], Any]:
    spec = importlib.util.spec_from_file_location(f"parasolve_grader_{path.stem}", path) if path.is_file() else None
    if spec is None or spec.loader is None:
        raise UserError(f"{path} is no Python file. Give the grader as FILE.py:FUNCTION.")
    module = sys.modules[spec.name] = importlib.util.module_from_spec(spec)
    sys.path.append(str(path.parent))  # last, so that it finds its neighbours and none of them hides a package
    try:
        spec.loader.exec_module(module)
    except SystemExit:
        raise UserError("the file exits when it is imported. Put its script under if __name__ == '__main__'.") from None
    except Exception as error:  # the user's code may raise anything
        raise UserError(f"importing {path.name} raised {type(error).__name__}: {error}") from None
    if not callable(getattr(module, name, None)):
        raise UserError(f"{path.name} has no function {name}(reply, gold, row).")
    return getattr(module, name)


def _verdict(function: Callable[..., Any], reply: str, golds: list[str], row: dict[str, Any]) -> bool | str:
    """The verdict, or why there is none."""
    try:
        verdicts = [function(reply, gold, dict(row)) for gold in golds]
        if odd := [verdict for verdict in verdicts if verdict not in (True, False, None)]:
            return f"returned {odd[0]!r:.60}, not True, False or None"
    except (Exception, SystemExit) as error:  # whatever the user's code raises is its failure, not the reply's
        return f"raised {type(error).__name__}: {str(error)[:200]}"
    return "returned None" if None in verdicts and not any(verdicts) else any(verdicts)


def _serve(path: Path, name: str, seconds: float) -> None:
    """Answers a question a line. The first is empty, and its answer is what went wrong in the import."""
    questions, answers, nowhere = os.fdopen(os.dup(0)), os.fdopen(os.dup(1), "w"), os.open(os.devnull, os.O_RDWR)
    os.dup2(nowhere, 0)  # the user's code may read, print and fork without touching the two pipes
    os.dup2(2, 1)
    os.register_at_fork(after_in_child=answers.close)
    for line in questions:
        # This watchdog ends the process even inside C code, and leaves the alarm signal to the user.
        faulthandler.dump_traceback_later(seconds * (1 if line.strip() else IMPORT_ALLOWANCE), exit=True, file=nowhere)
        try:
            if not line.strip():
                function = _import_function(path, name)
            answer = _verdict(function, *json.loads(line)) if line.strip() else ""
        except UserError as error:
            answer = str(error)
        faulthandler.cancel_dump_traceback_later()
        print(json.dumps(answer), file=answers, flush=True)


if __name__ == "__main__":
    _serve(Path(sys.argv.pop(1)), sys.argv.pop(1), float(sys.argv.pop(1)))
