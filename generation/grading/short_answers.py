"""Grades open questions and multiple choice."""

import re
import string
import unicodedata
from collections.abc import Sequence

from generation.grading.extract import last_box, without_thinking

LONGEST_ANSWER = 2000
_LEAD_IN = re.compile(r"\banswer(?: is:?|:)[\s*]*", re.IGNORECASE)
# A bare capital counts only where it cannot be the word "A" or "I" that opens a sentence.
_LETTER = re.compile(r"(?:option |choice )?(?:\(([A-Z])\)|([A-Z])(?:[.):,]|$))", re.IGNORECASE)
_VERBS = {"is", "was", "are", "were"}
_GLUE = {"it", "the", "a", "an", "by", "in", "on", "at", "to", "for", "of", "from", "called", "named", "located"}
_SECOND_LETTER = re.compile(r"\W*(?:(?:or|and) )?\(?[A-Z]\)?\W*$")


def normalise_words(text: str) -> str:
    """SQuAD's rule (no case, punctuation or articles), and no accents."""
    plain = "".join(c for c in unicodedata.normalize("NFKD", text.casefold()) if not unicodedata.combining(c))
    words = re.sub(r"[^\w\s]", "", re.sub(r"[-–/]", " ", plain)).split()
    return " ".join([word for word in words if word not in ("a", "an", "the")] or words) or text.strip()


def short_answer(reply: str) -> str | None:
    """The reply's box, or else its first line after any "Answer:"."""
    # A model with no chat template goes on to invent the next question.
    text = without_thinking(reply).partition("\nQuestion:")[0].replace("**", "")
    text = last_box(text) or _LEAD_IN.split(text)[-1]
    line = text.strip().partition("\n")[0][:LONGEST_ANSWER]
    return re.sub(r"\\text\w*\{(.*)\}", r"\1", line).strip(' *"') or None


def without_restatement(answer: str, question: str) -> str:
    """For "The capital of Peru is Lima.", Lima: drops an opening that only repeats the question."""
    words, asked = answer.split(), set(normalise_words(question).split())
    start, has_verb = 0, False
    for at, word in enumerate(normalise_words(word) for word in words[:-1]):
        if not (word in _VERBS or word in _GLUE or set(word.split()) <= asked):
            break
        has_verb = has_verb or word in _VERBS or (word in asked and word.endswith("ed"))
        if has_verb and (word in _VERBS or word in _GLUE or word.endswith("ed")):
            start = at + 1
    return " ".join(words[start:])


def chosen_letter(reply: str, choices: Sequence[str]) -> str | None:
    """The option that the reply names, by its letter or by its whole text."""
    answer = short_answer(reply)
    if answer is None:
        return None
    letters = string.ascii_uppercase[: len(choices)]
    if (named := _LETTER.match(answer)) and (letter := (named[1] or named[2]).upper()) in letters:
        return None if _SECOND_LETTER.match(answer, named.end()) else letter
    said = normalise_words(answer)
    for letter, choice in zip(letters, map(normalise_words, choices), strict=False):
        if said in (choice, f"{letter.lower()} {choice}"):
            return letter
    return None
