"""Reads `data.attempts`, a table of recorded attempts.

It may be long (a row for each attempt), wide (a 0/1 column for each variant), or an attempts.jsonl of our own.
"""

import logging
import re
import unicodedata
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from statistics import median_low
from typing import Any, NamedTuple

from configs.errors import UserError
from configs.schema import MAX_VARIANTS, Config
from generation.outputs import check_format
from generation.problems.problem import Problem, fingerprint
from generation.problems.rows import Row, canonical, is_empty
from generation.problems.tables import read_rows
from generation.tasks.variants import ORIGINAL, Variant, Variants, read_variants

log = logging.getLogger("parasolve")

FORMAT = 1  # of our own attempts.jsonl
ID, TEXT = ("id", "problem_id", "question_id", "unique_id"), ("problem", "question")
VARIANT = ("variant", "strategy", "type")
CORRECT, PREDICTION, REPLY = ("correct", "is_correct"), ("prediction", "pred"), ("reply", "response")
NOT_VARIANTS = {*map(canonical, (*ID, *TEXT, "answer", "gold", "subject", "level", "group", "run", "trial", "format"))}
VERDICTS = {
    **dict.fromkeys(("1", "true", "yes", "y", "correct", "right", "pass"), True),
    **dict.fromkeys(("0", "false", "no", "n", "incorrect", "wrong", "fail"), False),
    **dict.fromkeys(("na", "n/a", "#n/a", "nan", "null", "none", "-", "?"), None),
}
# These strategies saw the gold, so nothing may be learned from their attempts.
HINDSIGHT = ("best_per_instance", "potential", "potential_resamples")
_ONE_VARIANT = re.compile(r"variant:(.+)|paraphrases_only:(\D[^:]*)(?::1)?")


class Recorded(NamedTuple):
    """One attempt. An empty prediction is a reply with no answer; an attempt that `is_unknown` says nothing."""

    correct: bool | None = None
    prediction: str | None = None
    reply: str | None = None
    prompt_tokens: int = 0
    completion_tokens: int = 0
    seconds: float | None = None
    dollars: float | None = None  # what the log says that it cost

    @property
    def is_unknown(self) -> bool:
        return self.correct is None and self.prediction is None and self.reply is None


class AttemptLog:
    """`defined` are the variants of the settings, if they name any. The log's names are matched to them."""

    def __init__(self, path: Path, defined: Variants | None) -> None:
        rows = read_rows(path, (*ID, *VARIANT, *TEXT))
        _check_one_solver(path, rows)
        entries = list(_long(rows) if _is_long(rows) else _wide(path, rows))
        _warn_of_missing_tokens(entries)
        self.variants, renamed = _variants(path, list(dict.fromkeys(name for _, name, _ in entries)), defined)
        # Ids repeat from file to file, so the text decides where the log has both.
        self._by_text: dict[str, dict[str, list[Recorded]]] = {}
        self._by_id: dict[str, dict[str, list[Recorded]]] = {}
        self._text_of_id: dict[str, str] = {}
        for row, name, attempt in entries:
            if name in renamed:
                self._attempts_for(row).setdefault(renamed[name], []).append(attempt)
        self.has_answers = any(attempt.prediction or attempt.reply for *_, attempt in entries)
        counts: dict[str, list[int]] = {}
        for attempts in {id(one): one for one in (*self._by_id.values(), *self._by_text.values())}.values():
            for name, samples in attempts.items():
                counts.setdefault(name, []).append(len(samples))
        self._samples = {name: median_low(own) for name, own in counts.items()}
        self.most_samples = max(map(max, counts.values()))

    def of(self, problem: Problem) -> Mapping[str, Sequence[Recorded]]:
        """The problem's attempts for each variant, in the file's order."""
        problem_id = _plain_id(problem.id)
        if self._by_text:
            mark = fingerprint(problem.text)
            return (
                self._by_text.get(f"{problem_id} {mark}")
                or self._by_text.get(f" {mark}")
                or self._by_id.get(problem_id, {})
            )
        return self._by_id.get(problem_id, {})

    def samples(self, variant: str) -> int:
        """How many attempts the variant has on a typical problem."""
        return self._samples.get(variant, 0)

    def covered(self, problems: Sequence[Problem], part: str) -> list[Problem]:
        """The problems that have attempts. The others are counted in a warning."""
        kept = [problem for problem in problems if self.of(problem)]
        for problem in kept:
            by_id = self.of(problem) is self._by_id.get(_plain_id(problem.id))
            if by_id and self._text_of_id.setdefault(problem.id, problem.text) != problem.text:
                raise UserError(
                    f"Two problems have the id {problem.id}, so it is unclear whose attempts data.attempts holds. "
                    "Make the ids differ from file to file, or give the attempts a problem column."
                )
        if problems and not kept:
            known = next(iter(self._by_id or self._by_text)).split(" ")[0]
            raise UserError(
                f"No problem of {part} has attempts in data.attempts. Its ids are like {problems[0].id!r}, and the "
                f"log's like {known!r}. Give both files the same id column."
            )
        if len(kept) < len(problems):
            log.warning(
                "%d of %d problems of %s have no recorded attempts, and are left out.",
                *(len(problems) - len(kept), len(problems), part),
            )
        return kept

    def _attempts_for(self, row: Row) -> dict[str, list[Recorded]]:
        problem_id, text = _plain_id(row.text(*ID) or ""), row.get(*TEXT)
        if not problem_id and not text:
            raise UserError(f"{row.where}: an attempt needs the id of its problem. Add it, or delete the row.")
        if not text:
            return self._by_id.setdefault(problem_id, {})
        mark = fingerprint(str(text))
        attempts = self._by_text.setdefault(f"{problem_id} {mark}", {})
        self._by_text.setdefault(f" {mark}", attempts)
        if problem_id and row.get("format") is None:  # a user's log may show the text in another form
            self._by_id.setdefault(problem_id, attempts)
        return attempts


def read_attempts(config: Config) -> AttemptLog | None:
    if config.data.attempts is None:
        return None
    defined = read_variants(config.variants) if "variants" in config.given else None
    return AttemptLog(Path(config.data.attempts).expanduser(), defined)


Entry = tuple[Row, str, Recorded]


def _plain_id(text: str) -> str:
    """pandas writes the id 12 as 12.0 in a column that has a gap."""
    return text[:-2] if text.endswith(".0") and text[:-2].isdigit() else text


def _is_long(rows: Sequence[Row]) -> bool:
    return any(row.column(*VARIANT) and row.column(*CORRECT, *PREDICTION, *REPLY) for row in rows[:100])


def _check_one_solver(path: Path, rows: Sequence[Row]) -> None:
    if not rows:
        raise UserError(f"{path} holds no attempts.")
    if len(solvers := {str(row.get("solver")) for row in rows if row.get("solver")}) > 1:
        raise UserError(f"{path} holds attempts of several solvers ({', '.join(sorted(solvers))}). Keep one's rows.")


def _long(rows: Sequence[Row]) -> Iterator[Entry]:
    for row in rows:
        if not (name := row.text(*VARIANT)):
            raise UserError(f"{row.where}: an attempt needs the name of its variant. Add it, or delete the row.")
        if not name.isprintable():
            raise UserError(f"{row.where}: the variant's name {name!r:.60} must be one line of plain text.")
        prompt_tokens, completion_tokens = (_tokens(row, f"{side}_tokens") for side in ("prompt", "completion"))
        attempt = Recorded(_verdict(row, row.get(*CORRECT)), None, None, prompt_tokens, completion_tokens)
        attempt = attempt._replace(seconds=_number(row, "seconds"))
        if row.column("replies") and row.column("strategy"):  # our own file
            check_format(row.where, row.get("format"), FORMAT)
            if name.partition(":")[0].rpartition("+")[2] in HINDSIGHT:
                continue
            if one := _ONE_VARIANT.fullmatch(name):
                name = one[1] or one[2]
            if attempt.correct is not None:
                attempt = attempt._replace(prediction=str(row.get("answer") or ""))
        elif row.column(*PREDICTION, *REPLY):
            prediction, reply = (row.get(*names) for names in (PREDICTION, REPLY))
            prediction = str(prediction) if isinstance(prediction, str | list | dict) else row.as_text(prediction)
            # With a column of verdicts, a row that has neither a verdict nor an answer is a missing cell.
            is_missing = row.column(*CORRECT) and attempt.correct is None
            if prediction is None and reply is None and not is_missing:
                prediction = ""
            attempt = attempt._replace(prediction=prediction, reply=None if reply is None else str(reply))
        yield row, name, attempt


def _wide(path: Path, rows: Sequence[Row]) -> Iterator[Entry]:
    """A column is a variant if its cells are verdicts. One with only a few other cells is refused for them."""
    verdicts, others = Counter[str](), Counter[str]()
    for row in rows:
        for name, cell in row.cells.items():
            if not is_empty(cell) and canonical(name) not in NOT_VARIANTS:
                (verdicts if _word(cell) in VERDICTS else others)[name] += 1
    names = [name for name in verdicts if name.strip() and verdicts[name] > 4 * others[name]]
    if len(names) < 2:
        raise UserError(
            f"{path} needs the columns id, variant, and correct or prediction or reply; or else id and a column of "
            f"0 and 1 for each variant. It has: {', '.join(rows[0].cells)}."
        )
    if others.keys() - set(names):
        log.warning(
            "These columns of %s are not 0 or 1, and are not read: %s.", path, ", ".join(others.keys() - set(names))
        )
    for row in rows:
        for name in names:
            if (verdict := _verdict(row, row.cells.get(name))) is not None:
                yield row, name.strip(), Recorded(verdict)


def _word(cell: Any) -> str:
    return re.sub(r"[.,]0+$", "", str(cell).strip().lower())


def _verdict(row: Row, cell: Any) -> bool | None:
    if not is_empty(cell) and _word(cell) not in VERDICTS:
        raise UserError(f"{row.where}: {str(cell)[:40]!r} is no verdict. Write 1 or 0, or leave the cell empty.")
    return None if is_empty(cell) else VERDICTS[_word(cell)]


def _number(row: Row, column: str) -> float | None:
    cell = row.get(column)
    if cell is None or VERDICTS.get(_word(cell), "") is None:
        return None
    digits = re.sub(r"[, \xa0'](?=\d{3}(?!\d))", "", str(cell).strip())
    if not re.fullmatch(r"\d+(\.\d*)?(e[-+]?\d{1,2})?", digits, re.IGNORECASE):
        raise UserError(f"{row.where}: {column} is {str(cell)[:40]!r}. Write a number that is not negative.")
    return float(digits)


def _tokens(row: Row, column: str) -> int:
    if isinstance(cell := row.get(column), str) and re.fullmatch(r"[1-9]\d{0,2}\.\d{3}", cell.strip()):
        raise UserError(f"{row.where}: the point in {column} {cell} may mark thousands. Write a whole number.")
    return int(_number(row, column) or 0)


def _warn_of_missing_tokens(entries: Sequence[Entry]) -> None:
    made = [(row, attempt) for row, _, attempt in entries if not attempt.is_unknown]
    for column in ("prompt_tokens", "completion_tokens"):
        missing = [row for row, attempt in made if not getattr(attempt, column) and _number(row, column) is None]
        if 0 < len(missing) < len(made):
            log.warning(
                "%d attempts have no %s, such as %s. They count as 0, so costs are understated.",
                *(len(missing), column, missing[0].where),
            )


def _spelling(name: str) -> str:
    """What the ways in which people type one name have in common."""
    return canonical(unicodedata.normalize("NFKC", name)).rstrip(".")


def _match(defined: Variants, name: str) -> str | None:
    return defined.match(name) or defined.match(_spelling(name)) or (ORIGINAL if _spelling(name) == ORIGINAL else None)


def _variants(path: Path, names: Sequence[str], defined: Variants | None) -> tuple[Variants, dict[str, str]]:
    """The log's variants, and the name that each spelling in the log stands for."""
    spellings: dict[str, str] = {}
    renamed = {name: spellings.setdefault(_spelling(name), name) for name in names}
    renamed |= {name: ORIGINAL for name in names if _spelling(name) == ORIGINAL}
    own = set(renamed.values()) - {ORIGINAL}
    if defined is None and own and own <= set(han := read_variants("han")):
        defined = Variants(han[name] for name in han if name in own)
    if defined is None:
        found = dict.fromkeys(renamed.values())
        if not 1 <= len(found) <= MAX_VARIANTS:
            raise UserError(f"{path} must hold from 1 to {MAX_VARIANTS} variants, not {len(found):,}.")
        return Variants(replace(Variant(name), recorded_only=name != ORIGINAL) for name in found), renamed
    matched = {name: _match(defined, name) for name in names}
    kept = Variants(variant for variant in defined.values() if variant.name in matched.values())
    if not kept:
        raise UserError(
            f"{path} has the variants {', '.join(sorted(own))}, but the settings define {', '.join(defined)}."
        )
    if unknown := [name for name, match in matched.items() if match is None]:
        log.warning("The settings do not define %s, so those recorded attempts are left out.", ", ".join(unknown))
    if absent := [name for name in defined if name not in kept]:
        log.warning("%s has no attempts of %s, so those variants are left out.", path, ", ".join(absent))
    return kept, {name: match for name, match in matched.items() if match}
