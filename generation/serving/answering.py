"""Answers one chat request: with a strategy, from the original if the rewording fails, or untouched."""

import asyncio
import logging
import uuid
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

from configs.errors import UserError
from configs.serving import Serve
from generation.llm.chat import CallFailed, Message, Usage
from generation.llm.model import LanguageModel
from generation.paraphrasing.paraphrase import CALL_FAILED, Cost
from generation.problems.loading import typed_problem
from generation.problems.problem import Problem
from generation.serving.protocol import ApiError, ChatRequest
from generation.strategies.attempt import Attempt
from generation.strategies.responder import LiveResponder
from generation.strategies.strategy import Strategy
from generation.tasks.task import Task

log = logging.getLogger("parasolve")

PASSTHROUGH = "passthrough"
OnText = Callable[[str], None] | None


class Answer(NamedTuple):
    text: str
    finish_reason: str
    usage: Usage
    details: dict[str, Any]  # the response's `parasolve` field


@dataclass(frozen=True)
class Answerer:
    """`offered` holds what a request may name as its model, with None to pass it through. Others get `usual`."""

    task: Task
    kind: str  # of the problems
    settings: Serve
    solver: LanguageModel
    original: Strategy
    usual: Strategy
    offered: Mapping[str, Strategy | None]
    withheld: Sequence[str]  # strategies that exist, and that the operator has not listed

    async def answer(self, request: ChatRequest, on_text: OnText) -> Answer:
        *earlier, last = messages = [turn.message() for turn in request.messages]
        name = (request.model or "").strip()
        if name not in self.offered and name.partition(":")[0] in self.withheld:
            raise ApiError(404, f"{name} is not offered. /v1/models lists what is.", "model_not_found", "model")
        strategy = self.offered.get(name, self.usual)
        is_follow_up = self.settings.first_question_only and any(turn["role"] == "assistant" for turn in earlier)
        try:
            if strategy is None:
                return await self._pass_through(request, messages, on_text)
            if is_follow_up:
                return await self._pass_through(
                    request, self.task.with_system(messages, request.columns or {}), on_text
                )
            return await self._solve(strategy, self._problem(last["content"], request), earlier, request, on_text)
        except UserError as error:
            log.warning("%s", error)
            raise ApiError(502, "The solver cannot be used; the server's log says why.", "solver_unavailable") from None

    def _problem(self, text: str, request: ChatRequest) -> Problem:
        try:
            problem = replace(typed_problem(text, self.kind, (), request.columns or {}), id=uuid.uuid4().hex)
        except UserError as error:
            raise ApiError(400, str(error), "invalid_request", "messages") from None
        if missing := self.task.missing_columns(problem):
            advice = f'The prompt needs {missing[0]}. Send it in the body, as "columns": {{"{missing[0]}": "..."}}.'
            raise ApiError(400, advice, "invalid_request", "columns")
        return problem

    async def _pass_through(self, request: ChatRequest, messages: Sequence[Message], on_text: OnText) -> Answer:
        solver = _as_requested(self.solver, request, on_text)
        try:
            reply = await solver.reply(messages)
        except CallFailed as failure:
            raise _no_reply(str(failure), failure.too_long) from None
        details: dict[str, Any] = {
            "strategy": PASSTHROUGH,
            "fallback": None,
            "types": [],
            "answer": None,
            "confidence": None,
            "calls": 1,
        }
        return Answer(reply.text, "length" if reply.cut_off else "stop", solver.usage(reply), details)

    async def _solve(
        self, strategy: Strategy, problem: Problem, earlier: Sequence[Message], request: ChatRequest, on_text: OnText
    ) -> Answer:
        attempt, fallback, spent = await self._begin(strategy, problem, earlier)
        if attempt is None:
            strategy, attempt = self.original, await self.original.begin(problem, 0, earlier)
        assert isinstance(strategy.responder, LiveResponder)
        streams = on_text if len(attempt.questions) == 1 else None  # a vote has no text until it is over
        responder = strategy.responder.with_models(lambda model: _as_requested(model, request, streams))
        strategy = replace(strategy, responder=responder)
        while attempt.wave:
            try:
                await asyncio.wait_for(
                    strategy.word(attempt), self.settings.reword_seconds if strategy.needs_wording(attempt) else None
                )
            except (TimeoutError, UserError):
                fallback = "a later rewording failed, so the answers so far decided"
                await strategy.settle(attempt)
            else:
                await strategy.ask(attempt)
        if (reply := attempt.chosen.reply) is None:
            raise _no_reply(attempt.failure or "", any(response.too_long for response in attempt.responses))
        details = {
            "strategy": strategy.name,
            "fallback": fallback,
            "types": attempt.variants,
            "answer": attempt.answer,
            "confidence": attempt.confidence,
            "calls": attempt.calls,
        }
        return Answer(reply.text, "length" if reply.cut_off else "stop", attempt.usage + spent, details)

    async def _begin(
        self, strategy: Strategy, problem: Problem, earlier: Sequence[Message]
    ) -> tuple[Attempt | None, str | None, Usage]:
        """The attempt with its first wave worded; or else why the original is answered, and what was spent in vain."""
        try:
            attempt = await asyncio.wait_for(strategy.begin(problem, 0, earlier), self.settings.reword_seconds or 1e-3)
        except TimeoutError:
            return None, "paraphrasing was too slow", Usage()
        except (UserError, CallFailed) as error:
            log.warning("Answering from the original: %s", error)
            return None, "paraphrasing failed", Usage()
        faults = [one.fault for one in attempt.paraphrases]
        has_more_to_ask = attempt.wave < len(attempt.questions) and CALL_FAILED not in faults
        if not attempt.failure and (not faults or not all(faults) or has_more_to_ask):
            return attempt, None, Usage()
        spent = Cost().then([one.cost for one in attempt.paraphrases]).usage
        return None, "paraphrasing failed" if CALL_FAILED in faults else "no rewording passed its checks", spent


def _as_requested(model: LanguageModel, request: ChatRequest, on_text: OnText) -> LanguageModel:
    changed = model.with_sampling(**request.sampling(model.role.extra_body))
    changed.on_text = on_text
    return changed


def _no_reply(cause: str, too_long: bool) -> ApiError:
    return ApiError(400, cause, "context_length_exceeded") if too_long else ApiError(502, cause, "solver_failed")
