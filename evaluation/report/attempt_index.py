"""Indexes attempts.jsonl by problem, so that the report holds only one problem's replies in memory at a time."""

import json
from dataclasses import dataclass, field
from typing import Any, BinaryIO

from evaluation.results import Results

AttemptRow = dict[str, Any]

VERDICT_SIGNS = {True: "1", False: "0", None: "-"}


@dataclass(slots=True)
class IndexedProblem:
    """What filters and searches need of a problem, and where its attempts lie in the file."""

    id: str
    text: str
    about: str  # its subject and level
    verdicts: dict[str, str] = field(default_factory=dict)  # for each strategy, a sign for each run
    marked: dict[str, list[str]] = field(default_factory=dict)  # for each mark, the strategies that have it
    offsets: list[int] = field(default_factory=list)
    size: int = 0  # of its attempts, in bytes

    def read_attempts(self, file: BinaryIO) -> list[AttemptRow]:
        rows = []
        for offset in self.offsets:
            file.seek(offset)
            rows.append(json.loads(file.readline().decode()))
        return rows


def index_attempts(file: BinaryIO, results: Results) -> dict[tuple[str, str], list[IndexedProblem]]:
    """The problems of each solver and benchmark, in the order in which they were tested."""
    tables: dict[tuple[str, str], dict[str, IndexedProblem]] = {}
    # A log of verdicts alone records no answer at all, and there none is missing.
    missing = {(row.solver, row.benchmark, row.strategy) for row in results.rows if row.no_answer}
    offset = 0
    for line in file:
        row = json.loads(line.decode())
        problems, strategy = tables.setdefault((row["solver"], row["benchmark"]), {}), row["strategy"]
        if row["id"] not in problems:
            about = " · ".join(filter(None, [row["subject"], row["level"]]))
            problems[row["id"]] = IndexedProblem(row["id"], row["problem"], about)
        problem = problems[row["id"]]
        problem.verdicts[strategy] = problem.verdicts.get(strategy, "") + VERDICT_SIGNS[row["correct"]]
        for mark in _marks(row, (row["solver"], row["benchmark"], strategy) in missing):
            problem.marked.setdefault(mark, []).append(strategy)
        problem.offsets.append(offset)
        problem.size += len(line)
        offset += len(line)
    return {table: list(problems.values()) for table, problems in tables.items()}


def _marks(row: AttemptRow, misses_answers: bool) -> list[str]:
    """These are named after the counts of a results row, which link to the problems that have them."""
    is_graded = row["correct"] is not None
    marks = {
        "failed": not is_graded,
        "no_answer": misses_answers and row["correct"] is False and row["answer"] is None and row["replies"],
        "cut_off": is_graded and row["cut_off"],
        "leaked": row["leaked"],
        "overlaps": row.get("overlaps"),
    }
    return [mark for mark, applies in marks.items() if applies]
