"""Works out which options the gold of a multiple-choice source points at."""

from collections.abc import Sequence
from string import ascii_uppercase

from configs.errors import UserError
from generation.problems.rows import Row

Question = tuple[Row, dict[str, str], tuple[str, ...]]  # the row, its options by label, and its gold


def gold_letters(questions: Sequence[Question]) -> list[tuple[str, ...]]:
    """A gold such as "A" or "2" can be a label or an option's text, so the whole source decides."""
    golds = [(row, options, gold) for row, options, answers in questions for gold in answers]
    all_labels = all(_by_label(row, options, gold) for row, options, gold in golds)
    if all_labels and all(_by_text(options, gold) for _, options, gold in golds):
        for row, options, gold in golds:
            if gold.isdigit() and _by_label(row, options, gold) != _by_text(options, gold):
                raise UserError(
                    f"{row.where}: the answer {gold} could be an option's number or its text. "
                    "Give answers as letters (A, B, C)."
                )
    return [_letters(*question, labels_first=all_labels) for question in questions]


def _letters(row: Row, options: dict[str, str], answers: tuple[str, ...], labels_first: bool) -> tuple[str, ...]:
    if not 2 <= len(options) <= len(ascii_uppercase):
        raise UserError(
            f"{row.where}: a multiple-choice problem needs 2 to 26 options, and this has {len(options)}. "
            "Add them, name their column with data.columns.choices, or set data.kind to math or qa."
        )
    right = set()
    for gold in answers:
        label = _by_label(row, options, gold)
        text = label if labels_first else _by_text(options, gold) or (None if gold.isdigit() else label)
        if text is None:
            hint = " (a position could count from 0 or from 1)" if gold.isdigit() else ""
            raise UserError(
                f"{row.where}: the answer {gold!r:.60} is not one of the options{hint}. Give an option's "
                "letter or text; if this is not multiple choice, set data.kind to math or qa."
            )
        right.add(text)
    return tuple(letter for letter, text in zip(ascii_uppercase, options.values(), strict=False) if text in right)


def _by_label(row: Row, options: dict[str, str], gold: str) -> str | None:
    label = gold.strip("().").upper() if not gold[-1].isdigit() else gold
    if label in ("1", "2", "3") and all(map(row.column, ("context", "answerA", "label"))):
        label = "ABC"[int(label) - 1]  # SocialIQA counts from 1
    if label not in options and "1" in options and len(label) == 1 and label in ascii_uppercase:
        label = str(ascii_uppercase.index(label) + 1)
    return options.get(label)


def _by_text(options: dict[str, str], gold: str) -> str | None:
    if gold in options.values():
        return gold
    return next((text for text in options.values() if text.casefold() == gold.casefold()), None)
