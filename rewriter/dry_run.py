"""The stand-in for a trained model with which a dry run of this package's commands counts the solver's calls."""

from collections.abc import Sequence

from callbacks.training.run import Training
from generation.exports.record import ExportRecord
from generation.paraphrasing.paraphrase import Paraphrase
from generation.problems import Problem, Splits
from generation.strategies import KnownRewrites, Name


def made_up_rewrites(problems: Sequence[Problem], number: int) -> dict[str, Paraphrase]:
    """Wordings that differ for each `number`, so that none is counted as cached."""
    return {problem.id: Paraphrase("rewrite", problem.text + " " * (number + 1)) for problem in problems}


def count_test_calls(training: Training, parts: Splits) -> None:
    """A rewriter, a retriever and a tuned solver each add one call for a test problem to the original's."""
    if parts.test:
        rewrites = made_up_rewrites(parts.test, 0)
        catalogue = training.runtime.catalogue(rewriter=KnownRewrites(lambda problem: rewrites[problem.id]))
        training.test(catalogue, [Name("original"), Name("rewriter")], parts, ExportRecord())
