"""Reads and writes `labels.jsonl`."""

import logging
import re
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from configs.errors import UserError
from generation.labelling.evidence import Evidence, rank_variants
from generation.labelling.labels import make_label
from generation.outputs import OutputFolder, check_format
from generation.problems.problem import Problem
from generation.problems.rows import Row
from generation.problems.tables import read_rows
from generation.tasks.variants import ORIGINAL, Variants

log = logging.getLogger("parasolve")

FORMAT = 1


def save_labels(out: OutputFolder, evidence: Sequence[Evidence], scheme: str, n: int) -> None:
    ranking = rank_variants(evidence)

    def row(one: Evidence) -> dict[str, Any]:
        label = make_label(one, scheme, n, ranking)
        return {
            "format": FORMAT,
            "id": one.problem.id,
            "problem": one.problem.text,
            "subject": one.problem.subject,
            "scheme": scheme,
            "labels": label.types,
            "targets": [round(target, 4) for target in label.targets],
            "correct": one.correct,
            "trials": one.trials,
            "leaks": one.leaks,
        }

    about = f"labels for {len(evidence)} problems, whose best variants are, in order, {', '.join(ranking[:5])},"
    out.write_rows("labels.jsonl", map(row, evidence), about)
    if leaks := sum(len(one.leaks) for one in evidence):
        log.warning("%d paraphrases state the answer when their problem does not; see `leaks` there.", leaks)


def read_labels(path: Path, problems: Sequence[Problem], variants: Variants) -> list[Evidence]:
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
        if name in by_id and by_id[name].text == problem.text:
            problem = by_id[name]  # with its group, which keeps it on one side of every split
        found[name] = _evidence(row, problem, variants)
    if not found:
        raise UserError(f"{path} holds no labels. Add rows, or leave data.labels unset.")
    return list(found.values())


def _evidence(row: Row, problem: Problem, variants: Variants) -> Evidence:
    evidence = Evidence(problem, variants, leaks=_names(row, "leaks", variants))
    correct, trials = row.get("correct"), row.get("trials")
    if isinstance(correct, dict):
        for wording, count in correct.items():
            tries = trials.get(wording) if isinstance(trials, dict) else trials
            if not (isinstance(count, int) and isinstance(tries, int) and 0 <= count <= tries):
                raise UserError(f"{row.where}: {wording} needs whole numbers, with correct at most trials.")
            evidence.add(ORIGINAL if wording.lower() == ORIGINAL else variants.find(wording, row.where), count, tries)
    elif not row.column("labels"):
        raise UserError(f"{row.where}: give labels (such as SBS, TW), or correct and trials for each variant.")
    elif row.get("labels") or not row.column("correct"):
        evidence.given = _names(row, "labels", variants)
    return evidence


def _names(row: Row, column: str, variants: Variants) -> list[str]:
    """Reads a list of variants, several in one cell, or a zero or one for each variant."""
    value = row.get(column) or []
    items = value if isinstance(value, list) else re.findall(r"[^\s,;|\[\]'\"][^,;|\[\]'\"]*", str(value))
    items = [
        word for item in map(str, items) for word in ([item] if variants.match(item) else re.findall(r"[\w.]+", item))
    ]
    if len(items) == len(variants) and set(items) <= {"0", "1", "0.0", "1.0"}:
        return [name for name, item in zip(variants, items, strict=True) if float(item)]
    return [variants.find(item, row.where) for item in items]
