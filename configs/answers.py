"""The settings that say how an answer is read from a reply, and compared."""

from dataclasses import dataclass

from configs.settings import setting


@dataclass
class Answer:
    pattern: str | None = setting(None, "a regular expression whose last match in a reply is its answer", verbatim=True)
    field: str | None = setting(None, "where the answer stands in a JSON reply: a dotted path, or . for all of it")
    classes: list[str] = setting([], "the classes of data.kind=label; unset: the golds of each file")
    keep_going: bool = setting(False, "go on even if nearly all of the first replies are unread or wrong")
    grader_seconds: float = setting(60.0, "the time that a grader function has for one reply", low=0.01, high=86_400)
    tolerance: float = setting(0.0, "numbers within this share of the gold are right, such as 0.01", low=0, high=1)
