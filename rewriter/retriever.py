"""Trains a retriever of solved examples (config=epr or config=uprise), exports it with its pool, and tests it.

To use it, set retrievers.NAME to the export, and ask for the strategy NAME or NAME+rewriter.
"""

from callbacks.training.run import Training
from configs.command import run_command
from configs.schema import Config
from generation.problems.parts import load_parts
from generation.strategies.names import Name
from rewriter.comparisons.bi_encoder import DEFAULT_ENCODER, RetrieverData, RetrieverModule
from rewriter.comparisons.candidates import Contrast, find_contrasts
from rewriter.pairs import GREEDY_TARGET

DEFAULTS = [*GREEDY_TARGET, "trainer.max_epochs=10"]


def main(config: Config) -> None:
    config.validation.monitor = "loss"
    with Training(config, "retriever") as training:
        parts = load_parts(config.data, ["test"]).without_overlap()
        if config.dry_run:
            find_contrasts(training.runtime, parts.train)
            training.rehearse(parts)
            return

        def contrasts() -> list[Contrast]:
            training.check_solver(parts)
            return find_contrasts(training.runtime, parts.train)

        module = training.new_module(RetrieverModule, config.model.name or DEFAULT_ENCODER, parts)
        module.record.n = config.retrieval.examples
        best = training.fit(module, RetrieverData(config, module.tokenizer, contrasts), [])
        if best is not None:
            best.pool, name = parts.train, config.retrieval.recipe
            tested = [Name("original"), Name("original", retriever=name)]
            training.finish(best, tested, parts, retrievers={name: str(training.folder.export)})


if __name__ == "__main__":
    run_command(main, "rewriter.retriever")
