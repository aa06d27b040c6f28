"""What goes to a language model and what comes back."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple, Protocol

Message = dict[str, str]


PLACEHOLDER = "dry_run"  # the finish reason of a dry run's stand-in for a reply


class Expected(NamedTuple):
    """What a dry run takes a reply to be. It puts letters that differ for each request in place of `{unique}`."""

    tokens: int = 500
    text: str = "{unique}"


class Request(NamedTuple):
    messages: Sequence[Message]
    temperature: float | None
    max_tokens: int
    extra_body: dict[str, Any]
    seed: int
    on_text: Callable[[str], None] | None = None
    expected: Expected = Expected()


class Reply(NamedTuple):
    text: str
    finish_reason: str
    prompt_tokens: int
    completion_tokens: int
    seconds: float | None = None  # how long the call took; replies stored in cache format 1 have no time
    retries: int = 0  # failed tries before this one, not counting rate limits

    @property
    def cut_off(self) -> bool:
        return self.finish_reason == "length"

    @property
    def is_placeholder(self) -> bool:
        return self.finish_reason == PLACEHOLDER


@dataclass(frozen=True, slots=True)
class Usage:
    """What some replies cost when they were made, whether or not they came from the cache."""

    prompt_tokens: int = 0
    completion_tokens: int = 0
    dollars: float = 0.0

    def __add__(self, other: "Usage") -> "Usage":
        return Usage(
            self.prompt_tokens + other.prompt_tokens,
            self.completion_tokens + other.completion_tokens,
            self.dollars + other.dollars,
        )

    @property
    def tokens(self) -> int:
        return self.prompt_tokens + self.completion_tokens


class CallFailed(Exception):
    """This request has no reply, though others may. What stops all of them is a UserError."""


class Backend(Protocol):
    async def check(self) -> None:
        """Raises a UserError if calls cannot work. Quick: it loads and starts nothing."""

    async def complete(self, request: Request) -> Reply: ...

    async def close(self) -> None:
        """Frees what the backend holds. A later call starts it again."""


def user_turn(text: str) -> Message:
    return {"role": "user", "content": text}


def assistant_turn(text: str) -> Message:
    return {"role": "assistant", "content": text}


def estimate_tokens(messages: Sequence[Message]) -> int:
    """Mathematics takes about three and a half characters a token; a turn's frame takes four tokens."""
    return sum(int(len(message["content"]) / 3.5) + 4 for message in messages)
