"""Decides what the columns of a log mean, and refuses a table whose meaning is not clear."""

import logging
import re
from collections import Counter
from collections.abc import Mapping, Sequence
from functools import cached_property
from typing import Any

from configs.errors import UserError
from generation.problems import layouts
from generation.problems.rows import Row, canonical, is_empty

log = logging.getLogger("parasolve")

SETTING = "data.attempt_columns"
NAMES = {
    "id": ("id", "problem_id", "question_id", "unique_id", "qid", "uid", "doc_id"),
    "problem": ("problem", "question", "problem_text", "question_text"),
    "choices": ("choices", "options"),
    "gold": ("gold", "gold_answer", "correct_answer", "ground_truth", "expected_answer", "expected", "target"),
    "variant": ("variant", "strategy", "prompt_name", "prompt_variant"),
    "model": ("solver", "model", "model_name", "model_id", "llm", "engine"),
    "correct": ("correct", "is_correct", "passed", "exact_match"),
    "prediction": ("prediction", "pred", "predicted", "predicted_answer", "extracted_answer"),
    "reply": ("reply", "response"),
    "error": ("error", "error_message", "exception"),
    "prompt_tokens": ("prompt_tokens", "input_tokens", "tokens_in", "usage.prompt_tokens", "usage.input_tokens"),
    "completion_tokens": (
        *("completion_tokens", "output_tokens", "tokens_out", "usage.completion_tokens", "usage.output_tokens"),
    ),
    "total_tokens": ("total_tokens", "tokens", "usage.total_tokens"),
    "cached_tokens": ("cached_tokens", "cached_input_tokens", "usage.prompt_tokens_details.cached_tokens"),
    "dollars": ("dollars", "cost", "cost_usd", "total_cost", "usage.cost"),
    "seconds": ("seconds",),
}
OUTCOMES = ("correct", "prediction", "reply")
VERDICTS = {
    **dict.fromkeys(("1", "true", "yes", "y", "correct", "right", "pass", "passed", "c"), True),
    **dict.fromkeys(("0", "false", "no", "n", "incorrect", "wrong", "fail", "failed", "i"), False),
    **dict.fromkeys(("na", "n/a", "#n/a", "nan", "null", "none", "-", "?"), None),
}
_ABOUT_PROBLEMS = {
    *(canonical(name) for field in ("problem", "answer", "subject", "level") for name in layouts.NAMES[field]),
    *("group", "context", "passage", "dataset", "benchmark", "task", "source", "split", "note", "notes", "index"),
} - {"output"}
_COUNTERS = ("sample", "run", "trial", "seed", "epoch", "repeat", "format", "unnamed:0")
# Columns of 0 and 1 with such a word in their name describe a call, and are no variants.
_FLAG = re.compile(
    r"(?i)^(is|has|was)_|success|trunc|error|fail|valid|limit|cache|refus|retr[iy]|attempt|timeout|finish|parse|flag"
    r"|score|correct|^(ok|acc|em|pass|done)$"
)


def word(cell: Any) -> str:
    """A cell as it would stand in VERDICTS."""
    return re.sub(r"[.,]0+$", "", str(cell).strip().lower())


class Columns(dict[str, tuple[str, ...]]):
    """The columns that hold each field of an attempt. `mapped` is the user's setting, where nothing means none.

    A wide table has a row for each problem. `wide` then gives the field that each variant's column holds.
    """

    def __init__(self, source: str, rows: Sequence[Row], mapped: Mapping[str, Any]) -> None:
        self._source, self._rows = source, rows
        self.guessed_words: set[str] = set()  # the cells of the columns that were taken for verdicts by their look
        self.all = list(dict.fromkeys(name for names in {tuple(row.cells): 0 for row in rows} for name in names))
        if unknown := sorted(mapped.keys() - NAMES.keys()):
            raise UserError(f"{SETTING}.{unknown[0]} is not a field. Use one of: {', '.join(NAMES)}.")
        named = {field: re.findall(r"[^,\s][^,]*", names or "") for field, names in mapped.items()}
        taken = [name for names in named.values() for name in names]
        if missing := [name for name in taken if not self._present(name)]:
            raise self.refusal(f"there is no column {missing[0]!r}", f"Correct {SETTING}.")
        for field, usual in NAMES.items():
            self[field] = self._present(*named.get(field, [name for name in usual if name not in taken]))
        self["model"] = self["model"][:1]
        self["variant"] = self["variant"][: None if "variant" in named else 1]  # those that the user names are joined
        self.wide = {name: field for field in OUTCOMES if len(named.get(field, ())) > 1 for name in self[field]}
        if not self["id"] and not self["problem"]:
            raise self.refusal("no column says which problem a row is about", f"Set {SETTING}.id=NAME.")
        if not any(self[field] for field in OUTCOMES):
            self._find_wide()
        elif not (self.wide or self["variant"] or "variant" in named):
            self._find_variant()
        if "gold" not in named and not self["gold"] and (self["prediction"] or self["reply"]):
            # A column named `answer` that differs between a problem's attempts is the model's own.
            self["gold"] = tuple(name for name in self._present("answer", "label") if not self._differing(name))[:1]
        doubts = [name for name in self._unread if "token" in name.lower() and not self["total_tokens"]]
        doubts = [] if self["prompt_tokens"] and self["completion_tokens"] else doubts
        doubts += [name for name in self._unread if not (self["correct"] or self.wide) and self._holds_verdicts(name)]
        if doubts:
            log.warning("%s: %s is not read. If it should be, set %s.FIELD=NAME.", source, ", ".join(doubts), SETTING)

    def refusal(self, cause: str, fix: str) -> UserError:
        return UserError(f"{self._source}: {cause}. Its columns are: {', '.join(self.all):.400}. {fix}")

    def _present(self, *names: str) -> tuple[str, ...]:
        header = Row("", dict.fromkeys(self.all))
        found = (one for one in names if header.column(one) or any(row.column(one) for row in self._rows[:50]))
        return tuple(map(header.spelling, found))

    @property
    def _unread(self) -> list[str]:
        read = {*self.wide, *(name for names in self.values() for name in names)}
        return [name for name in self.all if name.strip() and name not in read and canonical(name) not in _COUNTERS]

    @cached_property
    def _repeats(self) -> list[list[Row]]:
        """The rows of each problem that has several."""
        found: dict[str, list[Row]] = {}
        for row in self._rows:
            found.setdefault(str(row.get(*self["id"], *self["problem"])), []).append(row)
        return [rows for rows in found.values() if len(rows) > 1]

    def _differing(self, name: str) -> float:
        """The share of the problems with several rows in which the column has several values."""
        differing = sum(len({str(row.get(name)) for row in rows}) > 1 for rows in self._repeats)
        return differing / max(1, len(self._repeats))

    def _holds_verdicts(self, name: str) -> bool:
        """A column with only a few other cells counts too, so that it is refused for them."""
        fits = Counter(word(cell) in VERDICTS for row in self._rows if not is_empty(cell := row.cells.get(name)))
        return fits[True] > 4 * fits[False]

    def _find_variant(self) -> None:
        """Repeated rows are samples of one variant, unless a column with few values tells them apart."""
        most = max(map(len, self._repeats), default=0)
        few = [name for name in self._unread if len({str(row.get(name)) for row in self._rows}) <= most]
        apart = [name for name in few if self._differing(name) > 0.5]
        if list(map(canonical, apart)) == ["type"]:
            self["variant"] = (apart[0],)
        elif apart:
            fix = f"Set {SETTING}.variant={apart[0]} or, if the rows are samples of one variant, {SETTING}.variant=."
            raise self.refusal(f"no column is named variant, but {apart[0]} tells a problem's rows apart", fix)
        elif self["model"] and self._differing(self["model"][0]):
            self["variant"] = self["model"]

    def _find_wide(self) -> None:
        names = [name for name in self._unread if canonical(name) not in _ABOUT_PROBLEMS]
        verdicts = [name for name in names if self._holds_verdicts(name) and not _FLAG.search(name)]
        empty = [name for name in names if all(is_empty(row.cells.get(name)) for row in self._rows)]
        if len(verdicts) < 2 or len(verdicts) + len(empty) < len(names) or self["variant"]:
            raise self.refusal(
                "it needs the columns id, variant, and correct or prediction or reply",
                f"Name yours, as in '{SETTING}={{variant: NAME, correct: NAME}}'. If each variant has a column of its "
                f"own, list them: {SETTING}.correct=A,B for verdicts, or {SETTING}.prediction=A,B for answers.",
            )
        self.wide = dict.fromkeys(verdicts, "correct")
        self.guessed_words = {word(row.cells.get(name)) for row in self._rows for name in verdicts}
        self["gold"] = self["gold"] or self._present("label", "answer")[:1]
