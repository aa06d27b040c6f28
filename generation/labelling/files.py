"""Reads and writes `labels.jsonl`."""

import logging
import re
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from configs.errors import UserError
from configs.schema import Config
from generation.labelling.evidence import Evidence, rank_types
from generation.labelling.labels import make_label
from generation.outputs import check_format, write_rows
from generation.paraphrasing.types import CODES, ORIGINAL, type_code
from generation.problems.problem import Problem
from generation.problems.rows import Row
from generation.problems.tables import read_rows

log = logging.getLogger("parasolve")

FORMAT = 1


def save_labels(path: Path, evidence: Sequence[Evidence], config: Config) -> None:
    ranking = rank_types(evidence)

    def row(one: Evidence) -> dict[str, Any]:
        label = make_label(one, config.labels.scheme, config.n, ranking)
        return {
            "format": FORMAT,
            "id": one.problem.id,
            "problem": one.problem.text,
            "subject": one.problem.subject,
            "scheme": config.labels.scheme,
            "labels": label.types,
            "targets": [round(target, 4) for target in label.targets],
            "correct": one.correct,
            "trials": one.trials,
            "leaks": one.leaks,
        }

    write_rows(path, map(row, evidence))
    log.info("Wrote labels for %d problems to %s. Best types: %s.", len(evidence), path, " ".join(ranking[:5]))
    if leaks := sum(len(one.leaks) for one in evidence):
        log.warning("%d paraphrases state the answer when their problem does not; see `leaks` there.", leaks)


def read_labels(path: Path, problems: Sequence[Problem]) -> list[Evidence]:
    """A row without the problem's text is matched to `problems` by its id."""
    by_id = {problem.id: problem for problem in problems}
    found: dict[str, Evidence] = {}
    for row in read_rows(path, ("id", "problem", "labels")):
        check_format(row.where, row.get("format"), FORMAT)
        name, text = row.text("id") or row.where, row.text("problem")
        if name in found:
            raise UserError(f"{row.where}: the id {name} has labels already. Keep one row for each problem.")
        if not text and name not in by_id:
            raise UserError(f"{row.where}: no problem in data.train has this id. Set data.train, or add `problem`.")
        problem = Problem(name, text, subject=row.text("subject")) if text else by_id[name]
        found[name] = _evidence(row, problem)
    if not found:
        raise UserError(f"{path} holds no labels. Add rows, or leave data.labels unset.")
    return list(found.values())


def _evidence(row: Row, problem: Problem) -> Evidence:
    evidence = Evidence(problem, leaks=_codes(row, "leaks"))
    correct, trials = row.get("correct"), row.get("trials")
    if isinstance(correct, dict):
        for wording, count in correct.items():
            tries = trials.get(wording) if isinstance(trials, dict) else trials
            if not (isinstance(count, int) and isinstance(tries, int) and 0 <= count <= tries):
                raise UserError(f"{row.where}: {wording} needs whole numbers, with correct at most trials.")
            evidence.add(ORIGINAL if wording.lower() == ORIGINAL else type_code(wording, row.where), count, tries)
    elif not row.column("labels"):
        raise UserError(f"{row.where}: give labels (such as SBS, TW), or correct and trials for each type.")
    elif row.get("labels") or not row.column("correct"):
        evidence.given = _codes(row, "labels")
    return evidence


def _codes(row: Row, column: str) -> list[str]:
    """From a list of codes, codes in one cell, or twelve zeros and ones."""
    value = row.get(column) or []
    items = value if isinstance(value, list) else re.findall(r"\w+", str(value))
    if len(items) == len(CODES) and {str(item) for item in items} <= {"0", "1", "0.0", "1.0"}:
        return [code for code, item in zip(CODES, items, strict=True) if float(item)]
    return [type_code(str(item), row.where) for item in items]
