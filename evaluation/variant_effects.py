"""What the outcomes say about each variant: its accuracy, and its effect beside the others."""

import numpy as np

from evaluation.results import VariantEffect
from evaluation.statistics import standard_error, unit_numbers
from generation.outcomes.table import Outcomes, known_mean
from generation.tasks.variants import ORIGINAL


def variant_effects(outcomes: Outcomes) -> list[VariantEffect]:
    """Every variant, the most helpful first. An effect is against the original where that was tried too."""
    means = np.where(outcomes.is_given[:, None], np.nan, outcomes.fair_sample().means("correct"))
    rates, original = means[:, : len(outcomes.variants)], means[:, outcomes.columns.index(ORIGINAL)]
    units, has_original, effects = unit_numbers(outcomes.problems), np.isfinite(original).any(), []
    for column, (name, variant) in enumerate(outcomes.variants.items()):
        effect = VariantEffect(name=name, title=variant.label, description=variant.description)
        over_others = rates[:, column] - known_mean(np.delete(rates, column, axis=1), axis=1, otherwise=np.nan)
        gains = rates[:, column] - original if has_original else over_others * (1 - 1 / rates.shape[1])
        if (tried := np.isfinite(gains)).sum() > 1:
            gain, margin = float(gains[tried].mean()), min(2.0, 1.96 * standard_error(gains[tried], units[tried]))
            effect.problems, effect.accuracy = int(tried.sum()), float(rates[tried, column].mean())
            effect.effect, effect.ci95 = gain, [gain - margin, gain + margin]
            effect.against = ORIGINAL if has_original else "the average variant"
        effects.append(effect)
    return sorted(effects, key=lambda one: np.inf if one.effect is None else -one.effect)
