"""A strategy turns a problem into solver prompts, and their replies into one answer."""

import asyncio
from collections.abc import Awaitable, Callable, Sequence
from dataclasses import asdict, dataclass, field, replace
from typing import Any

from generation.grading.grader import Grader
from generation.llm.chat import CallFailed, Expected, Message, Reply, Usage, user_turn
from generation.llm.model import LanguageModel
from generation.paraphrasing.leaks import leaks_answer
from generation.paraphrasing.paraphrase import CALL_FAILED, Paraphrase
from generation.problems.problem import Problem
from generation.strategies.prompts import solved_turns

LIKELY_REPLY_TOKENS = {"math": 500, "qa": 10, "choice": 5}


@dataclass(frozen=True, slots=True)
class Plan:
    """What to ask the solver. With several prompts their answers vote; with none there is no attempt."""

    prompts: Sequence[str]
    paraphrases: Sequence[Paraphrase] = ()  # with those left out for a fault: they were paid for too
    earlier_turns: Sequence[Message] = ()  # before each prompt: a conversation, or solved examples


# Takes the problem and the number of the run.
Planner = Callable[[Problem, int], Awaitable[Plan]]


@dataclass(slots=True)
class Attempt:
    problem: Problem
    run: int
    plan: Plan
    replies: Sequence[Reply] = ()
    answer: str | None = None
    correct: bool | None = None  # None where there is no gold, or a failure
    failure: str | None = None  # why there is no reply; never scored as a wrong answer
    usage: Usage = field(default_factory=Usage)  # paraphrasing included

    @property
    def shown(self) -> list[Paraphrase]:
        return [paraphrase for paraphrase in self.plan.paraphrases if not paraphrase.fault]

    @property
    def cut_off(self) -> bool:
        return any(reply.cut_off for reply in self.replies)

    def row(self) -> dict[str, Any]:
        return {
            "answer": self.answer,
            "paraphrases": [{"type": one.type, "text": one.text, "fault": one.fault} for one in self.plan.paraphrases],
            "replies": [reply.text for reply in self.replies],
            "cut_off": self.cut_off,
            "failure": self.failure,
            **asdict(self.usage),
        }

    @property
    def leaked(self) -> bool:
        return any(leaks_answer(self.problem, paraphrase.text) for paraphrase in self.shown)


@dataclass(frozen=True)
class Strategy:
    name: str
    planner: Planner
    solver: LanguageModel
    grader: Grader
    hindsight: bool = False  # it sees the gold answer, so its accuracy is only a bound
    any_right: bool = False  # in hindsight: a right answer wins the vote
    examples: Callable[[Problem], Awaitable[list[Problem]]] | None = None

    async def attempt(self, problem: Problem, run: int = 0) -> Attempt:
        """Answers the problem, and grades the answer if there is a gold."""
        return await self.carry_out(problem, run, await self.plan(problem, run))

    async def plan(self, problem: Problem, run: int = 0) -> Plan:
        plan = await self.planner(problem if self.hindsight else problem.without_gold(), run)
        if self.examples is None:
            return plan
        return replace(plan, earlier_turns=solved_turns(await self.examples(problem.without_gold())))

    async def carry_out(self, problem: Problem, run: int, plan: Plan) -> Attempt:
        attempt = Attempt(problem, run, plan, usage=sum((one.usage for one in plan.paraphrases), Usage()))
        if any(paraphrase.fault == CALL_FAILED for paraphrase in plan.paraphrases):
            attempt.failure = "a call for a paraphrase failed"
        elif not plan.prompts:
            attempt.failure = "no paraphrase passed its checks"
        else:
            try:
                await self._answer(attempt)
            except CallFailed as failure:
                attempt.failure = str(failure)
                self.solver.note_failure(problem.id, self.name, failure)
        return attempt

    async def _answer(self, attempt: Attempt) -> None:
        problem, prompts = attempt.problem, attempt.plan.prompts
        calls = [
            # A prompt that is asked k times takes the run's own k samples, so runs share no reply.
            self.solver.reply(
                [*attempt.plan.earlier_turns, user_turn(prompt)],
                attempt.run * prompts.count(prompt) + prompts[:index].count(prompt),
                expected=Expected(LIKELY_REPLY_TOKENS[problem.kind]),
            )
            for index, prompt in enumerate(prompts)
        ]
        attempt.replies = [await calls[0]] if len(calls) == 1 else await asyncio.gather(*calls)
        attempt.usage = sum(map(self.solver.usage, attempt.replies), attempt.usage)
        answers = [self.grader.answer(problem, reply) for reply in attempt.replies]
        if self.any_right:
            answers = [one for one in answers if await self.grader.is_correct(problem, one)] or answers
        attempt.answer = await self._vote(problem.without_gold(), [one for one in answers if one is not None])
        if problem.answers:
            attempt.correct = await self.grader.is_correct(problem, attempt.answer)

    async def _vote(self, problem: Problem, answers: list[str]) -> str | None:
        """The commonest answer, counting equivalent ones together. A tie goes to the earliest."""
        votes: dict[str, int] = {}
        for answer in answers:
            for known in votes:
                if await self.grader.same(problem, known, answer) or await self.grader.same(problem, answer, known):
                    votes[known] += 1
                    break
            else:
                votes[answer] = 1
        return max(votes, key=votes.__getitem__, default=None)
