"""What answers a strategy's questions: the protocol, and the responder that calls a live solver."""

from collections.abc import Callable, Hashable, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Protocol

from configs.errors import UserError
from configs.roles import Role
from generation.llm.chat import CallFailed, Expected, Message
from generation.llm.model import LanguageModel
from generation.paraphrasing.paraphrase import CALL_FAILED, Cost
from generation.paraphrasing.paraphraser import Paraphraser
from generation.problems.problem import Problem
from generation.strategies.attempt import Question, Response
from generation.tasks.checker import AnswerChecker
from generation.tasks.task import Task
from generation.tasks.variants import ORIGINAL

# Trials take sample numbers that no evaluation reaches, so a choice is never scored on the replies behind it.
FIRST_TRIAL = 1_000_000
LIKELY_REPLY_TOKENS = {"qa": 10, "choice": 5, "label": 5, "select_all": 10}  # with the built-in prompt, for a dry run
NO_PARAPHRASE = "no paraphrase passed its checks"
PARAPHRASE_FAILED = "a call for a paraphrase failed"


class Responder(Protocol):
    """A live solver, or a log of one's attempts."""

    def needs_wording(self, question: Question) -> bool:
        """Whether a paraphrase must be written before the question can be asked."""

    async def word(self, problem: Problem, question: Question) -> Question:
        """The question with its paraphrase, if it needs one."""

    def identity(self, question: Question) -> Hashable:
        """What two questions share if they are the same call, and so must take different sample numbers."""

    async def ask(self, problem: Problem, question: Question, sample: int, earlier: Sequence[Message]) -> Response: ...


@dataclass(frozen=True)
class LiveResponder:
    """`models` has the solver as `original`, and a model for each variant that changes the solver."""

    task: Task
    models: Mapping[str, LanguageModel]
    paraphraser: Callable[[], Paraphraser]  # called only when a variant rewords
    checker: AnswerChecker
    reference: str | None = None  # this variant has one reply to a problem, so that nothing can beat it

    @property
    def solver(self) -> LanguageModel:
        return self.models[ORIGINAL]

    @property
    def roles(self) -> dict[str, Role]:
        """The model behind each variant, and behind the original."""
        return {name: self.models.get(name, self.solver).role for name in (ORIGINAL, *self.task.variants)}

    def with_models(self, change: Callable[[LanguageModel], LanguageModel]) -> "LiveResponder":
        return replace(self, models={name: change(model) for name, model in self.models.items()})

    def needs_wording(self, question: Question) -> bool:
        return question.paraphrase is None and bool(self.task.variants.or_original(question.variant).rewrite)

    async def word(self, problem: Problem, question: Question) -> Question:
        if not self.needs_wording(question):
            return question
        paraphrase = await self.paraphraser().paraphrase(problem, question.variant)
        return replace(question, text=paraphrase.text, paraphrase=paraphrase)

    def identity(self, question: Question) -> Hashable:
        if self.needs_wording(question) or (question.paraphrase and question.paraphrase.fault):
            return question.variant
        variant = self.task.variants.or_original(question.variant)
        return question.text, question.rewordings, variant.system, variant.user, repr(variant.solver)

    async def ask(self, problem: Problem, question: Question, sample: int, earlier: Sequence[Message]) -> Response:
        cost = question.paraphrase.cost if question.paraphrase else Cost()
        if question.paraphrase and question.paraphrase.fault:
            call_failed = question.paraphrase.fault == CALL_FAILED
            return Response(
                cost=cost, failure=PARAPHRASE_FAILED if call_failed else NO_PARAPHRASE, call_failed=call_failed
            )
        self.refuse_undefined([question.variant])
        model = self.models.get(question.variant, self.solver)
        messages = self.task.messages(
            problem, question.variant, text=question.text, rewordings=question.rewordings, earlier_turns=earlier
        )
        is_built_in = not self.task.has_own_prompt and self.task.variants.or_original(question.variant).user is None
        expected = Expected(LIKELY_REPLY_TOKENS.get(problem.kind, 500) if is_built_in else 500)
        sample = 0 if question.variant == self.reference else sample
        try:
            reply = await model.reply(messages, sample, expected=expected)
        except CallFailed as failure:
            model.note_failure(problem.id, question.variant, failure)
            return Response(cost=cost, failure=str(failure), call_failed=True, too_long=failure.too_long)
        cost = cost.after(model.usage(reply), reply.seconds)
        return Response(reply, self.checker.read(problem, reply), cost, model=model.role.model)

    def refuse_undefined(self, names: Sequence[str]) -> None:
        if undefined := [name for name in names if self.task.variants.or_original(name).recorded_only]:
            raise UserError(
                f"The export does not say how to ask {', '.join(undefined)}: it was learned from recorded attempts, or "
                "ran at an address of its own. Define the variants under the same names, with variants=FILE."
            )
