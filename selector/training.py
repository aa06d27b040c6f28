"""The work of selector.train: label, fit, tune, test and publish, or count the calls that this would take."""

import logging
import random
from collections.abc import Sequence
from typing import Any

from lightning.pytorch.utilities import rank_zero_only

from callbacks.training.run import Training
from configs.errors import UserError
from configs.schema import Config
from evaluation.experiment import Experiment, say_what_a_test_can_detect, strategies_to_test
from evaluation.variant_effects import variant_effects
from generation.exports.record import ExportRecord, UsedProblems
from generation.label import label
from generation.labelling.evidence import Evidence, rank_variants
from generation.llm.gpus.needs import ENCODERS
from generation.planning import to_ask_variants, to_label
from generation.problems.parts import Splits, hold_out
from generation.problems.problem import Problem, fingerprint
from generation.problems.sources import Part
from generation.runtime import Runtime
from generation.strategies.catalogue import Catalogue
from generation.strategies.names import Name
from generation.strategies.selecting import Selector
from generation.strategies.trained import KnownScores
from selector.cross_fitting import CrossFitted, Fold, fit_folds
from selector.data import SelectorData
from selector.earlier import earlier_selector, model_source
from selector.module import DEFAULT_ENCODER, SelectorModule
from selector.quick import DEFAULT_QUICK_ENCODER, QuickSelector
from selector.validation import (
    ScoresById,
    choose_floor,
    own_strategy,
    selector_accuracy,
    tune_policies,
    validation_callback,
)

log = logging.getLogger("parasolve")

MOST_EPOCHS = 50  # that a dry run counts where the trainer has no limit
FOR_A_SMALL_TEST = (
    "With config=quick cross_fit=true, every labelled problem counts in the verdict. Or train nothing, and compare "
    "strategies on all your problems with `parasolve evaluate`."
)


def train(config: Config) -> None:
    with Training(config, "selector") as training:
        runtime, parts = training.runtime, training.load_parts(parts_needed(config))
        check_run(runtime, parts)
        if config.dry_run:
            count_calls(runtime, parts)
            return
        if config.model.head == "linear":
            _train_quickly(training, parts)
        else:
            _train_network(training, parts)


def _train_network(training: Training, parts: Splits) -> None:
    config, runtime = training.config, training.runtime
    name, cautious = model_source(config.model.name or DEFAULT_ENCODER), config.labels.scheme == "advantage"
    _expect_models(training, parts, name)
    module = training.new_module(
        SelectorModule, name, parts, n=config.n, cautious=cautious, variants=list(runtime.task.variants)
    )
    by_solver = config.validation.monitor == "accuracy"
    data = _data(training, parts, name, module.tokenizer, parts.val if by_solver else [])
    best = training.fit(module, data, [selector_accuracy(runtime, data)] if by_solver else [])
    if best is None:
        return
    data.setup("fit")  # a run that resumes after its training has not read the labels yet
    best.export(training.folder.export)
    selector = Selector(str(training.folder.export), runtime.models.encoder_device)
    _tune(training, best.record, data, _scores_by_id(selector, data.held_out))
    _test_and_publish(training, best.record, selector, data, parts)


def _train_quickly(training: Training, parts: Splits) -> None:
    if getattr(rank_zero_only, "rank", 0):  # under a launcher, one process does it all
        return
    config, runtime = training.config, training.runtime
    name = model_source(config.model.name or DEFAULT_QUICK_ENCODER)
    if config.data.attempts and not config.data.val:
        # A log has their labels for nothing, and they can still choose a strategy, by their held-out scores.
        parts = parts._replace(train=[*parts.train, *parts.val])
        log.info("The validation problems are learned from too, and are scored by a fit that leaves them out.")
    _expect_models(training, _with_test(config, parts), None)
    module = training.new_module(
        QuickSelector, name, parts, variants=list(runtime.task.variants), device=runtime.models.encoder_device
    )
    training.begin()
    data = _data(training, parts, name, module.tokenizer)
    data.setup("fit")
    lessons = module.lessons(data)
    module.head, held_out = lessons.fit()
    _tune(training, module.record, data, held_out)
    module.export(training.folder.export)
    folds = fit_folds(lessons, module.record) if config.cross_fit else []
    selector = Selector(str(training.folder.export), runtime.models.encoder_device)
    for problem in set(parts.val).intersection(parts.train):
        if problem.id in held_out:
            selector.remember(problem, dict(held_out[problem.id]))
    _test_and_publish(training, module.record, selector, data, parts, folds)


def _expect_models(training: Training, parts: Splits, network: str | None) -> None:
    asking = to_ask_variants(training.runtime)
    training.expect(parts, network, before=[*to_label(training.runtime), [ENCODERS]], validation=asking, test=[asking])


def _data(
    training: Training, parts: Splits, name: str, tokenizer: Any, val_problems: Sequence[Problem] = ()
) -> SelectorData:
    earlier = earlier_selector(name)
    seen_before = earlier.record.trained_problems if earlier else UsedProblems()
    return SelectorData(training.config, tokenizer, lambda: _evidence(training, parts), val_problems, seen_before)


def parts_needed(config: Config) -> list[Part]:
    """With labels from a file there may be no solver, so then only the parts that are named are used."""
    if config.cross_fit:
        _check_cross_fit(config)
        return []
    parts: list[Part] = ["val", "test"]
    may_lack_solver = config.data.labels and config.validation.monitor == "loss"
    return [part for part in parts if getattr(config.data, part) or not may_lack_solver]


def _check_cross_fit(config: Config) -> None:
    if config.model.head != "linear":
        raise UserError("cross_fit=true fits the selector many times, so it needs config=quick.")
    if named := [f"data.{part}" for part in ("val", "test") if getattr(config.data, part)]:
        raise UserError(
            f"cross_fit=true tests on data.train itself, so it has no use for {' and '.join(named)}. To count those "
            "problems too, join the files, as in data.train=train.jsonl+test.jsonl."
        )


def _with_test(config: Config, parts: Splits) -> Splits:
    """In cross-fitting, the training problems are the test problems too."""
    return parts._replace(test=parts.train) if config.cross_fit else parts


def check_run(runtime: Runtime, parts: Splits) -> None:
    """Refuses what could not be trained or tested, and says what the test could show, before anything is spent."""
    if len(runtime.task.variants) < 2:
        raise UserError(
            "A selector needs two variants or more to choose from, and data.attempts has one. To compare ways of "
            "voting on its samples, use `parasolve evaluate`."
        )
    parts = _with_test(runtime.config, parts)
    if parts.test:
        catalogue = runtime.catalogue(selector=KnownScores(lambda problem: {}, _untrained_record(runtime)))
        _tested(runtime.config, catalogue, parts)
        instead = "" if runtime.config.cross_fit else FOR_A_SMALL_TEST
        say_what_a_test_can_detect(parts.test, 1 if catalogue.is_replay else runtime.config.runs, instead)


def count_calls(runtime: Runtime, parts: Splits) -> None:
    """The run on a dry runtime. Random scores stand in for a selector that changes its mind at every epoch."""
    config, record, parts = runtime.config, _untrained_record(runtime), _with_test(runtime.config, parts)
    record.ranking = rank_variants(label(runtime, parts.train))

    def scores(problem: Problem, epoch: int = 0) -> dict[str, float]:
        chooser = random.Random(f"{epoch} {problem.text}")
        return {name: chooser.random() for name in runtime.task.variants}

    epochs = epochs if (epochs := config.trainer.get("max_epochs") or 0) > 0 else MOST_EPOCHS
    by_epoch = [{problem.id: scores(problem, epoch) for problem in parts.val} for epoch in range(epochs)]
    if config.validation.monitor == "accuracy" and config.model.head != "linear":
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


def _tested(config: Config, catalogue: Catalogue, parts: Splits) -> list[Name]:
    shared = [Name("top_n"), Name("random_n"), own_strategy(catalogue)] * catalogue.shares_prompts
    return strategies_to_test(config, catalogue, [*shared, Name("best_variant"), Name("route")], parts.test[0].kind)


def _has_floor(config: Config, catalogue: Catalogue, parts: Splits) -> bool:
    return config.labels.scheme == "advantage" and catalogue.shares_prompts and bool(parts.val)


def _evidence(training: Training, parts: Splits) -> list[Evidence]:
    training.check_solver(_with_test(training.config, parts))
    evidence, data = label(training.runtime, parts.train), training.config.data
    if not data.labels:
        return evidence
    held_out = [*parts.val, *parts.test]
    # A file of labels may cover held-out problems, and the test set is the same even where this run tests nothing.
    if not parts.test and data.train != "sample" and not training.config.cross_fit:
        held_out += hold_out(parts.train)["test"]
    texts = {problem.fingerprint for problem in held_out} | {fingerprint(problem.text) for problem in held_out}
    kept = [one for one in evidence if one.problem.fingerprint not in texts]
    if len(kept) < len(evidence):
        log.info(
            "%d labelled problems are validation or test problems, and are not trained on.", len(evidence) - len(kept)
        )
    return kept


def _scores_by_id(selector: Selector, problems: Sequence[Problem]) -> ScoresById:
    return dict(zip((one.id for one in problems), selector.scores([one.text for one in problems]), strict=True))


def _tune(training: Training, record: ExportRecord, data: SelectorData, held_out: ScoresById) -> None:
    record.counts = _untrained_record(training.runtime).counts
    record.policies = tune_policies(data.evidence, held_out, record.counts)


def _test_and_publish(
    training: Training,
    record: ExportRecord,
    selector: Selector,
    data: SelectorData,
    parts: Splits,
    folds: Sequence[Fold] = (),
) -> None:
    """Settles how many paraphrases to use, and tests the export as it will be served, or else the folds."""
    runtime, config, export = training.runtime, training.config, training.folder.export
    selector.record, parts = record, _with_test(config, parts)
    catalogue = runtime.catalogue(selector=str(export))
    catalogue.trained.use("selector", selector)
    if _has_floor(config, catalogue, parts):
        record.floor = choose_floor(runtime, _scores_by_id(selector, parts.val), record, parts.val)
    record.save(export)
    if parts.test:
        effects = variant_effects(runtime.task.variants, data.evidence)
        experiment = CrossFitted(runtime, folds) if folds else None
        training.test(catalogue, _tested(config, catalogue, parts), parts, record, effects, experiment)
    else:
        record.advice = "It is untested. For a recommendation, run `parasolve evaluate` on it with refresh=true."
        print(f"{catalogue.describe_ranking()} {record.advice}")
    training.publish(record)
