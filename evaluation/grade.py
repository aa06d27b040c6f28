"""Grades the saved replies in replies=FILE (columns gold and response), and prints the rows with `correct` set."""

import logging
from pathlib import Path
from typing import cast

from configs.command import run_command
from configs.errors import UserError
from configs.schema import Config
from generation.llm.chat import Reply
from generation.outputs import json_line
from generation.problems.loading import kind_of_answers
from generation.problems.problem import Kind, Problem
from generation.problems.rows import Row, canonical
from generation.problems.tables import read_rows
from generation.runtime import Runtime

log = logging.getLogger("parasolve")

GOLD_COLUMNS = ("gold", "gold_answer", "target", "answer")
REPLY_COLUMNS = ("response", "reply", "completion", "output")


def main(config: Config) -> None:
    if config.replies is None:
        raise UserError("Name the file to grade with replies=FILE. It needs the columns gold and response.")
    rows = read_rows(Path(config.replies).expanduser(), (*GOLD_COLUMNS, *REPLY_COLUMNS))
    for names in (GOLD_COLUMNS, REPLY_COLUMNS):
        if not any(row.column(*names) for row in rows):
            raise UserError(f"{config.replies} has no column named {names[0]}. It needs gold and response.")
    for row in rows:
        if not row.column(*REPLY_COLUMNS):
            raise UserError(f"{row.where}: the row has no response. Add one, or delete the row.")
    golds = [_golds(row) for row in rows]
    kind = kind_of_answers(golds) if config.data.kind == "auto" else cast(Kind, config.data.kind)
    problems = [_problem(row, gold, kind) for row, gold in zip(rows, golds, strict=True)]
    unanswered = []
    with Runtime(config) as runtime:

        async def grade(job: tuple[Row, Problem]) -> bool | None:
            row, problem = job
            text = row.get(*REPLY_COLUMNS)
            reply = Reply("" if text is None else str(text), str(row.get("finish_reason") or "stop"), 0, 0)
            answer = runtime.grader.answer(problem, reply)
            if answer is None:
                unanswered.append(row.where)
            return await runtime.grader.is_correct(problem, answer) if problem.answers else None

        verdicts = runtime.stages.map("grade", grade, list(zip(rows, problems, strict=True)))
    for row, verdict in zip(rows, verdicts, strict=True):
        cells = {name: value for name, value in row.cells.items() if canonical(name) != "correct"}
        print(json_line(cells | {"correct": verdict}))
    skipped = verdicts.count(None)
    log.info(
        "Graded as data.kind=%s: %d of %d are correct; %d more have no usable gold.",
        *(kind, verdicts.count(True), len(rows) - skipped, skipped),
    )
    if unanswered:
        log.warning("No answer could be read in %d replies, such as %s.", len(unanswered), unanswered[0])


def _golds(row: Row) -> tuple[str, ...]:
    gold = row.get(row.column(*GOLD_COLUMNS) or "gold")
    return tuple(filter(None, map(row.as_text, gold if isinstance(gold, list) else [gold])))


def _problem(row: Row, answers: tuple[str, ...], kind: Kind) -> Problem:
    if kind == "choice":
        choices = row.get("choices")
        return Problem(row.where, "", answers, tuple(choices if isinstance(choices, list) else "ABCDE"), kind="choice")
    return Problem(row.where, str(row.get("problem", "question") or ""), answers, kind=kind)


if __name__ == "__main__":
    run_command(main, "evaluation.grade")
