"""PEARL: builds pairs from data.train, trains a rewriter, exports it, and tests it on data.test.

Run it again to resume. The export is out_dir/export.
"""

from collections.abc import Mapping

from callbacks.solver_accuracy import SolverAccuracy
from callbacks.training.run import Training
from configs.command import run_command
from configs.errors import UserError
from configs.schema import Config
from generation.paraphrasing.paraphrase import Paraphrase
from generation.problems.parts import Parts, load_parts
from generation.problems.problem import Problem
from generation.problems.sources import Part
from generation.runtime import Runtime
from generation.strategies.catalogue import Catalogue
from generation.strategies.names import Name
from generation.strategies.planners import rewritten
from generation.strategies.strategy import Strategy
from rewriter.data import RewriterData
from rewriter.module import DEFAULT_REWRITER, RewriterModule
from rewriter.pairs import GREEDY_TARGET, Pair, build_pairs

DEFAULTS = [*GREEDY_TARGET, "optim.lr=1e-4", "optim.batch_size=32", "trainer.max_epochs=3"]
TESTED = [Name("original"), Name("rewriter")]


def rewriter_accuracy(runtime: Runtime, data: RewriterData) -> SolverAccuracy:
    """Logs the target's accuracy on the rewrites, beside that on the originals."""

    def strategy_for(rewrites: Mapping[str, Paraphrase]) -> Strategy:
        async def look_up(problem: Problem) -> Paraphrase:
            return rewrites[problem.id]

        return Catalogue(runtime, runtime.solver).assemble("rewriter", rewritten(look_up))

    return SolverAccuracy(
        runtime, data.val_problems, strategy_for, lambda: [Catalogue(runtime, runtime.solver).strategy(TESTED[0])]
    )


def main(config: Config) -> None:
    if str(config.trainer.get("precision")).startswith("16"):
        raise UserError("T5 models give NaN in float16. Use trainer.precision=bf16-mixed or 32-true.")
    with Training(config, "rewriter") as training:
        runtime, parts = training.runtime, load_parts(config.data, _parts_needed(config))
        if config.dry_run:
            build_pairs(runtime, parts.train)
            training.rehearse(parts)
            return
        module = training.new_module(RewriterModule, config.model.name or DEFAULT_REWRITER, parts)
        data = RewriterData(config, module.tokenizer, lambda: _pairs(training, parts), parts.val)
        best = training.fit(module, data, [rewriter_accuracy(runtime, data)] if parts.val else [], float16_safe=False)
        if best is not None:
            training.finish(best, TESTED, parts, rewriter=str(training.folder.export))


def _parts_needed(config: Config) -> list[Part]:
    if config.validation.monitor == "accuracy":
        return ["val", "test"]
    return ["test"] if config.data.test or not config.data.pairs else []


def _pairs(training: Training, parts: Parts) -> list[Pair]:
    training.check_solver(parts)
    pairs = build_pairs(training.runtime, parts.train)
    # Splits go by question: no wording of a validation or test question is trained on.
    texts = {problem.text for problem in (*parts.val, *parts.test)}
    barred = {pair.id for pair in pairs if pair.source in texts or pair.target in texts}
    return [pair for pair in pairs if pair.id not in barred]


if __name__ == "__main__":
    run_command(main, "rewriter.train")
