"""Answers one chat request with a strategy, or from the original if the rewording fails."""

import asyncio
import logging
import uuid
from collections.abc import Callable
from dataclasses import replace
from typing import Any, NamedTuple

from configs.errors import UserError
from generation.llm.chat import CallFailed, Usage
from generation.paraphrasing.paraphrase import CALL_FAILED
from generation.problems.loading import typed_problem
from generation.problems.problem import Problem
from generation.runtime import Runtime
from generation.serving.protocol import ApiError, ChatRequest
from generation.strategies.planners import samples
from generation.strategies.strategy import Plan, Strategy

log = logging.getLogger("parasolve")


class Answer(NamedTuple):
    text: str
    finish_reason: str
    usage: Usage
    details: dict[str, Any]


async def answer(
    runtime: Runtime, strategy: Strategy, request: ChatRequest, on_text: Callable[[str], None] | None
) -> Answer:
    *earlier, last = (turn.message() for turn in request.messages)
    try:
        problem = replace(typed_problem(last["content"], runtime.config.data.kind), id=uuid.uuid4().hex)
    except UserError as error:
        raise ApiError(400, str(error), "invalid_request", "messages") from None
    plan, fallback = await _plan(runtime, strategy, problem)
    plan = replace(plan, earlier_turns=[*earlier, *plan.earlier_turns])
    solver = strategy.solver.with_sampling(**request.sampling(strategy.solver.role.extra_body))
    solver.on_text = on_text if len(plan.prompts) == 1 else None  # a vote has no text until it is over
    try:
        attempt = await replace(strategy, solver=solver).carry_out(problem, 0, plan)
    except UserError as error:
        log.warning("%s", error)
        raise ApiError(502, "The solver cannot be used; the server's log says why.", "solver_unavailable") from None
    if attempt.failure:
        too_long = "too long" in attempt.failure
        raise ApiError(
            400 if too_long else 502, attempt.failure, "context_length_exceeded" if too_long else "solver_failed"
        )
    reply = next(
        (one for one in attempt.replies if runtime.grader.answer(problem, one) == attempt.answer), attempt.replies[0]
    )
    types = [one.type for one in attempt.shown]
    details = {
        "strategy": "original" if fallback else strategy.name,
        "fallback": fallback,
        "types": types,
        "answer": attempt.answer,
    }
    return Answer(reply.text, "length" if reply.cut_off else "stop", attempt.usage, details)


async def _plan(runtime: Runtime, strategy: Strategy, problem: Problem) -> tuple[Plan, str | None]:
    """The plan, and why it is only the original if it is."""
    try:
        plan = await asyncio.wait_for(strategy.plan(problem), runtime.config.serve.reword_seconds)
        faults = [one.fault for one in plan.paraphrases]
        if CALL_FAILED not in faults and not (faults and all(faults)):
            return plan, None
        paid = [replace(one, fault="unused") for one in plan.paraphrases]
        fallback = "paraphrasing failed" if CALL_FAILED in faults else "no rewording passed its checks"
    except TimeoutError:
        paid, fallback = [], "paraphrasing was too slow"
    except (UserError, CallFailed) as error:
        log.warning("Answering from the original: %s", error)
        paid, fallback = [], "paraphrasing failed"
    finally:
        runtime.paraphraser.forget(problem)
    return replace(await samples(1)(problem, 0), paraphrases=paid), fallback
