"""A language model: a backend behind the cache and the budget."""

import asyncio
import os
from collections.abc import Callable, Mapping, Sequence
from copy import copy
from dataclasses import replace
from pathlib import Path
from typing import Any

from configs.errors import UserError
from configs.roles import Role, check_url
from generation.llm.cache import Cache, digest
from generation.llm.chat import (
    Backend,
    CallFailed,
    Expected,
    Message,
    Reply,
    Request,
    Usage,
    assistant_turn,
    estimate_tokens,
)
from generation.llm.meter import Meter

OPENAI_URL = "https://api.openai.com/v1"
UNKNOWN_SERVER = "unknown"  # the backend of an export's model that ran on somebody's own server
HOPELESS_FAILURES = 200
USUAL_REPLY = Expected()


def base_url(role: Role) -> str:
    url = role.base_url or os.environ.get("OPENAI_BASE_URL") or OPENAI_URL
    check_url("OPENAI_BASE_URL", url)
    return url.rstrip("/")


class _UnknownServer:
    """Speaks up only when it is needed: ranking types, for one, takes no solver."""

    def __init__(self, message: str) -> None:
        self._message = message

    async def check(self) -> None:
        raise UserError(self._message)

    async def complete(self, request: Request) -> Reply:
        raise UserError(self._message)

    async def close(self) -> None:
        pass


def make_backend(name: str, role: Role, log_folder: Path) -> Backend:
    if role.backend == UNKNOWN_SERVER:
        return _UnknownServer(f"The export's {name}, {role.model}, ran on a server of your own. Set {name}.base_url.")
    if role.backend == "transformers":
        from generation.llm.local import LocalBackend

        return LocalBackend(name, role)
    if role.backend == "vllm":
        from generation.llm.vllm import VllmBackend

        return VllmBackend(name, role, log_folder)
    from generation.llm.openai import OpenAIBackend

    return OpenAIBackend(name, role, base_url(role), os.environ.get(role.api_key_env, ""))


def model_identity(role: Role) -> list[object]:
    """What tells one model from another in a cache key."""
    if role.cache_id:
        return [role.cache_id, role.model]
    if role.backend == "openai":
        return [base_url(role), role.model]
    if not Path(role.model).is_dir():
        return [role.backend, role.model]
    # A folder can be trained again under the same name.
    weights = sorted(file for file in Path(role.model).iterdir() if file.suffix in (".safetensors", ".bin"))
    return [role.backend, [(file.name, file.stat().st_size, file.stat().st_mtime_ns) for file in weights]]


def _settings_key(role: Role) -> str:
    return digest(model_identity(role), role.temperature, role.max_tokens, role.extra_body).hex()


class LanguageModel:
    def __init__(
        self,
        name: str,
        role: Role,
        backend: Backend,
        cache: Cache,
        meter: Meter,
        *,
        seed: int = 0,
        bundled: Mapping[bytes, Reply] | None = None,
    ) -> None:
        self.name, self.role, self.backend = name, role, backend
        self.needed_next: list[LanguageModel] = []  # checked with this one, before any long work
        self.on_text: Callable[[str], None] | None = None  # gets a reply in pieces, where the backend streams
        self._cache, self._meter, self._seed = cache, meter, seed
        self._bundled = bundled or {}
        self._settings = _settings_key(role)
        self._slots = asyncio.Semaphore(role.concurrency)
        self._open: dict[bytes, asyncio.Event] = {}
        self._checked = asyncio.Event()
        self._checking = asyncio.Lock()

    def with_sampling(self, **changes: Any) -> "LanguageModel":
        """The same model under the same limit of concurrency."""
        other = copy(self)
        other.role = replace(self.role, **changes)
        other._settings = _settings_key(other.role)
        return other

    async def likelihood(self, messages: Sequence[Message], text: str) -> float:
        """The log-probability that the reply begins with `text`."""
        reply = await self.reply([*messages, assistant_turn(text)], expected=Expected(0, "0"))
        return float(reply.text)

    def key(self, messages: Sequence[Message], sample: int) -> bytes:
        return digest(self._settings, messages, sample)

    def usage(self, reply: Reply) -> Usage:
        price = reply.prompt_tokens * self.role.input_price + reply.completion_tokens * self.role.output_price
        return Usage(reply.prompt_tokens, reply.completion_tokens, price / 1e6)

    def note_failure(self, problem_id: str, asked_for: str, failure: CallFailed) -> None:
        entry = {"stage": self._meter.stage, "id": problem_id, "asked_for": asked_for, "cause": str(failure)}
        if self._meter.stage:  # outside one the caller sees the failure, and a server's list would only grow
            self._meter.failures.append({"format": 1, **entry})

    async def check(self) -> None:
        async with self._checking:
            if not self._checked.is_set():
                await self.backend.check()
                self._checked.set()

    async def reply(self, messages: Sequence[Message], sample: int = 0, *, expected: Expected = USUAL_REPLY) -> Reply:
        """Sample number `sample` of the reply. A dry run takes it to be `expected`."""
        key = self.key(messages, sample)
        while self._cache.keeps and key in self._open:  # the same request is under way: share its reply
            await self._open[key].wait()
        tally = self._meter.tally(self.name)
        reply = self._bundled.get(key) or self._cache.reply(key)
        if reply is not None:
            tally.hits += not reply.is_placeholder
        else:
            done = self._open[key] = asyncio.Event()
            try:
                reply = await self._call(key, messages, expected)
            except CallFailed as failure:
                tally.failed += 1
                if tally.failed >= HOPELESS_FAILURES and not self._meter.has_replied(self.name):
                    raise UserError(f"Every call to the {self.name} fails: {failure}") from None
                raise
            finally:
                self._open.pop(key, None)
                done.set()
            tally.calls += 1
            tally.usage += self.usage(reply)
        tally.cut_off += reply.cut_off
        return reply

    async def _call(self, key: bytes, messages: Sequence[Message], expected: Expected) -> Reply:
        role = self.role
        seed = (int.from_bytes(key[:4]) + self._seed) % 2**31
        most = self.usage(Reply("", "", 2 * estimate_tokens(messages), role.max_tokens)).dollars
        async with self._slots:
            await self._meter.reserve(most)
            paid = None
            try:
                for model in (self, *self.needed_next):
                    await model.check()
                request = Request(
                    messages, role.temperature, role.max_tokens, role.extra_body, seed, self.on_text, expected
                )
                reply = await self.backend.complete(request)
                paid = self.usage(reply)
                # Half a surrogate pair is valid JSON, but SQLite cannot store it.
                reply = reply._replace(text=reply.text.encode(errors="replace").decode())
                return self._cache.keep_reply(key, reply, paid.dollars)
            except UserError as error:
                self._meter.stop(error)  # before the next caller takes this slot
                raise
            finally:
                self._meter.settle(most, paid)
