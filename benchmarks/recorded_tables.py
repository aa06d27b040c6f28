"""Reads a log as plain arrays, for the peers in benchmarks.recorded. It shares no code with the product."""

import csv
import json
from pathlib import Path
from typing import NamedTuple

import numpy as np


class Table(NamedTuple):
    """The problems that have an attempt at every variant. The arrays are problems by variants."""

    variants: list[str]
    texts: list[str]
    subjects: list[str]
    correct: np.ndarray
    tokens: np.ndarray

    @property
    def best(self) -> int:
        return int(self.correct.mean(axis=0).argmax())

    def of_picks(self, picks: np.ndarray) -> tuple[float, float]:
        """The accuracy and the mean tokens, with one variant picked for each problem."""
        cells = np.arange(len(picks)), picks
        return float(self.correct[cells].mean()), float(self.tokens[cells].mean())


def read_table(problems: Path, log: Path) -> Table:
    cells: dict[tuple[str, str], tuple[float, float]] = {}
    with log.open(encoding="utf-8", newline="") as file:
        for row in csv.DictReader(file):
            tokens = float(row["prompt_tokens"]) + float(row["completion_tokens"])
            cells.setdefault((row["id"], row["variant"]), (float(row["correct"]), tokens))
    variants = list(dict.fromkeys(variant for _, variant in cells))
    rows = [json.loads(line) for line in problems.read_bytes().splitlines()]
    rows = [row for row in rows if all((row["id"], variant) in cells for variant in variants)]
    values = np.array([[cells[row["id"], variant] for variant in variants] for row in rows])
    texts, subjects = ([row[key] for row in rows] for key in ("problem", "subject"))
    return Table(variants, texts, subjects, values[..., 0], values[..., 1])
