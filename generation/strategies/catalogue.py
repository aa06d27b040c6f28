"""Builds strategies from their names, for one task and one solver, and says which of them can run."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property, partial
from typing import NamedTuple

from configs.errors import UserError
from configs.roles import Role
from generation.exports.record import ExportRecord, UsedProblems
from generation.paraphrasing.paraphraser import Paraphraser
from generation.problems.problem import Kind, Problem
from generation.strategies.attempt import Plan
from generation.strategies.context import Context
from generation.strategies.methods import METHODS
from generation.strategies.names import RECOMMENDED, Name, read_names
from generation.strategies.policy import Policy
from generation.strategies.recorded import RecordedResponder
from generation.strategies.responder import LiveResponder
from generation.strategies.strategy import Planner, Strategy
from generation.strategies.trained import TrainedModels
from generation.strategies.trials import Trials
from generation.tasks.checker import AnswerChecker
from generation.tasks.task import Task
from generation.tasks.variants import ORIGINAL

RESAMPLING_TEMPERATURE = 0.7  # for a greedy solver, whose resamples would all be the same
USUAL_N = 5


class Ranking(NamedTuple):
    """Every variant, best first, with where that order came from."""

    order: Sequence[str]
    origin: str  # for a note to the reader, as in "ranked on 500 problems"
    chosen_on: UsedProblems = UsedProblems()
    cascade: Policy = Policy()  # the fixed cascade's, tuned on the same problems


@dataclass
class Catalogue:
    """`n` and `fixed_types` are the user's settings, and None or empty where there is none."""

    task: Task
    responder: LiveResponder | RecordedResponder
    checker: AnswerChecker
    paraphraser: Callable[[], Paraphraser]
    trained: TrainedModels
    trials: Trials
    solver_name: str
    n: int | None = None
    fixed_types: Sequence[str] = ()
    seed: int = 0
    other: "Catalogue | None" = field(default=None, repr=False)  # the same, with a second selector

    @cached_property
    def ranking(self) -> Ranking:
        """Assign to it to use a ranking that was measured."""
        variants = self.task.variants
        if self.fixed_types:
            named = [variants.find(text, "fixed_types") for text in self.fixed_types]
            return Ranking(list(dict.fromkeys([*named, *variants.default_ranking])), "from fixed_types")
        if record := self._selector_record:
            known = [name for name in record.ranking if name in variants]
            order = list(dict.fromkeys([*known, *variants.default_ranking]))
            policy = _stored_policy(record, "fixed_cascade") if set(record.ranking) == set(variants) else Policy()
            return Ranking(order, "from the selector's training", record.trained_problems, policy)
        ranked = "Han et al.'s" if variants.has_ranks else "in the order in which the variants are defined"
        return Ranking(variants.default_ranking, f"{ranked}; set data.val to rank your own")

    @property
    def is_replay(self) -> bool:
        return isinstance(self.responder, RecordedResponder)

    @property
    def shares_prompts(self) -> bool:
        """Whether several variants can go into one prompt. A log holds no such prompt."""
        return self.task.variants.can_share_a_prompt and not self.is_replay

    @property
    def baseline(self) -> Name:
        lacks_original = isinstance(self.responder, RecordedResponder) and not self.responder.log.samples(ORIGINAL)
        return Name("best_variant" if lacks_original else "original")

    @property
    def picks(self) -> int:
        """How many variants a selector picks for a problem."""
        return self.count(Name("selector")) or 1

    def names(self, texts: Sequence[str]) -> list[Name]:
        """The strategies that the texts name, each once."""
        resolved = (self._recommended() if text.strip().lower() == RECOMMENDED else text for text in texts)
        variants, retrievers = self.task.variants, self.trained.retrievers
        return list(dict.fromkeys(name for text in resolved for name in read_names(text, variants, retrievers)))

    def count(self, name: Name) -> int | None:
        """The n that the strategy uses: the one in its name, the user's, the one it was measured with, or the usual."""
        if name.other and self.other:
            return self.other.count(name._replace(other=False))
        most, record = name.most_n(self.task.variants), self._selector_record
        if name.n or not most:
            return name.n
        if name.type and name.method == "paraphrases_only":
            return 1
        if self.n is None and record:
            return min(record.counts.get(name.method, most if name.facts.cascades else record.n), most)
        if name.facts.asks == "shared_prompt" and name.facts.most_n == "variants":
            return number_of_picks(self.n, most, self.shares_prompts)
        return min(self.n or (most if name.facts.cascades else USUAL_N), most)

    def obstacle(self, name: Name, kind: Kind) -> str | None:
        """Why the strategy cannot run on problems of this kind, if it cannot."""
        facts, variants = name.facts, self.task.variants
        if isinstance(self.responder, RecordedResponder):
            return self.responder.obstacle(name, self.count(name) or 1)
        if facts.asks == "shared_prompt" and not (
            variants[name.type].is_rewording if name.type else self.shares_prompts
        ):
            return (
                "only variants that do nothing but reword can share one prompt. Use best_variant, route or "
                "variant:NAME, which ask one variant alone"
            )
        if facts.votes and not self.task.grading.can_compare(kind):
            return (
                "it counts equal answers, and free text under a judge cannot be compared. Set answer.pattern to "
                "pick a short answer out of each reply, or use best_variant or route"
            )
        return None

    def candidates(self, kind: Kind) -> list[Name]:
        """The strategies that are worth trying for a recommendation, of those that can run."""
        is_greedy = isinstance(self.responder, LiveResponder) and self.responder.solver.role.temperature == 0
        return [
            name
            for name in (Name(method) for method, facts in METHODS.items() if facts.candidate)
            if (name.facts.export is None or self.trained.has(name.facts.export))
            and not (name.facts.asks == "original" and is_greedy)
            and not (name.facts.asks == "variants" and len(self.task.variants) < 2)
            and not self.obstacle(name, kind)
        ]

    def check(self, name: Name, kind: Kind) -> None:
        """Refuses a strategy that cannot run, and loads its export, so that neither fails after a paid call."""
        if name.other:
            return self._other().check(name._replace(other=False), kind)
        if obstacle := self.obstacle(name, kind):
            raise UserError(f"Cannot use {name}: {obstacle}.")
        if name.facts.asks == "variants" and isinstance(self.responder, LiveResponder):
            self.responder.refuse_undefined([name.type] if name.type else self.task.variants.names)
        if name.facts.export in ("selector", "rewriter"):
            scored = getattr(self.trained.load(name.facts.export), "variants", ())
            if unknown := [one for one in scored if one not in self.task.variants]:
                raise UserError(
                    f"The selector scores {', '.join(unknown)}, which this run does not have. Its variants are "
                    f"{', '.join(self.task.variants)}. Use the variants that the selector was trained on."
                )
        if name.retriever:
            self.trained.retriever(name.retriever)
        return None

    def strategy(self, name: Name, kind: Kind = "math") -> Strategy:
        if name.other:
            return replace(self._other().strategy(name._replace(other=False), kind), name=str(name))
        self.check(name, kind)
        facts = name.facts
        context = Context(
            *(self.count(name) or 1, name.type, self.task.variants, self.ranking.order, self._policy(name)),
            *(self.seed, self.trained, self.trials, self.paraphraser),
        )
        planner: Planner = partial(facts.plan, context)
        if name.retriever:
            planner = partial(self._with_examples, planner, name.retriever)
        return Strategy(str(name), planner, self._responder_for(name), self.checker, facts.hindsight, facts.any_right)

    def deployed(self, text: str, kind: Kind) -> Strategy:
        """The one strategy that `text` names, for answering new problems."""
        name, *others = self.names([text])
        if others:
            raise UserError(f"strategy={text} names several strategies. Choose one, such as {name}.")
        if name.facts.hindsight:
            raise UserError(f"{name} needs the gold answer, so it can only be evaluated. Choose another strategy.")
        return self.strategy(name, kind)

    def records(self, name: Name) -> list[ExportRecord]:
        """The records of the exports that the strategy runs."""
        trained = self._other().trained if name.other else self.trained
        records = [trained.record(name.facts.export)] if name.facts.export else []
        return [*records, trained.retriever(name.retriever).record] if name.retriever else records

    def describe_ranking(self) -> str:
        order, origin = self.ranking.order, self.ranking.origin
        if self.shares_prompts:
            return (
                f"The fixed list for {self.solver_name} is {' '.join(order[: self.count(Name('top_n'))])} ({origin})."
            )
        return f"The variants for {self.solver_name}, best first, are {', '.join(order)} ({origin})."

    def all_counts(self) -> Mapping[str, int]:
        """The n of every strategy that takes one, for an export to record."""
        return {method: count for method in METHODS if (count := self.count(Name(method)))}

    @property
    def _selector_record(self) -> ExportRecord | None:
        return self.trained.record("selector") if self.trained.has("selector") else None

    def _other(self) -> "Catalogue":
        if self.other is None:
            raise UserError("A strategy that begins with other_ needs other_selector=FOLDER, a second selector.")
        return self.other

    def _recommended(self) -> str:
        records = [self.trained.record(kind) for kind in ("selector", "rewriter") if self.trained.has(kind)]
        if not records or not records[0].recommendation:
            raise UserError(
                "The strategy recommended needs selector= or rewriter=, an export that holds a recommendation. "
                "`parasolve evaluate` with refresh=true gives an export one."
            )
        return records[0].recommendation

    def _policy(self, name: Name) -> Policy:
        if name.facts.policy is None:
            return Policy()
        if name.facts.export is None:
            return self.ranking.cascade
        return _stored_policy(self.trained.record("selector"), name.facts.policy)

    def _responder_for(self, name: Name) -> LiveResponder | RecordedResponder:
        if isinstance(self.responder, RecordedResponder):
            return self.responder
        role = self.responder.solver.role
        if name.facts.any_right and name.facts.asks == "original" and not role.temperature:
            return self.responder.with_models(lambda model: model.with_sampling(temperature=RESAMPLING_TEMPERATURE))
        if name.facts.export == "lora":
            role = lora_role(role, str(self.trained.folder("lora")))
            return replace(self.responder, models={ORIGINAL: self.trained.models.get("lora", role)})
        return self.responder

    async def _with_examples(self, planner: Planner, retriever: str, problem: Problem, run: int) -> Plan:
        plan = await planner(problem, run)
        examples = await self.trained.retriever(retriever).examples(problem.without_gold())
        return replace(plan, earlier_turns=self.task.solved_turns(examples))


def lora_role(solver: Role, folder: str) -> Role:
    """A LoRA export runs on the solver's backend, or in this process if the solver is somebody's server."""
    if solver.backend == "openai":
        solver = replace(solver, backend="transformers", base_url=None, input_price=0, output_price=0)
    return replace(solver, model=folder, cache_id=None)


def _stored_policy(record: ExportRecord, name: str) -> Policy:
    return Policy.from_stored(record.policies.get(name, {}))


def number_of_picks(n: int | None, variants: int, shares_prompts: bool) -> int:
    """How many variants a selector picks. Unless `n` says so it is never all, which would leave nothing to learn."""
    if n is not None:
        return min(n, variants)
    if not shares_prompts:
        return 1
    return USUAL_N if variants > USUAL_N else max(1, variants // 2)
