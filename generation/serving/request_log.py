"""`serve.log`: a row for each question that was served, in a file that `data.train` and `data.test` can read."""

import logging
import os
from dataclasses import asdict
from datetime import UTC, datetime
from pathlib import Path

from configs.errors import UserError
from generation.outputs import json_line
from generation.problems.rows import canonical
from generation.serving.answering import Exchange
from generation.serving.protocol import Answer
from generation.strategies.attempt import Response
from generation.tasks.task import Task

log = logging.getLogger("parasolve")

FORMAT = 1


class RequestLog:
    """The file is opened for each row, so it can be moved away while the server runs."""

    def __init__(self, name: str, task: Task) -> None:
        self._path, self._task, self._is_failing = Path(name).expanduser(), task, False
        if self._path.suffix != ".jsonl":
            raise UserError(f"serve.log={name} must end in .jsonl, so that it can be read as data.")
        try:
            self._path.parent.mkdir(parents=True, exist_ok=True)
            self._append("")
        except OSError as error:
            raise UserError(f"Cannot write serve.log={name}: {error.strerror}. Name another file.") from None

    def add(self, exchange: Exchange, answer: Answer | None, status: int, seconds: float) -> None:
        if (problem := exchange.problem) is None:
            return
        # Only the columns that the prompt uses, or a client could put a gold answer into the data.
        used = set(map(canonical, self._task.check_columns([problem]))) if problem.columns else set()
        columns = {name: value for name, value in problem.columns.items() if canonical(name) in used}
        served = {"format": FORMAT, "time": datetime.now(UTC).isoformat(timespec="seconds"), "status": status}
        served |= {"seconds": round(seconds, 3), "earlier_turns": len(exchange.request.messages) - 1}
        if answer:
            chosen = exchange.attempt.chosen if exchange.attempt else Response(answer.reply)  # even if it was withheld
            # A cell with a key like `given_answer` is kept out of prompts. One with `answer` is read as the gold.
            served |= {name: value for name, value in answer.details.items() if name != "answer"} | asdict(answer.usage)
            served |= {"given_answer": chosen.answer, "reply": chosen.reply and chosen.reply.text}
        try:
            self._append(json_line({**columns, "id": exchange.id, "problem": problem.text, "served": served}) + "\n")
            self._is_failing = False
        except OSError as error:
            if not self._is_failing:
                log.warning("Cannot write %s (%s), so requests are not logged for now.", self._path, error.strerror)
            self._is_failing = True

    def _append(self, text: str) -> None:
        with open(self._path, "a+b", opener=lambda path, flags: os.open(path, flags, 0o600)) as file:
            file.seek(max(file.tell() - 1, 0))
            is_cut = file.read(1) not in (b"", b"\n")  # by a kill or a full disk; it must not spoil the next row
            file.write(b"\n" * is_cut + text.encode(errors="replace"))
