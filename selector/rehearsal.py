"""Goes through the calls of a training run without training, for a dry run to count."""

from generation.label import label
from generation.problems.parts import Parts
from generation.runtime import Runtime
from generation.strategies.attempts import attempt_all
from generation.strategies.catalogue import Catalogue
from generation.strategies.names import Name
from generation.strategies.planners import at_random
from generation.strategies.strategy import Strategy
from selector.validation import KEPT_SHARES

MOST_EPOCHS = 50


def rehearse(runtime: Runtime, parts: Parts) -> None:
    """Random picks stand in for a selector that changes its mind at every epoch."""
    config = runtime.config
    label(runtime, parts.train)
    catalogue = Catalogue(runtime, runtime.solver)
    baselines = [catalogue.strategy(Name("original")), catalogue.strategy(Name("top_n"))]

    def random_picks(count: int) -> list[Strategy]:
        choosers = (at_random(config.n, seed) for seed in range(count))
        return [catalogue.assemble("selector", catalogue.augmented(choose)) for choose in choosers]

    if config.validation.monitor == "accuracy":
        epochs = config.trainer.get("max_epochs") or MOST_EPOCHS
        validations = [*baselines, *random_picks(epochs if epochs > 0 else MOST_EPOCHS)]
        stage = f"validate, at most {len(validations) - len(baselines)} epochs"
        attempt_all(runtime, stage, validations, parts.val, config.validation.runs)
    if config.labels.scheme == "advantage":
        attempt_all(
            runtime, "fewer paraphrases", [baselines[0], *random_picks(len(KEPT_SHARES))], parts.val, config.runs
        )
    attempt_all(runtime, "test", [*baselines, *random_picks(2)], parts.test, config.runs)
