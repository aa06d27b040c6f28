"""Reads a streamed chat completion, passing its text on as it comes."""

import json
from collections.abc import Callable
from typing import Any

import aiohttp

from generation.llm.chat import CallFailed

STREAM_FIELDS = {"stream": True, "stream_options": {"include_usage": True}}


async def read_stream(response: aiohttp.ClientResponse, on_text: Callable[[str], None]) -> str:
    """Gives the body that the same reply would have had unstreamed."""
    pieces: list[str] = []
    choice: dict[str, Any] = {}
    usage = None
    try:
        async for line in response.content:
            if not line.startswith(b"data:") or line[5:].strip() == b"[DONE]":
                continue
            chunk = json.loads(line[5:])
            usage = chunk.get("usage") or usage
            for part in chunk.get("choices") or ():
                choice = part if part.get("finish_reason") else choice
                if text := (part.get("delta") or {}).get("content"):
                    pieces.append(text)
                    on_text(text)
    except (aiohttp.ClientError, TimeoutError, ValueError):
        pass  # judged below, by whether the reply had ended
    if pieces and choice.get("finish_reason") in (None, "error", "abort"):
        raise CallFailed("the reply broke off")  # text that has been passed on cannot be taken back for a retry
    return json.dumps(
        {"choices": [{**choice, "message": {"content": "".join(pieces) if choice else None}}], "usage": usage}
    )
