"""The CSV file in which a person reviews paraphrases."""

import csv
from collections.abc import Iterable
from pathlib import Path
from typing import NamedTuple

from configs import UserError
from generation.outputs import check_format, output_file
from generation.paraphrasing.paraphrase import Paraphrase
from generation.paraphrasing.prompts import Judgement
from generation.problems import Problem, Row, read_rows
from generation.tasks import Variants

FORMAT = 1
COLUMNS = (
    *("id", "type", "problem", "paraphrase", "consistent", "technique", "rewrite"),
    *("fault", "judge_consistent", "judge_technique", "judge_reason", "format"),
)
FORMULA_STARTS = ("=", "+", "-", "@", "\t", "\r", "'")
YES, NO = ("yes", "y", "true", "1", "pass", "ok"), ("no", "n", "false", "0", "fail")


class Review(NamedTuple):
    problem: str
    paraphrase: Paraphrase  # as it stands after the review
    person: tuple[bool | None, bool | None]  # consistent, technique
    judge: tuple[bool | None, bool | None]


def review_path(named: str | None, out_dir: Path) -> Path | None:
    """The file that `verify.reviews` names, or else the sheet in out_dir if there is one."""
    if named:
        return Path(named).expanduser()
    return out_dir / "review.csv" if (out_dir / "review.csv").exists() else None


def write_review_sheet(path: Path, entries: Iterable[tuple[Problem, Paraphrase]]) -> None:
    with output_file(path, encoding="utf-8-sig") as file:  # Excel needs the mark to read UTF-8
        writer = csv.writer(file)
        writer.writerow(COLUMNS)
        for problem, paraphrase in entries:
            judged = paraphrase.judgement
            verdicts = [("no", "yes")[verdict] for verdict in judged[:2]] if judged else ["", ""]
            cells = [problem.id, paraphrase.type, problem.text, paraphrase.text, "", "", ""]
            cells += [paraphrase.fault or "", *verdicts, paraphrase.reason, str(FORMAT)]
            writer.writerow(f"'{cell}" if cell.startswith(FORMULA_STARTS) else cell for cell in cells)


def read_reviews(path: Path | None, variants: Variants) -> list[Review]:
    """The rows in which a person gave a verdict or a rewrite."""
    rows = read_rows(path, ("paraphrase", "rewrite")) if path else []
    return [_review(row, variants) for row in rows if row.get("consistent", "technique", "rewrite") is not None]


def _review(row: Row, variants: Variants) -> Review:
    check_format(row.where, row.get("format"), FORMAT)
    problem, rewrite = _text(row, "problem"), _text(row, "rewrite")
    if not problem:
        raise UserError(f"{row.where}: the problem is missing. Keep that column as it was exported.")
    code = variants.find(_text(row, "type"), row.where)
    consistent, technique = _verdict(row, "consistent"), _verdict(row, "technique")
    judge = _verdict(row, "judge_consistent"), _verdict(row, "judge_technique")
    text = rewrite or _text(row, "paraphrase")
    if rewrite:
        fault = None
    elif not text:
        fault = "empty"
    else:
        # A question that the person left open stays as the checks and the judge answered it.
        sound = row.get("fault") in (None, "wrong_technique") if consistent is None else consistent
        fault = Judgement(sound, judge[1] is not False if technique is None else technique, "").fault
    return Review(problem, Paraphrase(code, text, fault, source="review"), (consistent, technique), judge)


def _text(row: Row, column: str) -> str:
    text = str(row.get(column) or "").replace("\r\n", "\n").strip()
    return text[1:] if text.startswith("'") and text[1:].startswith(FORMULA_STARTS) else text


def _verdict(row: Row, column: str) -> bool | None:
    text = row.text(column)
    if text is not None and text.lower() not in (*YES, *NO):
        raise UserError(f"{row.where}: {column} is {text!r}. Write yes or no, or leave it empty.")
    return None if text is None else text.lower() in YES
