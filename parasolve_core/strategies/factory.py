"""Builds strategies from their names, for one task and one solver, and says which of them can run."""

from collections.abc import Callable, Sequence
from dataclasses import asdict, dataclass, field, replace
from functools import partial
from typing import Any

from configs import ModelConfig, UserError
from configs.models import NO_PRICES
from parasolve_core.exports.record import ExportRecord, TuningRecord
from parasolve_core.paraphrasing.paraphraser import Paraphraser
from parasolve_core.problems import Kind, Problem
from parasolve_core.strategies.attempt import Plan
from parasolve_core.strategies.methods import METHODS, Context
from parasolve_core.strategies.policy import UNTUNED, Policy
from parasolve_core.strategies.responder import Demand, Responder
from parasolve_core.strategies.spec import RECOMMENDED, StrategySpec, parse_specs
from parasolve_core.strategies.strategy import Planner, Strategy
from parasolve_core.strategies.trained import Scorer, TrainedModels, Writer
from parasolve_core.strategies.trials import Trials
from parasolve_core.strategies.tuning import SHARED_POLICY, Tuning, read_tuning
from parasolve_core.tasks import ORIGINAL, Task

RESAMPLING_TEMPERATURE = 0.7  # for a greedy solver, whose resamples would all be the same
USUAL_N = 5


@dataclass(frozen=True)
class StrategyFactory:
    """Makes the strategies of one task and solver. The run context builds it, and the `with_` methods derive others.

    Attributes:
        task: The prompt, the variants and the grader.
        trials: Asks variants alone, and holds the responder that every strategy asks.
        paraphraser: Gives the paraphraser, which is set up only if a strategy needs it.
        trained: The selector, the rewriter and the other trained models.
        tuning: The ranking, the policies and the thresholds.
        solver_name: The solver, as results name it.
        n: The user's own n, if they set one.
        fixed_types: The user's own ranking, if they set one.
        seed: That of random choices.
        other: The same factory with a second selector, for the strategies that begin with other_.
    """

    task: Task
    trials: Trials
    paraphraser: Callable[[], Paraphraser]
    trained: TrainedModels
    tuning: Tuning
    solver_name: str
    n: int | None = None
    fixed_types: Sequence[str] = ()
    seed: int = 0
    other: "StrategyFactory | None" = field(default=None, repr=False)

    def with_trained(self, trained: TrainedModels) -> "StrategyFactory":
        """A factory with other trained models, and the tuning that their records hold."""
        tuning = read_tuning(trained.measured, self.task.variants, self.fixed_types)
        return replace(self, trained=trained, tuning=tuning)

    def with_model(self, model: Scorer | Writer, record: ExportRecord) -> "StrategyFactory":
        """A factory that runs a selector or rewriter which is at hand, as its record says."""
        return self.with_trained(self.trained.with_model(record.kind, model, record))

    def with_tuning(self, **changes: Any) -> "StrategyFactory":
        """A factory with some attributes of its `Tuning` replaced."""
        return replace(self, tuning=replace(self.tuning, **changes))

    @property
    def responder(self) -> Responder:
        return self.trials.responder

    @property
    def shares_prompts(self) -> bool:
        """Whether several variants can go into one prompt. A log holds no such prompt."""
        return self.task.variants.can_share_a_prompt and not self.responder.is_replay

    @property
    def baseline(self) -> StrategySpec:
        """The strategy that all others are compared with."""
        reference = self.responder.reference
        if reference and reference != ORIGINAL:
            return StrategySpec("variant", reference)
        if reference or self.responder.has_original:
            return StrategySpec("original")
        return StrategySpec("best_variant")

    @property
    def selector_spec(self) -> StrategySpec:
        """The strategy that runs a selector: its picks in one prompt if they can share one, or else its first alone."""
        return StrategySpec("selector" if self.shares_prompts else "route")

    @property
    def tried_alone(self) -> list[str]:
        """What labelling asks: the variants, after the original where that is the baseline."""
        if self.baseline.method == ORIGINAL:
            return list(dict.fromkeys([ORIGINAL, *self.task.variants]))
        return list(self.task.variants)

    def parse(self, texts: Sequence[str]) -> list[StrategySpec]:
        """The strategies that the texts name, each once."""
        specs = []
        for text in texts:
            if text.strip().lower() == RECOMMENDED:
                text = self._recommended()
            specs += parse_specs(text, self.task.variants, self.trained.retrievers)
        return list(dict.fromkeys(specs))

    def candidates(self, kind: Kind) -> list[StrategySpec]:
        """The strategies that are worth trying for a recommendation, of those that can run."""
        solver = self.responder.language_models.get(ORIGINAL)
        is_greedy = solver is not None and solver.config.temperature == 0
        candidates = []
        for name, method in METHODS.items():
            spec = StrategySpec(name)
            lacks_model = method.export is not None and not self.trained.has(method.export)
            samples_in_vain = method.asks == "original" and (is_greedy or self.responder.reference)
            has_no_choice = method.asks == "variants" and len(self.task.variants) < 2
            if not method.candidate or lacks_model or samples_in_vain or has_no_choice:
                continue
            if self.responder.obstacle(self.demand(spec, kind)) is None:
                candidates.append(spec)
        return candidates

    def strategy(self, spec: StrategySpec, kind: Kind = "math") -> Strategy:
        """The strategy that a spec names, for problems of this kind."""
        if spec.other:
            strategy = self._other().strategy(spec._replace(other=False), kind)
            return replace(strategy, name=str(spec))
        self.check(spec, kind)
        method = spec.metadata
        context = Context(
            n=self.count(spec) or 1,
            variant=spec.type,
            variants=self.task.variants,
            ranking=self.tuning.ranking.order,
            policy=self.policy(spec),
            seed=self.seed,
            trained=self.trained,
            trials=self.trials,
            paraphraser=self.paraphraser,
        )
        planner: Planner = partial(method.plan, context)
        if spec.retriever:
            planner = partial(self._plan_with_examples, planner, spec.retriever)
        return Strategy(
            name=str(spec),
            planner=planner,
            responder=self._responder_for(spec),
            hindsight=method.hindsight,
            any_right=method.any_right,
            threshold=self.tuning.thresholds.get(self.full_name(spec)),
            stand_in=self.trials.stand_in if self.responder.reference else None,
        )

    def deployed(self, text: str, kind: Kind) -> Strategy:
        """The one strategy that `text` names, for answering new problems."""
        spec, *others = self.parse([text])
        if others:
            raise UserError(f"strategy={text} names several strategies. Choose one, such as {spec}.")
        if spec.metadata.hindsight:
            raise UserError(f"{spec} needs the gold answer, so it can only be evaluated. Choose another strategy.")
        return replace(self.strategy(spec, kind), stand_in=None)

    def check(self, spec: StrategySpec, kind: Kind) -> None:
        """Refuses a strategy that cannot run, and loads its export, so that neither fails after a paid call."""
        if spec.other:
            self._other().check(spec._replace(other=False), kind)
            return
        obstacle = self.responder.obstacle(self.demand(spec, kind))
        if obstacle:
            raise UserError(f"Cannot use {spec}: {obstacle}.")
        if spec.metadata.asks == "variants":
            self.responder.check_variants([spec.type] if spec.type else self.task.variants.names)
        if spec.metadata.export == "selector":
            self._check_selector()
        if spec.metadata.export == "rewriter":
            self.trained.load("rewriter")
        if spec.retriever:
            self.trained.retriever(spec.retriever)

    def count(self, spec: StrategySpec) -> int | None:
        """The n that a strategy uses: the one in its name, the user's, the one it was measured with, or the usual."""
        if spec.other and self.other:
            return self.other.count(spec._replace(other=False))
        most = spec.most_n(self.task.variants)
        if spec.n or not most:
            return spec.n
        if spec.type and spec.method == "paraphrases_only":
            return 1
        if self.n is not None:
            return min(self.n, most)

        method = spec.metadata
        record = self.trained.measured
        if record and spec.method in record.counts:
            return min(record.counts[spec.method], most)
        if method.votes == "cascade":
            return most
        if record:
            return min(record.n, most)
        if method.asks == "shared_prompt" and method.most_n == "variants":
            return usual_picks(most, shares_prompts=self.shares_prompts)
        return min(USUAL_N, most)

    def full_name(self, spec: StrategySpec) -> str:
        """The strategy's name with the n that it uses."""
        return str(spec._replace(n=self.count(spec)))

    def policy(self, spec: StrategySpec) -> Policy:
        if spec.retriever or spec.metadata.hindsight:
            return UNTUNED  # no outcome was of such a prompt
        name = spec.method if spec.metadata.export else SHARED_POLICY
        return self.tuning.policies.get(name, UNTUNED)

    def demand(self, spec: StrategySpec, kind: Kind) -> Demand:
        """What the strategy will ask of the responder."""
        return Demand(
            asks=spec.metadata.asks,
            n=self.count(spec) or 1,
            variant=spec.type,
            compares_answers=spec.metadata.votes is not None,
            has_examples=spec.retriever is not None,
            kind=kind,
        )

    def cost_unit(self, problems: Sequence[Problem]) -> str:
        """What costs on these problems are counted in: dollars, tokens or calls."""
        return self.responder.cost_unit(self.tried_alone, problems)

    def records(self, spec: StrategySpec) -> list[ExportRecord]:
        """The records of the exports that the strategy runs."""
        trained = self._other().trained if spec.other else self.trained
        records = []
        if spec.metadata.export:
            records.append(trained.record(spec.metadata.export))
        if spec.retriever:
            records.append(trained.retriever(spec.retriever).record)
        return records

    def tuning_record(self, kind: str) -> TuningRecord:
        """All that decides this factory's calls, for the record of an export of this kind."""
        counts = {name: self.count(StrategySpec(name)) for name in METHODS}
        return TuningRecord(
            n=counts["selector"] or 1,
            counts={name: count for name, count in counts.items() if count},
            ranking=list(self.tuning.ranking.order),
            policies={name: asdict(policy) for name, policy in self.tuning.policies.items()},
            thresholds=dict(self.tuning.thresholds),
            seed=self.seed,
            strategy=self._selectors_own_strategy() if kind == "selector" else None,
        )

    def _selectors_own_strategy(self) -> str:
        """A selector that was trained for `route` keeps to it, even where its picks could share a prompt."""
        if self.trained.has("selector") and self.trained.record("selector").strategy == "route":
            return "route"
        return self.selector_spec.method

    def describe_ranking(self) -> str:
        """A sentence on the order of the variants, and where it came from."""
        order, origin, _ = self.tuning.ranking
        if self.shares_prompts:
            fixed_list = order[: self.count(StrategySpec("top_n"))]
            return f"The fixed list for {self.solver_name} is {' '.join(fixed_list)} ({origin})."
        return f"The variants for {self.solver_name}, best first, are {', '.join(order)} ({origin})."

    def _other(self) -> "StrategyFactory":
        if self.other is None:
            raise UserError("A strategy that begins with other_ needs other_selector=FOLDER, a second selector.")
        return self.other

    def _recommended(self) -> str:
        record = self.trained.measured
        if record is None or not record.recommendation:
            raise UserError(
                "The strategy recommended needs selector= or rewriter=, an export that holds a recommendation. "
                "`parasolve evaluate` with refresh=true gives an export one."
            )
        return record.recommendation

    def _check_selector(self) -> None:
        scored = getattr(self.trained.selector, "variants", ())  # a stand-in has no outputs of its own
        unknown = [name for name in scored if name not in self.task.variants]
        if unknown:
            raise UserError(
                f"The selector scores {', '.join(unknown)}, which this run does not have. Its variants are "
                f"{', '.join(self.task.variants)}. Use the variants that the selector was trained on."
            )

    def _responder_for(self, spec: StrategySpec) -> Responder:
        """The responder, with the solver changed for the two kinds of strategy that ask another."""
        models = self.responder.language_models
        if spec.metadata.export == "lora":
            tuned = lora_config(models[ORIGINAL].config, str(self.trained.folder("lora")))
            return self.responder.with_models({ORIGINAL: self.trained.pool.get("lora", tuned)})
        needs_different_samples = spec.metadata.any_right and spec.metadata.asks == "original"
        if needs_different_samples and models and not models[ORIGINAL].config.temperature:
            sampling = {name: model.with_sampling(temperature=RESAMPLING_TEMPERATURE) for name, model in models.items()}
            return self.responder.with_models(sampling)
        return self.responder

    async def _plan_with_examples(self, planner: Planner, retriever: str, problem: Problem, run: int) -> Plan:
        plan = await planner(problem, run)
        examples = await self.trained.retriever(retriever).examples(problem.without_gold())
        return replace(plan, earlier_turns=self.task.solved_turns(examples))


def lora_config(solver: ModelConfig, folder: str) -> ModelConfig:
    """The settings of a LoRA export. It runs on the solver's backend, or in this process if that is a server."""
    if solver.is_remote:
        solver = replace(solver, backend="transformers", base_url=None, **NO_PRICES)
    return replace(solver, model=folder, cache_id=None)


def usual_picks(variants: int, *, shares_prompts: bool) -> int:
    """How many of so many variants a selector picks unless `n` is set. All of them would leave nothing to learn."""
    if not shares_prompts:
        return 1
    if variants > USUAL_N:
        return USUAL_N
    return max(1, variants // 2)
