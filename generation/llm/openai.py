"""Any server that speaks OpenAI's chat protocol.

It posts with aiohttp, since the official client's own work would be the limit on a small machine.
"""

import asyncio
import json
import logging
import random
import re
import time
from contextlib import suppress
from email.utils import parsedate_to_datetime
from typing import Any
from urllib.parse import urlsplit
from urllib.request import getproxies, proxy_bypass

import aiohttp

from configs.errors import UserError
from configs.roles import Role
from generation.llm.chat import CallFailed, Reply, Request, assistant_turn, estimate_tokens, user_turn
from generation.llm.likelihood import VLLM_FIELDS, asks_likelihood, read_prompt_logprobs
from generation.llm.streaming import STREAM_FIELDS, read_stream

log = logging.getLogger("parasolve")

FIRST_WAIT, LONGEST_WAIT, RATE_LIMIT_PATIENCE = 0.25, 30.0, 900.0
TOO_LONG = re.compile(r"context.(length|window|size)|too long|too many tokens|maximum model length|too large")
BLOCKED = re.compile(r"content.(filter|policy|management)|moderation|flagged|invalid_prompt")
NO_QUOTA = re.compile(r"insufficient.(quota|credits|balance)|exceeded your current quota|hard.limit")
NO_MODEL = re.compile(r"model.{0,120}(not.found|not exist)|(unknown|invalid|not a valid) model")
REFUSED = re.compile(r"unsupported|not support|unrecognized|unknown|not permitted|not allowed|only the default")


class Retry(Exception):
    """A try that failed for a reason that may pass."""

    def __init__(self, cause: str, *, rate_limited: bool = False, wait: float = 0.0) -> None:
        super().__init__(cause)
        self.rate_limited, self.wait = rate_limited, wait


class Rejected(Exception):
    """A refusal that does not say whether the request or the set-up is at fault."""


class OpenAIBackend:
    def __init__(self, name: str, role: Role, url: str, key: str) -> None:
        self._name, self._role, self._url, self._key = name, role, url, key.strip()
        address = urlsplit(url)
        local = address.hostname in ("127.0.0.1", "localhost", "::1") or proxy_bypass(address.netloc)
        self._proxy = None if local else getproxies().get(address.scheme)
        self._client: aiohttp.ClientSession | None = None
        self._refused: set[str] = set()
        self._last_success = float("-inf")

    async def check(self) -> None:
        variable = self._role.api_key_env
        needs_key = urlsplit(self._url).hostname == "api.openai.com" or variable != Role.api_key_env
        if needs_key and not self._key:
            raise UserError(f"The {self._name} needs a key for {self._url}. Set {variable}.")
        if not (self._key.isascii() and self._key.isprintable()):
            raise UserError(f"{variable} holds characters that no key has. Set it again.")
        try:
            async with self._request("GET", "models", timeout=aiohttp.ClientTimeout(total=15)) as response:
                if response.status == 401:
                    text = await response.text(errors="replace")
                    if "scope" not in text:  # a restricted key may chat and yet not list models
                        raise self._bad_key(self._message(text))
        except (aiohttp.ClientConnectorError, aiohttp.ConnectionTimeoutError, TimeoutError) as error:
            raise self._unreachable(str(error) or "no answer") from None
        except aiohttp.ClientError:
            pass  # it is there, and calls have their retries

    async def complete(self, request: Request) -> Reply:
        started = time.monotonic()
        try:
            return await self._with_retries(request)
        except (Retry, Rejected) as failure:
            if self._last_success < started and not await self._answers_anything(request):
                if isinstance(failure, Rejected):
                    raise UserError(f"{self._url} rejects the {self._name}'s settings: {failure}") from None
                raise self._unreachable(str(failure)) from None
            raise CallFailed(str(failure)) from None

    async def close(self) -> None:
        if self._client:
            client, self._client = self._client, None
            await client.close()

    async def _with_retries(self, request: Request) -> Reply:
        failures = limited = 0
        started = time.monotonic()
        while True:
            try:
                return await self._try(request)
            except Retry as retry:
                limited += retry.rate_limited
                failures += not retry.rate_limited
                backoff = min(LONGEST_WAIT, FIRST_WAIT * 2 ** min(failures + limited - 1, 10))
                wait = max(retry.wait, backoff * random.uniform(0.5, 1.5))
                starved = time.monotonic() + wait - max(started, self._last_success) > RATE_LIMIT_PATIENCE
                if retry.rate_limited and starved:
                    raise UserError(
                        f"The {self._name} is rate-limited for over 15 minutes ({retry}). Run it again later."
                    ) from None
                if failures > self._role.retries or starved:
                    raise
                await asyncio.sleep(wait)

    async def _answers_anything(self, request: Request) -> bool:
        """Tells a dead server from one prompt that it cannot handle."""
        for _ in range(2):
            with suppress(Retry, Rejected, CallFailed):
                await self._try(request._replace(messages=[user_turn("Reply with the word yes.")], on_text=None))
                return True
        return False

    async def _try(self, request: Request) -> Reply:
        body = self._body(request)
        try:
            async with self._request("POST", "chat/completions", json=body) as response:
                status = response.status
                if request.on_text and status == 200 and response.content_type == "text/event-stream":
                    text = await read_stream(response, request.on_text)
                else:
                    text = await response.text("utf-8", "replace")
                wait = _seconds(response.headers.get("Retry-After"))
        except (aiohttp.ClientError, TimeoutError) as error:
            raise Retry(self._message(str(error)) or f"no reply in {self._role.timeout:g} s") from None
        if status == 200:
            return self._read_reply(text, request)
        if status in (400, 422) and any(field in body and field in text for field in VLLM_FIELDS):
            raise self._no_likelihoods()
        if status in (400, 422) and self._drop_refused_setting(body, text.lower()):
            return await self._try(request)
        raise self._classify(status, text, wait)

    def _request(self, method: str, path: str, **options: Any) -> Any:
        if self._client is None:
            self._client = aiohttp.ClientSession(
                connector=aiohttp.TCPConnector(limit=0),
                timeout=aiohttp.ClientTimeout(total=self._role.timeout, sock_connect=15),
                headers={"Authorization": f"Bearer {self._key}"} if self._key else None,
            )
        return self._client.request(method, f"{self._url}/{path}", proxy=self._proxy, **options)

    def _body(self, request: Request) -> dict[str, Any]:
        limit = "max_tokens" if "max_completion_tokens" in self._refused else "max_completion_tokens"
        body = {
            "model": self._role.model,
            "messages": request.messages,
            limit: request.max_tokens,
            "temperature": request.temperature,
            "seed": request.seed if self._role.send_seed else None,
        }
        sent = {key: value for key, value in body.items() if value is not None and key not in self._refused}
        if asks_likelihood(request.messages):
            sent |= {limit: 1, **VLLM_FIELDS}
        return sent | request.extra_body | (STREAM_FIELDS if request.on_text else {})

    def _drop_refused_setting(self, body: dict[str, Any], error: str) -> bool:
        for setting in ("temperature", "seed", "max_completion_tokens"):
            if setting in body and setting in error and REFUSED.search(error):
                if setting in self._role.extra_body:
                    return False
                if setting not in self._refused:
                    log.warning("%s refuses %s; going on without it.", self._role.model, setting)
                self._refused.add(setting)
                return True
        return False

    def _read_reply(self, text: str, request: Request) -> Reply:
        try:
            payload = json.loads(text)
            if error := payload.get("error"):  # OpenRouter reports upstream errors with status 200
                raise self._classify(error["code"] if isinstance(error.get("code"), int) else 500, text, 0)
            choice, usage = payload["choices"][0], payload.get("usage") or {}
            content, finish = choice["message"].get("content"), choice.get("finish_reason") or "stop"
        except (ValueError, LookupError, TypeError, AttributeError):
            raise Retry(f"a reply that is no chat completion: {self._message(text)}") from None
        if asks_likelihood(request.messages):
            if not payload.get("prompt_logprobs"):
                raise self._no_likelihoods()
            self._last_success = time.monotonic()
            return read_prompt_logprobs(payload["prompt_logprobs"], request.messages[-1]["content"])
        if finish == "content_filter" or choice["message"].get("refusal"):
            raise CallFailed("the model refused the prompt")
        if finish == "length" and content is None:
            content = ""  # a reasoning model thought until its limit
        if not isinstance(content, str) or finish in ("error", "abort"):
            raise Retry("a reply with no content")
        self._last_success = time.monotonic()
        return Reply(
            content,
            finish,
            usage.get("prompt_tokens") or estimate_tokens(request.messages),
            usage.get("completion_tokens") or estimate_tokens([assistant_turn(content)]),
        )

    def _classify(self, status: int, text: str, wait: float) -> Exception:
        lower, cause = text.lower(), f"HTTP {status}: {self._message(text)}"
        if status == 402 or NO_QUOTA.search(lower):
            return UserError(f"The {self._name}'s quota is used up ({cause}). Add credit and run it again.")
        if status == 413 or (status < 500 and "rate limit" not in lower and TOO_LONG.search(lower)):
            return CallFailed(f"the prompt is too long ({cause})", too_long=True)
        if status >= 500 or status in (408, 409, 429):
            return Retry(cause, rate_limited=status == 429, wait=wait)
        if BLOCKED.search(lower):
            return CallFailed(f"the prompt was blocked ({cause})")
        if status in (401, 403):
            return self._bad_key(cause)
        if status == 404 or NO_MODEL.search(lower):
            return UserError(
                f"{self._url} has no model {self._role.model} ({cause}). "
                f"Check {self._name}.model, and {self._name}.base_url, which usually ends in /v1."
            )
        return Rejected(cause)

    def _message(self, text: str) -> str:
        with suppress(ValueError, LookupError, TypeError):
            text = str(json.loads(text)["error"]["message"])
        if len(self._key) > 6:  # servers echo a key that they reject; shorter ones are placeholders
            text = text.replace(self._key, "[key]")
        return " ".join(text.split())[:300]

    def _no_likelihoods(self) -> UserError:
        return UserError(
            f"{self._url} gives no log-probabilities for a prompt's own tokens, and EPR needs them. Set "
            "scorer.backend to transformers or vllm, with scorer.model, or use UPRISE, which needs none."
        )

    def _bad_key(self, cause: str) -> UserError:
        return UserError(f"{self._url} refused the {self._name}'s key ({cause}). Set {self._role.api_key_env}.")

    def _unreachable(self, cause: str) -> UserError:
        return UserError(
            f"Cannot reach a working {self._name} server at {self._url} ({cause}). "
            f"Start it or correct {self._name}.base_url, then run the command again."
        )


def _seconds(retry_after: str | None) -> float:
    """Retry-After is a number of seconds or a date."""
    with suppress(ValueError, TypeError):
        return float(retry_after or 0)
    with suppress(ValueError, TypeError):
        return parsedate_to_datetime(retry_after or "").timestamp() - time.time()
    return 0.0
