"""Answers a strategy's questions from a log of recorded attempts, with no model and no call."""

from collections.abc import Hashable, Mapping, Sequence
from dataclasses import dataclass

from configs.roles import Role
from generation.llm.chat import Message, Reply, Usage
from generation.logs.attempt_log import AttemptLog
from generation.paraphrasing.paraphrase import Cost
from generation.problems.problem import Problem
from generation.strategies.attempt import NOT_RECORDED, Question, Response
from generation.strategies.names import Name
from generation.strategies.responder import FIRST_TRIAL
from generation.tasks.checker import AnswerChecker
from generation.tasks.variants import ORIGINAL


@dataclass(frozen=True)
class RecordedResponder:
    """`roles` give only the prices of each variant's model. With a `reference`, verdicts are not read."""

    log: AttemptLog
    checker: AnswerChecker
    roles: Mapping[str, Role]
    reference: str | None = None

    def needs_wording(self, question: Question) -> bool:
        return False

    async def word(self, problem: Problem, question: Question) -> Question:
        return question

    def identity(self, question: Question) -> Hashable:
        return question.variant

    async def ask(self, problem: Problem, question: Question, sample: int, earlier: Sequence[Message]) -> Response:
        """Trials and test runs both count the log's samples from the first, since a problem is in only one part."""
        samples, role = self.log.of(problem).get(question.variant, ()), self.roles[question.variant]
        number = 0 if question.variant == self.reference else sample % FIRST_TRIAL
        if number >= len(samples) or samples[number].is_unknown:
            return Response(failure=NOT_RECORDED)
        found = samples[number]
        reply = Reply(found.reply or found.prediction or "", "stop", found.prompt_tokens, found.completion_tokens)
        if found.prediction is not None:
            answer = self.checker.reader.read_bare(problem, found.prediction)
        else:
            # A reply that has a verdict needs no answer, so it is not counted among the unread.
            read = self.checker.read if found.correct is None else self.checker.reader.read
            answer = read(problem, reply) if found.reply else None
        tokens = found.prompt_tokens, found.completion_tokens
        cost = Cost(
            Usage(*tokens, role.dollars(*tokens, found.cached_tokens) if found.dollars is None else found.dollars),
            found.seconds,
        )
        verdict = None if self.reference else found.correct
        return Response(reply, answer, cost, recorded_verdict=verdict, verdict_only=not self.log.has_answers)

    def obstacle(self, name: Name, n: int) -> str | None:
        """Why the log cannot answer the strategy, if it cannot."""
        facts, samples = name.facts, self.log.samples(ORIGINAL)
        if facts.asks in ("shared_prompt", "own_text") or name.retriever:
            return (
                "it sends a prompt that data.attempts does not hold, since a log has each variant asked alone. "
                "Use best_variant, route, a cascade or variant:NAME"
            )
        if facts.asks == "original" and not samples:
            return f"data.attempts has no variant named original, only {', '.join(self.log.variants)}"
        if facts.asks == "original" and samples < n:
            return f"it takes {n} samples of the original, and data.attempts has {samples} for a problem"
        if facts.votes and not self.log.has_answers:
            return "it compares answers, and data.attempts has only verdicts. Add a prediction or reply column"
        return None

    def most_runs(self, name: Name, n: int) -> int:
        """How many runs the log has samples for, without using one twice."""
        if name.facts.asks == "original":
            return max(1, self.log.samples(ORIGINAL) // n)
        return max(1, min(map(self.log.samples, [name.type] if name.type else self.log.variants)))
