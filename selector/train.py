"""The main job: paraphrases and labels data.train, trains a selector, exports it, and tests it on data.test.

Run it again to resume. The export is out_dir/export.
"""

import logging

from callbacks.training import Training
from configs.command import run_command
from configs.schema import Config
from evaluation.experiment import attempt_all
from generation.label import label
from generation.labelling.evidence import Evidence
from generation.problems.parts import Parts, load_parts
from generation.problems.sources import Part
from generation.runtime import Runtime
from generation.strategies.catalogue import Catalogue
from generation.strategies.names import Name
from generation.strategies.planners import at_random
from selector.data import SelectorData
from selector.module import DEFAULT_ENCODER, SelectorModule
from selector.validation import selector_accuracy

log = logging.getLogger("parasolve")

DEFAULTS = ["trainer.max_epochs=50"]
TESTED = [Name("original"), Name("top_n"), Name("random_n"), Name("selector")]


def main(config: Config) -> None:
    with Training(config, "selector") as training:
        runtime = training.runtime
        parts = load_parts(config.data, _parts_needed(config))
        if config.dry_run:
            _rehearse(runtime, parts)
            return
        name, optim = config.model.name or DEFAULT_ENCODER, config.optim
        module = SelectorModule(
            name, lr=optim.lr, weight_decay=optim.weight_decay, max_length=config.model.max_length, n=config.n
        )
        module.record = training.new_record(name, parts)
        data = SelectorData(config, module.tokenizer, lambda: _evidence(runtime, parts), parts.val)
        best = training.fit(module, data, [selector_accuracy(runtime, data)] if parts.val else [])
        if best is None:
            return
        best.export(training.folder.export)
        if parts.test:
            catalogue = Catalogue(runtime, runtime.solver, selector=str(training.folder.export))
            training.test(catalogue, TESTED, parts.test, best.record)
        training.publish(best.record)


def _parts_needed(config: Config) -> list[Part]:
    if config.validation.monitor == "accuracy":
        return ["val", "test"]
    # With labels from a file there may be no solver, so there is a test only if one is named.
    return ["test"] if config.data.test or not config.data.labels else []


def _evidence(runtime: Runtime, parts: Parts) -> list[Evidence]:
    if parts.val or parts.test:
        runtime.run(runtime.solver.check())
    evidence = label(runtime, parts.train)
    return without_held_out(evidence, parts)


def without_held_out(evidence: list[Evidence], parts: Parts) -> list[Evidence]:
    """A file of labels may cover the problems that were held out of data.train."""
    training = {problem.text for problem in parts.train}
    held_out = {problem.text for problem in (*parts.val, *parts.test)} - training
    kept = [one for one in evidence if one.problem.text not in held_out]
    if len(kept) < len(evidence):
        log.info(
            "%d labelled problems are validation or test problems, and are not trained on.",
            len(evidence) - len(kept),
        )
    return kept


def _rehearse(runtime: Runtime, parts: Parts) -> None:
    """For a dry run. Random picks stand in for a selector that changes its mind at every epoch."""
    config = runtime.config
    label(runtime, parts.train)
    catalogue = Catalogue(runtime, runtime.solver)
    baselines = [catalogue.strategy(name) for name in TESTED[:2]]

    def random_picks(count: int) -> list:
        choosers = (at_random(config.n, seed) for seed in range(count))
        return [catalogue.assemble("selector", catalogue.augmented(choose)) for choose in choosers]

    epochs = config.trainer["max_epochs"] if config.trainer["max_epochs"] > 0 else 50
    validations = [*baselines, *random_picks(epochs)]
    attempt_all(runtime, f"validate, at most {epochs} epochs", validations, parts.val, config.validation.runs)
    attempt_all(runtime, "test", [*baselines, *random_picks(2)], parts.test, config.runs)


if __name__ == "__main__":
    run_command(main, "selector.train", DEFAULTS)
