"""The server's routes and limits."""

import asyncio
import secrets
from collections.abc import AsyncIterator
from typing import Any

from fastapi import Depends, FastAPI, Request
from fastapi.responses import Response, StreamingResponse
from starlette.exceptions import HTTPException
from starlette.requests import ClientDisconnect

from generation.exports import public_name
from generation.runtime import Runtime
from generation.serving.answering import Answer, answer
from generation.serving.protocol import ApiError, ChatRequest, Completion, event, json_response
from generation.strategies.strategy import Strategy

BODY_SECONDS = 30


def build_app(runtime: Runtime, strategy: Strategy, key: str) -> FastAPI:
    limits, model = runtime.config.serve, public_name(strategy.solver.role.model)
    app = FastAPI(openapi_url=None)
    in_flight: set[object] = set()

    async def authorised(request: Request) -> None:
        given = request.headers.get("authorization", "").partition(" ")[2]
        if key and not secrets.compare_digest(given.encode(), key.encode()):
            raise ApiError(401, "The API key is missing or wrong.", "invalid_api_key")
        # Browsers send this. Without a key, any web page could spend the user's money through loopback.
        if not key and "origin" in request.headers:
            raise ApiError(403, f"Calls from a web page need a key. Set {limits.api_key_env}.", "origin_refused")

    @app.exception_handler(ApiError)
    async def refuse(request: Request, error: ApiError) -> Response:
        return error.response()

    @app.exception_handler(HTTPException)
    async def refuse_route(request: Request, error: HTTPException) -> Response:
        return ApiError(error.status_code, error.detail, "unknown_route").response()

    @app.exception_handler(Exception)
    async def fail(request: Request, error: Exception) -> Response:
        return ApiError(500, "The server failed; its log says why.", "internal_error").response()

    @app.get("/health")
    async def health() -> dict[str, Any]:
        return {"status": "ok", "in_flight": len(in_flight)}

    @app.get("/v1/models", dependencies=[Depends(authorised)])
    async def models() -> dict[str, Any]:
        return {"object": "list", "data": [{"id": model, "object": "model", "created": 0, "owned_by": "parasolve"}]}

    @app.post("/v1/chat/completions", dependencies=[Depends(authorised)])
    async def chat(request: Request) -> Response:
        if len(in_flight) >= limits.max_requests:
            raise ApiError(429, f"Over {limits.max_requests} requests are in flight. Try again.", "rate_limit_exceeded")
        in_flight.add(request)
        try:
            asked = ChatRequest.read(await _read_body(request, limits.max_body_bytes))
        except BaseException:
            in_flight.discard(request)
            raise
        pieces: asyncio.Queue[str | None] = asyncio.Queue()
        work = asyncio.create_task(answer(runtime, strategy, asked, pieces.put_nowait if asked.stream else None))
        work.add_done_callback(lambda _: in_flight.discard(request))
        work.add_done_callback(lambda _: pieces.put_nowait(None))
        # Nothing is sent before the first text, so that an early failure still gets its own status.
        first = await _unless_client_leaves(request, pieces, work)
        completion = Completion(model)
        done = work.result() if first is None else None
        if done and not asked.stream:
            return json_response(completion.whole(*done))
        return StreamingResponse(_events(completion, asked, first, pieces, work), media_type="text/event-stream")

    return app


async def _read_body(request: Request, most: int) -> bytes:
    too_large = ApiError(413, f"The request is over the limit of {most:,} bytes.", "request_too_large")
    if int(request.headers.get("content-length", 0)) > most:
        raise too_large
    body = bytearray()
    try:
        async with asyncio.timeout(BODY_SECONDS):
            async for piece in request.stream():
                body += piece
                if len(body) > most:
                    raise too_large
    except (TimeoutError, ClientDisconnect):
        raise ApiError(408, "The request's body did not arrive.", "request_timeout") from None
    return bytes(body)


async def _unless_client_leaves(
    request: Request, pieces: asyncio.Queue[str | None], work: asyncio.Task[Answer]
) -> str | None:
    # Once the body has been read, the next message can only be that the client has gone.
    left = asyncio.ensure_future(request.receive())
    left.add_done_callback(lambda _: left.cancelled() or work.cancel())
    try:
        piece = await pieces.get()
    finally:
        left.cancel()
    if work.cancelled():
        raise ApiError(499, "The client has gone.", "client_gone")
    return piece


async def _events(
    completion: Completion,
    asked: ChatRequest,
    piece: str | None,
    pieces: asyncio.Queue[str | None],
    work: asyncio.Task[Answer],
) -> AsyncIterator[str]:
    streamed = piece is not None
    try:
        yield completion.chunk({"role": "assistant", "content": ""})
        while piece is not None:
            yield completion.chunk({"content": piece})
            piece = await pieces.get()
        done = work.result()
        if not streamed:
            yield completion.chunk({"content": done.text})
        yield completion.chunk({}, done.finish_reason, parasolve=done.details)
        if asked.stream_options and asked.stream_options.include_usage:
            yield completion.usage_chunk(done.usage)
        yield "data: [DONE]\n\n"
    except ApiError as error:
        yield event(error.body)
    finally:
        work.cancel()
