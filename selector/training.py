"""The work of selector.train: label, fit, tune, test and publish, or count the calls that this would take."""

import logging
import random
from collections.abc import Sequence

from callbacks.training.run import Training
from configs.errors import UserError
from configs.schema import Config
from evaluation.experiment import Experiment, say_what_a_test_can_detect, strategies_to_test
from evaluation.variant_effects import variant_effects
from generation.exports.record import ExportRecord
from generation.label import label
from generation.labelling.evidence import Evidence, rank_variants
from generation.problems.parts import Parts, hold_out
from generation.problems.problem import Problem, fingerprint
from generation.problems.sources import Part
from generation.runtime import Runtime
from generation.strategies.catalogue import Catalogue
from generation.strategies.names import Name
from generation.strategies.selecting import Selector
from generation.strategies.trained import KnownScores
from selector.data import SelectorData
from selector.module import DEFAULT_ENCODER, SelectorModule
from selector.validation import choose_floor, own_strategy, selector_accuracy, tune_policies, validation_callback

log = logging.getLogger("parasolve")

MOST_EPOCHS = 50  # that a dry run counts where the trainer has no limit
FOR_A_SMALL_TEST = (
    "With config=quick cross_fit=true, every labelled problem counts in the verdict. Or train nothing, and compare "
    "strategies on all your problems with evaluation.run."
)


def train(config: Config) -> None:
    with Training(config, "selector") as training:
        runtime, parts = training.runtime, training.load_parts(parts_needed(config))
        check_run(runtime, parts)
        if config.dry_run:
            count_calls(runtime, parts)
            return
        name, cautious = config.model.name or DEFAULT_ENCODER, config.labels.scheme == "advantage"
        module = training.new_module(
            SelectorModule, name, parts, n=config.n, cautious=cautious, variants=list(runtime.task.variants)
        )
        by_solver = config.validation.monitor == "accuracy"
        data = SelectorData(
            config, module.tokenizer, lambda: _evidence(training, parts), parts.val if by_solver else []
        )
        best = training.fit(module, data, [selector_accuracy(runtime, data)] if by_solver else [])
        if best is None:
            return
        data.setup("fit")  # a run that resumes after its training has not read the labels yet
        best.export(training.folder.export)
        _tune_and_test(training, best.record, data, parts)
        training.publish(best.record)


def parts_needed(config: Config) -> list[Part]:
    """With labels from a file there may be no solver, so then only the parts that are named are used."""
    parts: list[Part] = ["val", "test"]
    may_lack_solver = config.data.labels and config.validation.monitor == "loss"
    return [part for part in parts if getattr(config.data, part) or not may_lack_solver]


def check_run(runtime: Runtime, parts: Parts) -> None:
    """Refuses what could not be trained or tested, and says what the test could show, before anything is spent."""
    if len(runtime.task.variants) < 2:
        raise UserError(
            "A selector needs two variants or more to choose from, and data.attempts has one. To compare ways of "
            "voting on its samples, use evaluation.run."
        )
    if parts.test:
        catalogue = runtime.catalogue(selector=KnownScores(lambda problem: {}, _untrained_record(runtime)))
        _tested(runtime.config, catalogue, parts)
        say_what_a_test_can_detect(parts.test, 1 if catalogue.is_replay else runtime.config.runs, FOR_A_SMALL_TEST)


def count_calls(runtime: Runtime, parts: Parts) -> None:
    """The run on a dry runtime. Random scores stand in for a selector that changes its mind at every epoch."""
    config, record = runtime.config, _untrained_record(runtime)
    record.ranking = rank_variants(label(runtime, parts.train))

    def scores(problem: Problem, epoch: int = 0) -> dict[str, float]:
        chooser = random.Random(f"{epoch} {problem.text}")
        return {name: chooser.random() for name in runtime.task.variants}

    epochs = epochs if (epochs := config.trainer.get("max_epochs") or 0) > 0 else MOST_EPOCHS
    by_epoch = [{problem.id: scores(problem, epoch) for problem in parts.val} for epoch in range(epochs)]
    if config.validation.monitor == "accuracy":
        validation_callback(runtime, parts.val, lambda: record).count_calls(by_epoch)
    catalogue = runtime.catalogue(selector=KnownScores(scores, record))
    if _has_floor(config, catalogue, parts):
        choose_floor(runtime, by_epoch[0], record, parts.val)
    if parts.test:
        with Experiment(config, runtime.stages) as experiment:
            experiment.run_on_parts(catalogue, _tested(config, catalogue, parts), parts)


def _untrained_record(runtime: Runtime) -> ExportRecord:
    catalogue = runtime.catalogue(selector=None)
    return ExportRecord(n=catalogue.picks, counts=dict(catalogue.all_counts()), ranking=list(catalogue.ranking.order))


def _tested(config: Config, catalogue: Catalogue, parts: Parts) -> list[Name]:
    shared = [Name("top_n"), Name("random_n"), own_strategy(catalogue)] * catalogue.shares_prompts
    return strategies_to_test(config, catalogue, [*shared, Name("best_variant"), Name("route")], parts.test[0].kind)


def _has_floor(config: Config, catalogue: Catalogue, parts: Parts) -> bool:
    return config.labels.scheme == "advantage" and catalogue.shares_prompts and bool(parts.val)


def _evidence(training: Training, parts: Parts) -> list[Evidence]:
    training.check_solver(parts)
    evidence, data = label(training.runtime, parts.train), training.config.data
    if not data.labels:
        return evidence
    held_out = [*parts.val, *parts.test]
    # A file of labels may cover held-out problems, and the test set is the same even where this run tests nothing.
    if not parts.test and data.train != "sample":
        held_out += hold_out(parts.train)["test"]
    texts = {problem.fingerprint for problem in held_out} | {fingerprint(problem.text) for problem in held_out}
    kept = [one for one in evidence if one.problem.fingerprint not in texts]
    if len(kept) < len(evidence):
        log.info(
            "%d labelled problems are validation or test problems, and are not trained on.", len(evidence) - len(kept)
        )
    return kept


def _tune_and_test(training: Training, record: ExportRecord, data: SelectorData, parts: Parts) -> None:
    """Settles what held-out problems decide, and then tests the export as it will be served."""
    runtime, config, export = training.runtime, training.config, training.folder.export
    selector = Selector(str(export))

    def scores(problems: Sequence[Problem]) -> dict[str, dict[str, float]]:
        return dict(zip((one.id for one in problems), selector.scores([one.text for one in problems]), strict=True))

    record.counts = _untrained_record(runtime).counts
    record.policies = tune_policies(data.evidence, scores(data.held_out), record.counts)
    selector.record = record
    catalogue = runtime.catalogue(selector=str(export))
    catalogue.trained.use("selector", selector)
    if _has_floor(config, catalogue, parts):
        record.floor = choose_floor(runtime, scores(parts.val), record, parts.val)
    record.save(export)
    if parts.test:
        effects = variant_effects(runtime.task.variants, data.evidence)
        training.test(catalogue, _tested(config, catalogue, parts), parts, record, effects)
    else:
        record.advice = "It is untested. Run evaluation.run with this selector and refresh=true for a recommendation."
        print(f"{catalogue.describe_ranking()} {record.advice}")
