"""Paraphrases that no model need write: a reviewer's, a file's, and the bundled sample's."""

import unicodedata
from collections import defaultdict
from pathlib import Path

from configs.errors import UserError
from configs.roles import DEFAULT_PARAPHRASER
from configs.schema import Config
from generation.outputs import check_format
from generation.paraphrasing.paraphrase import CALL_FAILED, FORMAT, Paraphrase
from generation.paraphrasing.reviews import read_reviews, review_path
from generation.paraphrasing.types import CODES, type_code
from generation.problems.problem import Problem
from generation.problems.rows import Row
from generation.problems.tables import read_rows
from generation.sample.bundled import bundled_paraphrases

TEXT_COLUMNS = ("paraphrase", "text")


class Supplied:
    """Rows are matched to a problem by its text where they have it, since ids repeat from file to file."""

    def __init__(self) -> None:
        self._by_text: dict[tuple[str, str], list[Paraphrase]] = defaultdict(list)
        self._by_id: dict[tuple[str, str], list[Paraphrase]] = defaultdict(list)
        self._text_of_id: dict[str, str] = {}

    def add(self, paraphrase: Paraphrase, *, text: str | None = None, id: str = "") -> None:
        table, key = (self._by_text, _spelling(text)) if text else (self._by_id, id)
        known = table[key, paraphrase.type]
        if not any(other.text == paraphrase.text or other.source != paraphrase.source for other in known):
            known.append(paraphrase)

    def find(self, problem: Problem, code: str, variant: int) -> Paraphrase | None:
        found = self._by_text.get((_spelling(problem.text), code))
        if not found:
            found = self._by_id.get((problem.id, code), [])
            if found and self._text_of_id.setdefault(problem.id, problem.text) != problem.text:
                raise UserError(
                    f"Two problems have the id {problem.id}, so it is unclear whose paraphrases "
                    "data.paraphrases holds. Give that file a problem column, or make the ids differ."
                )
        return found[variant] if variant < len(found) else None


def _spelling(text: str) -> str:
    return " ".join(unicodedata.normalize("NFC", text).split())


def supplied_paraphrases(config: Config) -> Supplied:
    """The first source that has a type for a problem wins."""
    supplied = Supplied()
    for review in read_reviews(review_path(config)):
        supplied.add(review.paraphrase, text=review.problem)
    if config.data.paraphrases:
        for row in read_rows(Path(config.data.paraphrases).expanduser(), ("id", "problem", "type")):
            _add_row(supplied, row)
    elif (config.paraphraser.backend, config.paraphraser.model) == ("transformers", DEFAULT_PARAPHRASER):
        for text, code, wording in bundled_paraphrases():
            supplied.add(Paraphrase(code, wording, source="file"), text=text)
    return supplied


def _add_row(supplied: Supplied, row: Row) -> None:
    check_format(row.where, row.get("format"), FORMAT)
    if row.get("type") and row.column(*TEXT_COLUMNS):
        wordings = {type_code(str(row.get("type")), row.where): row.get(*TEXT_COLUMNS)}
    else:
        wordings = {code: row.get(code) for code in CODES if row.get(code)}
    text, problem_id = row.get("problem", "original"), row.text("id")
    if not wordings or not (text or problem_id):
        raise UserError(
            f"{row.where}: a paraphrase needs id or problem, and then type and text, "
            "or a column for each type (MET ... IS)."
        )
    fault, reason = row.text("fault"), str(row.get("reason") or "")
    for code, wording in wordings.items():
        if fault != CALL_FAILED:
            paraphrase = Paraphrase(code, str(wording or "").strip(), fault, reason, source="file")
            supplied.add(paraphrase, text=text and str(text), id=problem_id or "")
