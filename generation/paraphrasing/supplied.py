"""Paraphrases that no model need write: a reviewer's, a file's, and the bundled sample's."""

from collections import defaultdict
from collections.abc import Iterable
from pathlib import Path

from configs import UserError
from generation.outputs import check_format
from generation.paraphrasing.paraphrase import CALL_FAILED, FORMAT, Paraphrase
from generation.paraphrasing.reviews import read_reviews
from generation.problems import Problem, Row, fingerprint, read_rows
from generation.tasks import Variants, read_variants

TEXT_COLUMNS = ("paraphrase", "text")


class Supplied:
    """Rows are matched to a problem by its text where they have it, since ids repeat from file to file."""

    def __init__(self, *, has_file: bool = False) -> None:
        self.has_file = has_file
        self._by_text: dict[tuple[str, str], list[Paraphrase]] = defaultdict(list)
        self._by_id: dict[tuple[str, str], list[Paraphrase]] = defaultdict(list)
        self._text_of_id: dict[str, str] = {}

    def add(self, paraphrase: Paraphrase, *, text: str | None = None, id: str = "") -> None:
        table, key = (self._by_text, fingerprint(text)) if text else (self._by_id, id)
        known = table[key, paraphrase.type]
        if not any(other.text == paraphrase.text or other.source != paraphrase.source for other in known):
            known.append(paraphrase)

    def find(self, problem: Problem, code: str, number: int) -> Paraphrase | None:
        found = self._by_text.get((fingerprint(problem.text), code))
        if not found:
            found = self._by_id.get((problem.id, code), [])
            if found and self._text_of_id.setdefault(problem.id, problem.text) != problem.text:
                raise UserError(
                    f"Two problems have the id {problem.id}, so it is unclear whose paraphrases "
                    "data.paraphrases holds. Give that file a problem column, or make the ids differ."
                )
        return found[number] if number < len(found) else None


def supplied_paraphrases(
    variants: Variants, reviews: Path | None, file: str | None, bundled: Iterable[tuple[str, str, str]] = ()
) -> Supplied:
    """The first source that has a variant's paraphrase for a problem wins."""
    supplied = Supplied(has_file=bool(file))
    for review in read_reviews(reviews, variants):
        supplied.add(review.paraphrase, text=review.problem)
    for row in read_rows(Path(file).expanduser(), ("id", "problem", "type", "variant")) if file else ():
        _add_row(supplied, row, variants)
    han = read_variants("han") if bundled else {}
    for text, name, wording in bundled:
        if name in variants and variants[name].rewrite == han[name].rewrite:
            supplied.add(Paraphrase(name, wording, source="file"), text=text)
    return supplied


def _add_row(supplied: Supplied, row: Row, variants: Variants) -> None:
    check_format(row.where, row.get("format"), FORMAT)
    if row.get("variant", "type") and row.column(*TEXT_COLUMNS):
        wordings = {variants.find(str(row.get("variant", "type")), row.where): row.get(*TEXT_COLUMNS)}
    else:
        wordings = {code: row.get(code) for code in variants if row.get(code)}
    text, problem_id = row.get("problem", "original"), row.text("id")
    if not wordings or not (text or problem_id):
        raise UserError(
            f"{row.where}: a paraphrase needs id or problem, and then type and text, "
            f"or a column for each type ({', '.join(variants)})."
        )
    fault, reason = row.text("fault"), str(row.get("reason") or "")
    for code, wording in wordings.items():
        if fault != CALL_FAILED:
            paraphrase = Paraphrase(code, str(wording or "").strip(), fault, reason, source="file")
            supplied.add(paraphrase, text=text and str(text), id=problem_id or "")
