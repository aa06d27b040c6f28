"""Reads a judge's verdict on a paraphrase (Han et al., appendix D)."""

import re
from typing import NamedTuple

from generation.grading.extract import without_thinking


class Judgement(NamedTuple):
    consistent: bool
    technique: bool
    reason: str

    @property
    def fault(self) -> str | None:
        if not self.consistent:
            return "inconsistent"
        return None if self.technique else "wrong_technique"


def read_judgement(reply: str) -> Judgement | None:
    """Takes the lines that were asked for, also in Markdown or as JSON. None if a verdict is missing."""
    text = without_thinking(reply)

    def verdict(name: str) -> bool | None:
        found = re.findall(rf"{name}[\w ]{{0,10}}[\W_]{{1,8}}(yes|no|true|false)\b(?! if)", text, re.IGNORECASE)
        return found[-1].lower() in ("yes", "true") if found else None

    consistent, technique = verdict("consisten"), verdict("technique")
    if consistent is None or technique is None:
        return None
    reason = re.search(r'reason[*" ]*:[*" ]*(.*?)(?:"\s*[,}]|$)', text, re.IGNORECASE | re.MULTILINE)
    return Judgement(consistent, technique, reason[1][:500] if reason else "")
