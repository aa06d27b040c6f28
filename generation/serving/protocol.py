"""OpenAI's chat protocol, as the server reads and writes it."""

import json
import time
import uuid
from typing import Any, Literal

from fastapi.responses import Response
from pydantic import BaseModel, Field, ValidationError

from generation.llm.chat import Message, Usage


class ApiError(Exception):
    def __init__(self, status: int, message: str, code: str, param: str | None = None) -> None:
        super().__init__(message)
        self.status = status
        kind = "server_error" if status >= 500 else "rate_limit_error" if status == 429 else "invalid_request_error"
        self.body = {"error": {"message": message, "type": kind, "param": param, "code": code}}

    def response(self) -> Response:
        return json_response(self.body, self.status, {"Retry-After": "1"} if self.status == 429 else None)


class TextPart(BaseModel):
    type: Literal["text"]
    text: str


class Turn(BaseModel):
    role: Literal["system", "developer", "user", "assistant"]
    content: str | list[TextPart] | None = None  # clients send null for an assistant turn that had no text

    def message(self) -> Message:
        text = self.content if isinstance(self.content, str) else "\n".join(part.text for part in self.content or ())
        return {
            "role": "system" if self.role == "developer" else self.role,
            "content": text.encode(errors="replace").decode(),
        }


class StreamOptions(BaseModel):
    include_usage: bool = False


class ChatRequest(BaseModel):
    """Other fields are ignored, but for those that promise what a strategy cannot give."""

    messages: list[Turn] = Field(min_length=1)
    model: str | None = None
    columns: dict[str, Any] | None = None  # ours: values for the other placeholders of the prompt
    stream: bool | None = None
    stream_options: StreamOptions | None = None
    temperature: float | None = Field(None, ge=0, le=2)
    max_tokens: int | None = Field(None, ge=1)
    max_completion_tokens: int | None = Field(None, ge=1)
    top_p: float | None = Field(None, ge=0, le=1)
    stop: str | list[str] | None = None
    response_format: dict[str, Any] | None = None
    n: Literal[1] | None = None
    tools: list[Any] | None = Field(None, max_length=0)
    logprobs: Literal[False] | None = None

    @classmethod
    def read(cls, body: bytes) -> "ChatRequest":
        try:
            request = cls.model_validate_json(body)
        except ValidationError as error:
            first = error.errors()[0]
            param = ".".join(map(str, first["loc"])) or None
            raise ApiError(400, f"{param or 'The body'}: {first['msg']}.", "invalid_request", param) from None
        if request.messages[-1].role != "user":
            raise ApiError(400, "The last message must be the user's.", "invalid_request", "messages")
        return request

    def sampling(self, extra_body: dict[str, Any]) -> dict[str, Any]:
        """What the client asks to change in the solver's settings."""
        passed_on = {"top_p": self.top_p, "stop": self.stop, "response_format": self.response_format}
        changes = {
            "temperature": 0.0 if self.top_p == 0 else self.temperature,  # the same, and vLLM refuses a top_p of 0
            "max_tokens": self.max_completion_tokens or self.max_tokens,
            "extra_body": extra_body | {key: value for key, value in passed_on.items() if value},
        }
        return {key: value for key, value in changes.items() if value is not None}


class Completion:
    """The bodies of one response, whole or in chunks."""

    def __init__(self, model: str) -> None:
        self._head = {"id": f"chatcmpl-{uuid.uuid4().hex}", "created": int(time.time()), "model": model}

    def whole(self, text: str, finish_reason: str, usage: Usage, details: dict[str, Any]) -> dict[str, Any]:
        choice = {"index": 0, "message": {"role": "assistant", "content": text}, "finish_reason": finish_reason}
        return {
            **self._head,
            "object": "chat.completion",
            "choices": [choice],
            "usage": _usage(usage),
            "parasolve": details,
        }

    def chunk(self, delta: dict[str, str], finish_reason: str | None = None, **more: Any) -> str:
        choice = {"index": 0, "delta": delta, "finish_reason": finish_reason}
        return event({**self._head, "object": "chat.completion.chunk", "choices": [choice], **more})

    def usage_chunk(self, usage: Usage) -> str:
        return self.chunk({}, choices=[], usage=_usage(usage))


def event(body: dict[str, Any]) -> str:
    return f"data: {json.dumps(body)}\n\n"


def json_response(body: dict[str, Any], status: int = 200, headers: dict[str, str] | None = None) -> Response:
    return Response(json.dumps(body), status, headers, "application/json")


def _usage(usage: Usage) -> dict[str, int]:
    return {
        "prompt_tokens": usage.prompt_tokens,
        "completion_tokens": usage.completion_tokens,
        "total_tokens": usage.tokens,
    }
