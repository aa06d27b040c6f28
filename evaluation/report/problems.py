"""Packs the problems and their attempts for the page's browser, in a given number of bytes.

There is one index, which is enough to filter and search, and a block of details for each problem, which the browser
unpacks only when it shows that problem. Where room is short, the middles of the longest texts go first, then the
details of the last problems, and only then the last problems themselves.
"""

import base64
import json
import zlib
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any, BinaryIO

from evaluation.report.attempt_index import AttemptRow, IndexedProblem
from evaluation.report.maths import Tree, Typesetter
from evaluation.report.tables import Table
from evaluation.results import Results

MAX_PROBLEMS = 20_000
SHORTEST = 600  # a text is never shortened to fewer characters
CHARACTERS_PER_BYTE = 4  # a hopeful first guess at how well text packs
# Characters of distinct LaTeX to typeset. Problems have a budget of their own, so that replies cannot use it up.
PROBLEM_LATEX, REPLY_LATEX = 100_000, 150_000


@dataclass
class PackedProblems:
    """The packed data, and the counts with which the page says what it leaves to attempts.jsonl."""

    total: int
    listed: int = 0
    index: str = ""
    details: list[str] = field(default_factory=list)  # for the first of the listed problems
    shortened: int = 0  # problems with a text whose middle is left out
    is_search_partial: bool = False
    has_raw_latex: bool = False


def pack_problems(results: Results, tables: Sequence[Table], attempts: BinaryIO, room: int) -> PackedProblems:
    packed = PackedProblems(total=sum(len(table.problems) for table in tables))
    listed = _pack_index(packed, results, tables, room // 3)
    room -= len(packed.index)
    typesetters = Typesetter(PROBLEM_LATEX), Typesetter(REPLY_LATEX)
    size_left = sum(problem.size for problem in listed)
    for done, problem in enumerate(listed):
        share = max(room // (len(listed) - done), room * problem.size // size_left)
        block, is_shortened = _Details(problem.read_attempts(attempts), *typesetters).pack(share)
        room, size_left = room - len(block) - 1, size_left - problem.size
        if room < 0:
            break
        packed.details.append(block)
        packed.shortened += is_shortened
    packed.has_raw_latex = any(one.has_skipped for one in typesetters)
    return packed


def _pack_index(packed: PackedProblems, results: Results, tables: Sequence[Table], room: int) -> list[IndexedProblem]:
    """Sets the index, and gives the problems that it lists. The tables take turns, so that each gets some details."""
    titles = {variant.name: variant.title for variant in results.variants}
    about = {"tables": [_describe(table) for table in tables], "variants": titles, "measure": results.measure}
    by_turn = [(turn, table.number, problem) for table in tables for turn, problem in enumerate(table.problems)]
    listed = sorted(by_turn, key=lambda entry: entry[:2])[:MAX_PROBLEMS]
    limit = _length_limit([len(problem.text) for *_, problem in listed], room * CHARACTERS_PER_BYTE)
    while True:
        entries = [
            {"table": number, "id": one.id, "about": one.about, "verdicts": one.verdicts, "marked": one.marked}
            | {"text": " … ".join(_ends(one.text, limit))}
            for _, number, one in listed
        ]
        packed.index = _compress(about | {"problems": entries})
        if len(packed.index) <= room or not listed:
            break
        if limit > SHORTEST:
            limit = max(SHORTEST, limit // 2)
        else:
            listed = listed[: len(listed) // 2]
    packed.listed = len(listed)
    packed.is_search_partial = any(len(problem.text) > limit for *_, problem in listed)
    return [problem for *_, problem in listed]


def _describe(table: Table) -> dict[str, Any]:
    others = [row.strategy for row in table.rows[1:] or table.rows]
    return {
        "name": table.name,
        "baseline": table.rows[0].strategy,
        "first_shown": table.recommended if table.recommended in others else others[0],
        "strategies": [[row.strategy, row.title] for row in table.rows],
    }


class _Details:
    """One problem's attempts. Strategies and runs repeat texts, so each is stored once and referred to by number."""

    def __init__(self, attempts: Sequence[AttemptRow], for_problem: Typesetter, for_replies: Typesetter) -> None:
        self._texts: dict[str, tuple[int, Typesetter]] = {}
        self._for_replies = for_replies
        runs: dict[str, list[dict[str, Any]]] = {}
        self._content = {
            "problem": self._text(attempts[0]["problem"], for_problem),
            "choices": [self._text(choice, for_problem) for choice in attempts[0]["choices"]],
            "gold": [self._answer(gold, for_problem) for gold in attempts[0]["gold"]],
            "runs": runs,
        }
        for attempt in attempts:
            runs.setdefault(attempt["strategy"], []).append(self._run(attempt))

    def pack(self, room: int) -> tuple[str, bool]:
        """The packed details, and whether a text was shortened. They outgrow `room` if no text can be shorter."""
        lengths, characters = [len(text) for text in self._texts], room * CHARACTERS_PER_BYTE
        while True:
            limit = _length_limit(lengths, characters)
            block = _compress(self._content | self._typeset(limit))
            if len(block) <= room or limit == SHORTEST:
                return block, limit < max(lengths)
            characters = int(0.9 * room / len(block) * sum(min(length, limit) for length in lengths))

    def _text(self, content: str, typesetter: Typesetter) -> int:
        return self._texts.setdefault(content, (len(self._texts), typesetter))[0]

    def _answer(self, content: str | None, typesetter: Typesetter) -> int | None:
        """An answer is often bare LaTeX, without the marks that set a formula apart in a text."""
        if content is None:
            return None
        is_latex = ("\\" in content or "^" in content) and "$" not in content.replace(r"\$", "")
        return self._text(rf"\({content}\)" if is_latex and typesetter.convert(content) else content, typesetter)

    def _run(self, attempt: AttemptRow) -> dict[str, Any]:
        typesetter = self._for_replies
        replies = []
        for reply, asked in zip(attempt["replies"], attempt["asked"], strict=True):
            text, answer = self._text(reply, typesetter), self._answer(asked["answer"], typesetter)
            variant = asked["variant"] if asked["variant"] in attempt["variants"] else None
            replies.append({"text": text, "variant": variant, "answer": answer})
        return {key: attempt.get(key) for key in ("cut_off", "leaked", "confidence", "probability", "abstained")} | {
            "answer": self._answer(attempt["answer"], typesetter),
            "failure": self._text(attempt["failure"], typesetter) if attempt["failure"] else None,
            "paraphrases": [one | {"text": self._text(one["text"], typesetter)} for one in attempt["paraphrases"]],
            "replies": replies,
        }

    def _typeset(self, limit: int) -> dict[str, Any]:
        """Each text becomes a list of plain stretches, numbers of formulas, and at most one gap."""
        formulas: dict[Tree, int] = {}

        def pieces(part: str, typesetter: Typesetter) -> list[Any]:
            split = typesetter.split(part)
            return [one if isinstance(one, str) else formulas.setdefault(one, len(formulas)) for one in split]

        texts = []
        for text, (_, typesetter) in self._texts.items():
            start, *ends = _ends(text, limit)
            texts.append(pieces(start, typesetter))
            for end in ends:
                texts[-1] += [{"gap": len(text) - len(start) - len(end)}, *pieces(end, typesetter)]
        return {"texts": texts, "formulas": list(formulas)}


def _length_limit(lengths: Sequence[int], characters: int) -> int:
    """The greatest length to which texts can be cut so that they have about this many characters together."""
    for done, length in enumerate(sorted(lengths)):
        if length > (even_share := characters // (len(lengths) - done)):
            return max(SHORTEST, even_share)
        characters -= length
    return max([SHORTEST, *lengths])


def _ends(text: str, limit: int) -> list[str]:
    """The whole text or, if it is too long, its start and its end, where the answer is."""
    if len(text) <= limit:
        return [text]
    end = text[-(limit // 2) :]
    # Starting at a new line, where one is near, keeps clear of the middle of a formula.
    return [text[: limit // 2], end[end.find("\n", 0, len(end) // 2) + 1 :]]


def _compress(content: Any) -> str:
    return base64.b64encode(zlib.compress(json.dumps(content, separators=(",", ":")).encode(), level=4)).decode()
