"""The main job: paraphrases and labels data.train, trains a selector, exports it, and tests it on data.test.

Run it again to resume. The export is out_dir/export.
"""

import logging
from typing import Any

from callbacks.training.run import Training
from configs.command import run_command
from configs.schema import Config
from evaluation.recommendation import recommend
from generation.label import label
from generation.labelling.evidence import Evidence
from generation.problems.parts import Parts, load_parts
from generation.problems.sources import Part
from generation.strategies.catalogue import Catalogue
from generation.strategies.names import Name
from generation.strategies.selecting import Selector
from selector.data import SelectorData
from selector.module import DEFAULT_ENCODER, SelectorModule
from selector.rehearsal import rehearse
from selector.validation import choose_floor, selector_accuracy

log = logging.getLogger("parasolve")

DEFAULTS = ["trainer.max_epochs=50"]
TESTED = [Name("original"), Name("top_n"), Name("random_n"), Name("selector")]


def main(config: Config) -> None:
    with Training(config, "selector") as training:
        runtime = training.runtime
        parts = load_parts(config.data, parts_needed(config))
        if config.dry_run:
            rehearse(runtime, parts)
            return
        name, cautious = config.model.name or DEFAULT_ENCODER, config.labels.scheme == "advantage"
        module = training.new_module(SelectorModule, name, parts, n=config.n, cautious=cautious)
        by_solver = config.validation.monitor == "accuracy"
        data = SelectorData(
            config, module.tokenizer, lambda: _evidence(training, parts), parts.val if by_solver else []
        )
        best = training.fit(module, data, [selector_accuracy(runtime, data)] if by_solver else [])
        if best is None:
            return
        best.export(training.folder.export)
        _judge(training, best, parts)
        training.publish(best.record)


def _judge(training: Training, best: SelectorModule, parts: Parts) -> None:
    """Settles how many paraphrases to use, tests the export, and records what to recommend."""
    runtime, record, export = training.runtime, best.record, training.folder.export
    if best.hparams["cautious"] and parts.val:
        record.floor = choose_floor(runtime, Selector(str(export)), parts.val)
        record.save(export)
    results: dict[str, Any] = {"rows": [], "comparisons": []}
    if parts.test:
        results = training.test(Catalogue(runtime, runtime.solver, selector=str(export)), TESTED, parts.test, record)
    # Agreeing with top-n labels can mean no more than learning their tie-break, so it counts for nothing.
    support = float(best.support) if best.hparams["cautious"] else 0.0
    record.recommendation, record.advice = recommend(results["rows"], results["comparisons"], support)
    print(f"Recommendation: {record.advice} The fixed list is {' '.join(record.ranking[: record.n])}.")


def parts_needed(config: Config) -> list[Part]:
    if config.validation.monitor == "accuracy":
        return ["val", "test"]
    useful: list[Part] = ["val", "test"] if config.labels.scheme == "advantage" else ["test"]
    # With labels from a file there may be no solver, so only parts that are named are used.
    return [part for part in useful if getattr(config.data, part) or not config.data.labels]


def _evidence(training: Training, parts: Parts) -> list[Evidence]:
    training.check_solver(parts)
    evidence = label(training.runtime, parts.train)
    # A file of labels may cover the problems that were held out of data.train.
    trained_on = {problem.text for problem in parts.train}
    held_out = {problem.text for problem in (*parts.val, *parts.test)} - trained_on
    kept = [one for one in evidence if one.problem.text not in held_out]
    if len(kept) < len(evidence):
        log.info(
            "%d labelled problems are validation or test problems, and are not trained on.",
            len(evidence) - len(kept),
        )
    return kept


if __name__ == "__main__":
    run_command(main, "selector.train")
