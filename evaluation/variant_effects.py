"""What the evidence of trials says about variants: each one's effect, and the tables that policies are tuned on."""

from collections.abc import Callable, Mapping, Sequence
from statistics import fmean

import numpy as np

from evaluation.results import VariantEffect
from evaluation.statistics import Scores, standard_error
from evaluation.tuning import Outcomes
from generation.labelling.evidence import Evidence
from generation.tasks.variants import ORIGINAL, Variants


def variant_effects(variants: Variants, evidence: Sequence[Evidence] = ()) -> list[VariantEffect]:
    """Every variant, the most helpful first. An effect is against the original where that was tried too."""
    has_original = any(one.trials.get(ORIGINAL) for one in evidence)
    effects = []
    for name, variant in variants.items():
        effect = VariantEffect(name=name, title=variant.label, description=variant.description)
        tried = [one for one in evidence if one.trials.get(name) and (one.trials.get(ORIGINAL) or not has_original)]
        if len(tried) > 1:
            gains = np.array(
                [one.rate(name) - one.rate(ORIGINAL) if has_original else one.advantages()[name] for one in tried]
            )
            margin = 1.96 * standard_error(gains, [one.problem.group for one in tried])
            effect.problems, effect.accuracy = len(tried), fmean(one.rate(name) for one in tried)
            effect.effect, effect.ci95 = (
                float(gains.mean()),
                [float(gains.mean() - margin), float(gains.mean() + margin)],
            )
            effect.against = ORIGINAL if has_original else "the average variant"
        effects.append(effect)
    return sorted(effects, key=lambda one: np.inf if one.effect is None else -one.effect)


def outcome_tables(
    evidence: Sequence[Evidence], scores: Mapping[str, Sequence[float]] | None, *, first_trials: bool
) -> Outcomes:
    """The evidence as arrays. `scores` are a selector's, by problem id, for the problems that it was not trained on.

    A cascade is replayed on `first_trials` alone, since only their answers are kept.
    """
    names = list(evidence[0].variants.names)

    def table(cell: Callable[[Evidence, str], float]) -> Scores:
        return np.array([[cell(one, name) if one.trials.get(name) else np.nan for name in names] for one in evidence])

    def answer_numbers(one: Evidence) -> list[int]:
        answers = [one.first.get(name, (None,))[0] for name in names]
        return [-1 if answer is None else answers.index(answer) for answer in answers]

    has_answers = first_trials and any(answer for one in evidence for answer, _ in one.first.values())
    has_tokens = any(any(one.tokens.values()) for one in evidence)
    unscored = [np.nan] * len(names)
    return Outcomes(
        variants=names,
        scores=None if scores is None else np.array([scores.get(one.problem.id, unscored) for one in evidence]),
        correct=table((lambda one, name: one.first[name][1]) if has_answers else Evidence.rate),
        answers=np.array([answer_numbers(one) for one in evidence]) if has_answers else None,
        tokens=table(lambda one, name: one.tokens[name] / one.trials[name]) if has_tokens else None,
        groups=[f"group {one.problem.group}" if one.problem.group else f"row {at}" for at, one in enumerate(evidence)],
    )
