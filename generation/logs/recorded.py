"""One recorded attempt, and how the cells of a log's row are read into it."""

import logging
import re
from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

from configs.errors import UserError
from generation.logs.columns import SETTING, VERDICTS, Columns, word
from generation.outputs import check_format
from generation.problems.rows import Row, is_empty

log = logging.getLogger("parasolve")

FORMAT = 1  # of our own attempts.jsonl
# These strategies saw the gold, so nothing may be learned from their attempts.
HINDSIGHT = ("best_per_instance", "potential", "potential_resamples")
_ONE_VARIANT = re.compile(r"variant:(.+)|paraphrases_only:(\D[^:]*)(?::1)?")
_NO_ANSWER = r"invalid|none|null|unknown|error|empty|n/a|no[ _-]?answer|not[ _-]found"
_PLACEHOLDER = re.compile(
    rf"(?i)[\[<]({_NO_ANSWER})[\w ]*[\]>]|#?n/a|nan|no_answer|unpars\w+|(pars|extract)\w*[ _](error|fail\w*)"
)
_MAY_BE_PLACEHOLDER = re.compile(rf"(?i){_NO_ANSWER}")  # "invalid" is also a class, and "none" an answer
_WHOLE_REPLY = re.compile(
    r"(?i)\banswer\W{0,3}( is\b|:)|#### |[a-z]{2} \S+.*\n|\n.*[a-z]{2} \S|(\b[a-z]+ ){3}.*[.!]\s*$"
)


class Recorded(NamedTuple):
    """One attempt. An empty prediction is a reply with no answer; an attempt that `is_unknown` says nothing."""

    correct: bool | None = None
    prediction: str | None = None
    reply: str | None = None
    prompt_tokens: int = 0
    completion_tokens: int = 0
    seconds: float | None = None
    dollars: float | None = None  # what the log says that it cost
    cached_tokens: int = 0  # those of the prompt tokens that the provider had cached

    @property
    def is_unknown(self) -> bool:
        return self.correct is None and self.prediction is None and self.reply is None


class Entry(NamedTuple):
    """An attempt with the row that it came from. Its variant is "" in a file that has one and does not name it."""

    row: Row
    variant: str
    attempt: Recorded


def is_our_own(row: Row) -> bool:
    return "replies" in row.cells and "strategy" in row.cells


def read_entries(rows: Sequence[Row], columns: Columns) -> list[Entry]:
    failed = {id(row): row for row in rows if _has_failed(row, columns)} if columns["error"] else {}
    if first := next(iter(failed.values()), None):
        log.warning(
            "%d attempts have an error, such as %.60r at %s. They are unknown, not wrong. To grade them, set %s.error=.",
            *(len(failed), first.get(*columns["error"]), first.where, SETTING),
        )
    found = [
        one._replace(attempt=Recorded()) if id(row) in failed else one for row in rows for one in _entries(row, columns)
    ]
    made = [one for one in found if not one.attempt.is_unknown]
    for side in ("prompt_tokens", "completion_tokens"):
        missing = [row for row, _, one in made if not getattr(one, side) and _number(row, columns[side]) is None]
        if 0 < len(missing) < len(made):
            log.warning(
                "%d attempts have no %s, such as %s. Their cost is understated, or unknown if they have no tokens.",
                *(len(missing), side, missing[0].where),
            )
    if totals := [row for row, _, one in made if one.completion_tokens and not row.get(*columns["completion_tokens"])]:
        log.warning(
            "%d attempts have only a total of tokens, which is priced as output, such as %s.",
            len(totals),
            totals[0].where,
        )
    return _without_placeholders(found)


def _entries(row: Row, columns: Columns) -> Iterator[Entry]:
    for name, field in columns.wide.items():
        cell = row.get(name)
        if field == "correct" and (verdict := _verdict(row, cell)) is not None:
            yield Entry(row, name.strip(), Recorded(verdict))
        elif field != "correct" and cell is not None:
            yield Entry(
                row,
                name.strip(),
                Recorded(None, *_answers(row, *((cell, None) if field == "prediction" else (None, cell)))),
            )
    if columns.wide:
        return
    parts = [row.text(column) or "" for column in columns["variant"]]
    if not all(parts):
        raise UserError(f"{row.where}: an attempt needs the name of its variant. Add it, or delete the row.")
    if not (name := "/".join(parts)).isprintable():
        raise UserError(f"{row.where}: the variant's name {name!r:.60} must be one line of plain text.")
    correct, prediction, reply = _verdict(row, row.get(*columns["correct"])), None, None
    seconds, dollars = _number(row, columns["seconds"]), _number(row, columns["dollars"])
    if is_our_own(row):
        check_format(row.where, row.get("format"), FORMAT)
        if name.partition(":")[0].rpartition("+")[2] in HINDSIGHT:
            return
        name = (one[1] or one[2]) if (one := _ONE_VARIANT.fullmatch(name)) else name
        prediction = None if correct is None else str(row.get("answer") or "")
        dollars = dollars or None  # a model without a price costs 0 there
    elif row.column(*columns["prediction"], *columns["reply"]):
        prediction, reply = _answers(row, row.get(*columns["prediction"]), row.get(*columns["reply"]))
        # With a column of verdicts, a row that has neither a verdict nor an answer is a missing cell.
        if prediction is None and reply is None and not (row.column(*columns["correct"]) and correct is None):
            prediction = ""
    prompt, completion = _tokens(row, columns["prompt_tokens"]), _tokens(row, columns["completion_tokens"])
    if total := _tokens(row, columns["total_tokens"]):  # some providers count thinking only in the total
        prompt = prompt or (max(0, total - completion) if completion else 0)
        completion = max(completion, total - prompt)
    cached = _tokens(row, columns["cached_tokens"])
    yield Entry(row, name, Recorded(correct, prediction, reply, prompt, completion, seconds, dollars, cached))


def _answers(row: Row, prediction: Any, reply: Any) -> tuple[str | None, str | None]:
    """A prediction that is a whole reply has yet to have its answer found."""
    prediction = str(prediction) if isinstance(prediction, str | list | dict) else row.as_text(prediction)
    reply = None if reply is None else str(reply)
    if prediction and (prediction == reply or (" " in prediction and _WHOLE_REPLY.search(prediction[-2000:]))):
        return None, reply or prediction
    return prediction, reply


def _without_placeholders(entries: list[Entry]) -> list[Entry]:
    """What a tool writes where it found no answer must not win a vote. A text that was ever right is an answer."""
    right = {one.prediction for *_, one in entries if one.correct}
    blank = {text for text in {one.prediction for *_, one in entries} if text and _PLACEHOLDER.fullmatch(text.strip())}
    wrong = {one.prediction for *_, one in entries if one.correct is False}
    blank = (blank | {text for text in wrong if text and _MAY_BE_PLACEHOLDER.fullmatch(text.strip())}) - right
    return [
        one._replace(attempt=one.attempt._replace(prediction="")) if one.attempt.prediction in blank else one
        for one in entries
    ]


def _has_failed(row: Row, columns: Columns) -> bool:
    error = row.get(*columns["error"])
    return (
        error is not None
        and VERDICTS.get(word(error), True) is True
        and not _verdict(row, row.get(*columns["correct"]))
    )


def _verdict(row: Row, cell: Any) -> bool | None:
    if is_empty(cell):
        return None
    if (said := word(cell)) not in VERDICTS:
        raise UserError(f"{row.where}: {str(cell)[:40]!r} is no verdict. Write 1 or 0, or leave the cell empty.")
    return VERDICTS[said]


def _number(row: Row, names: Sequence[str]) -> float | None:
    if not names or (cell := row.get(*names)) is None or VERDICTS.get(word(cell), "") is None:
        return None
    digits = str(cell).strip().strip("$ ")
    digits = digits.replace(",", ".") if digits.startswith("0,") else re.sub(r"[, \xa0'](?=\d{3}(?!\d))", "", digits)
    if not re.fullmatch(r"\d+(\.\d*)?(e[-+]?\d{1,2})?", digits, re.IGNORECASE):
        raise UserError(f"{row.where}: {names[0]} is {str(cell)[:40]!r}. Write a number that is not negative.")
    return float(digits)


def _tokens(row: Row, names: Sequence[str]) -> int:
    if isinstance(cell := row.get(*names), str) and cell.isdecimal():
        return int(cell)
    if isinstance(cell, str) and re.fullmatch(r"[1-9]\d{0,2}\.\d{3}", cell.strip()):
        raise UserError(f"{row.where}: the point in {names[0]} {cell} may mark thousands. Write a whole number.")
    return int(_number(row, names) or 0)
