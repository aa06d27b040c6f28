"""Sends one request through the `openai` package, which sees to proxies, certificates, Azure and streams.

The package takes seconds to import, so this module is imported only when a request is about to be sent.
"""

import json
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager, suppress
from typing import Any
from urllib.parse import parse_qs, quote, urlsplit

import aiohttp
import httpx2
import openai

from configs.errors import UserError
from generation.llm.responses import Response, TryFailed, text_of

CONNECT_SECONDS = 15
LOOPBACK = ("127.0.0.1", "localhost", "[::1]")  # never reached through a proxy
STREAM_FIELDS = {"stream": True, "stream_options": {"include_usage": True}}
NETWORK_ERRORS = (openai.APIConnectionError, httpx2.HTTPError, aiohttp.ClientError)
NOT_CONNECTED = (aiohttp.ClientConnectorError, aiohttp.ConnectionTimeoutError, aiohttp.ClientHttpProxyError)


class Client:
    """A connection pool to one server. It makes no retries, and leaves the time limit of a try to its caller."""

    def __init__(self, url: str, key: str, model: str, connections: int) -> None:
        try:
            transport = openai.DefaultAioHttpClient(
                limits=httpx2.Limits(max_connections=connections),
                mounts={f"all://{host}": None for host in LOOPBACK},
            )
        except (ValueError, OSError) as error:
            raise UserError(
                f"Cannot set up connections ({type(error).__name__}). Check HTTPS_PROXY, HTTP_PROXY, ALL_PROXY, "
                "SSL_CERT_FILE and SSL_CERT_DIR in the environment."
            ) from None
        options: dict[str, Any] = {
            "api_key": key or "none",  # left empty, the package would take a key from the environment
            "max_retries": 0,
            "timeout": httpx2.Timeout(None, connect=CONNECT_SECONDS),
            "http_client": transport,
        }
        address, _, query = url.partition("?")
        address = address.rstrip("/").removesuffix("/chat/completions")
        self._client: openai.AsyncOpenAI
        if version := parse_qs(query).get("api-version"):
            self._client = openai.AsyncAzureOpenAI(base_url=_azure(address, model), api_version=version[0], **options)
        else:
            self._client = openai.AsyncOpenAI(base_url=address, **options)
        self._options: Any = {} if key else {"headers": {"Authorization": openai.omit}}

    async def list_models(self) -> Response:
        with _network_failures():
            try:
                return _read(await self._client.get("models", cast_to=httpx2.Response, options=self._options))
            except openai.APIStatusError as error:
                return _read(error.response)

    async def chat(self, body: Mapping[str, Any], on_text: Callable[[str], None] | None = None) -> Response:
        """Posts a chat request. With `on_text` the reply is streamed, and comes back as if it had not been."""
        # Bodies stay plain JSON: the package's typed models cost more than the rest of a call, and servers bend them.
        content = json.dumps({**body, **STREAM_FIELDS} if on_text else body).encode()
        with _network_failures():
            try:
                response = await self._client.post(
                    "chat/completions",
                    cast_to=httpx2.Response,
                    content=content,
                    options=self._options,
                    stream=on_text is not None,
                    stream_cls=openai.AsyncStream[Any],
                )
            except openai.APIStatusError as error:
                return _read(error.response)
            assert isinstance(response, httpx2.Response)
            if on_text is None:
                return _read(response)
            try:
                if "text/event-stream" in response.headers.get("content-type", ""):
                    return await self._read_stream(response, on_text)
                await response.aread()
                return _read(response)
            finally:
                await response.aclose()

    async def close(self) -> None:
        await self._client.close()

    async def _read_stream(self, response: httpx2.Response, on_text: Callable[[str], None]) -> Response:
        pieces: list[str] = []
        finish = usage = None
        try:
            # A stream that breaks is judged below, by whether its reply had ended.
            with suppress(*NETWORK_ERRORS, ValueError, AttributeError):
                chunks: Any = openai.AsyncStream(cast_to=object, response=response, client=self._client)
                async for chunk in chunks:
                    usage = chunk.get("usage") or usage
                    for choice in chunk.get("choices") or ():
                        finish = choice.get("finish_reason") or finish
                        if text := text_of((choice.get("delta") or {}).get("content")):
                            pieces.append(text)
                            on_text(text)
        except openai.APIError as error:
            return Response(200, json.dumps({"error": error.body}), {})
        choice = {"finish_reason": finish, "message": {"content": "".join(pieces) if finish else None}}
        return Response(200, json.dumps({"choices": [choice], "usage": usage}), {})


def _azure(address: str, model: str) -> str:
    """An Azure resource's bare address stands for its deployment with the model's name."""
    if urlsplit(address).path in ("", "/openai"):
        return f"{address.removesuffix('/openai')}/openai/deployments/{quote(model, safe='')}"
    return address


def _read(response: httpx2.Response) -> Response:
    return Response(response.status_code, response.text, response.headers)


@contextmanager
def _network_failures() -> Iterator[None]:
    try:
        yield
    except NETWORK_ERRORS as error:
        # The package calls most of these a timeout. The error from aiohttp, further down the chain, is exact.
        cause: BaseException = error
        while cause.__cause__ and not isinstance(cause, aiohttp.ClientError):
            cause = cause.__cause__
        raise TryFailed(str(cause) or type(cause).__name__, was_sent=not isinstance(cause, NOT_CONNECTED)) from None
