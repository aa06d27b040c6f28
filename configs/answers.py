"""The settings that say how an answer is read from a reply, and compared."""

from dataclasses import dataclass

from configs.settings import setting


@dataclass
class Answer:
    pattern: str | None = setting(None, "a regular expression whose last match in a reply is its answer", verbatim=True)
    tolerance: float = setting(0.0, "numbers within this share of the gold are right, such as 0.01", low=0, high=1)
