"""Fits a linear head by ridge regression, with penalties chosen by grouped cross-validation."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
from scipy import sparse

from evaluation.tuning import accuracies_of, known_mean, support_of
from generation.strategies.linear_head import SIZES, Array, Features, LinearHead, as_scores

FOLDS = 5
PENALTIES = (256.0, 64.0, 16.0, 8.0, 4.0, 2.0, 1.0, 0.25, 0.05)
DOUBT = 2.0  # the standard errors by which a weaker penalty must lower the held-out error
TELLING = 4.0  # a term whose squared z-score against the targets is higher gets a lower penalty
MOST_TERMS = 50_000  # the commonest are kept
# The variance that the sizes and the embedding each have in all, where the words have about 1.
SIZES_SHARE, EMBEDDING_SHARE = 0.1, 0.15
MOST_STEPS, TOLERANCE = 100, 0.003  # of the conjugate gradients


class Fitted(NamedTuple):
    head: LinearHead
    held_out: Array  # problems by variants: the scores of heads that were fitted without each problem's group


def assign_folds(groups: Sequence[Any] | Array, folds: int, seed: int) -> Array:
    """A fold number for each problem. A group stays together, and the folds are of like size."""
    _, members, sizes = np.unique(groups, return_inverse=True, return_counts=True)
    shuffled = np.random.default_rng(seed).permutation(len(sizes))
    fold_of, filled = np.zeros(len(sizes), dtype=int), np.zeros(folds)
    for group in shuffled[np.argsort(-sizes[shuffled], kind="stable")]:
        fold_of[group] = filled.argmin()
        filled[fold_of[group]] += sizes[group]
    return fold_of[members]


def fit_head(features: Features, correct: Array, folds: Array, prior: LinearHead | None = None) -> Fitted:
    """`correct` is problems by variants, with NaN for unknown. The weights are drawn towards `prior`'s, or zero.

    How easy a problem is, and which variants do better than that, are fitted apart, each with its own penalty,
    because the first is much easier to learn.
    """
    design, variants = _Design(features), correct.shape[1]
    expected = np.zeros(correct.shape) if prior is None else prior.estimates(features)
    targets = correct - expected
    accuracies = accuracies_of(targets)
    ease = known_mean(targets - accuracies, axis=1)[:, None] + accuracies.mean()
    ease[np.isnan(correct).all(axis=1)] = np.nan

    ease_head, held_out_ease = design.cross_validated(ease, folds)
    advantages_head, held_out_advantages = design.cross_validated(targets - ease, folds)
    head = advantages_head.plus(ease_head.mixed(np.ones((1, variants))))
    held_out = as_scores(expected + held_out_ease + held_out_advantages)
    return Fitted(head if prior is None else head.plus(prior), held_out)


class _Design:
    """The features as the regression sees them: rare words weigh more, and the dense ones are centred and scaled."""

    def __init__(self, features: Features) -> None:
        texts = np.bincount(features.counts.indices, minlength=len(features.terms))  # that hold each term
        commonest = np.argsort(-texts, kind="stable")[:MOST_TERMS]
        kept = np.sort(commonest[texts[commonest] >= 2])
        rarity = 1 + np.log(len(features.dense) / texts[kept])
        words = features.counts[:, kept] @ sparse.diags_array(rarity)
        length = max(np.sqrt(np.square(words.data).sum() / len(features.dense)), 1e-9)
        self._terms, self._term_scales = features.terms[kept], rarity / length
        self._words = (words / length).astype(np.float32)

        self._centre, variances = features.dense.mean(axis=0), features.dense.var(axis=0) + 1e-6
        sizes = SIZES_SHARE / SIZES / (variances[:SIZES] + 0.01)
        embedding = np.full(len(variances) - SIZES, EMBEDDING_SHARE / variances[SIZES:].sum())
        self._dense_scales = np.sqrt(np.concatenate([sizes, embedding]))
        self._dense = ((features.dense - self._centre) * self._dense_scales).astype(np.float32)

    def cross_validated(self, targets: Array, folds: Array) -> tuple[LinearHead, Array]:
        """The head at the strongest penalty that is not clearly worse than the best, and its held-out estimates."""
        problems, width = targets.shape
        # Every fold's regressions are solved together, as further columns with their held-out rows masked.
        in_training = np.repeat(folds[:, None] != np.arange(folds.max() + 1), width, axis=1)
        stacked = np.where(in_training, np.tile(targets, folds.max() + 1), np.nan)
        means, mean = known_mean(stacked, axis=0), known_mean(targets, axis=0)
        by_fold, whole = self._regressions(stacked - means, width), self._regressions(targets - mean, width)

        def held_out_of(estimates: Array) -> Array:
            return estimates.reshape(problems, -1, width)[np.arange(problems), folds]

        def errors(estimates: Array) -> Array:
            return np.nansum((targets - estimates) ** 2, axis=1)

        best, improving = held_out_of(np.tile(means, (problems, 1))), {}
        for penalty in PENALTIES:
            estimates = held_out_of(means + by_fold.kernel_times(by_fold.solve(penalty)))
            if errors(estimates).sum() >= errors(best).sum():
                break
            improving[penalty] = best = estimates
        for penalty, estimates in improving.items():
            if support_of(errors(estimates) - errors(best), np.arange(problems)) <= DOUBT:
                return self._head(*whole.weights(whole.solve(penalty)), mean), estimates
        return self._head(*whole.weights(np.zeros(targets.shape)), mean), best

    def _regressions(self, targets: Array, width: int) -> "_Regressions":
        """Each run of `width` columns is one fit, whose telling words are found from its own rows alone."""
        filled = np.nan_to_num(targets).astype(np.float32)

        def by_fit(values: Array) -> Array:
            return values.reshape(len(values), targets.shape[1] // width, width).sum(axis=2)

        z_squared = by_fit((self._words.T @ filled) ** 2) / (by_fit(self._words.power(2).T @ filled**2) + 1e-9)
        freedom = 1 + 0.3 * (z_squared - TELLING).clip(0, 50)
        return _Regressions(self._words, self._dense, freedom.repeat(width, axis=1), filled, np.isfinite(targets))

    def _head(self, term_weights: Array, dense_weights: Array, mean: Array) -> LinearHead:
        """Folds the scaling and centring into the weights."""
        term_weights, dense_weights = (
            self._term_scales[:, None] * term_weights,
            self._dense_scales[:, None] * dense_weights,
        )
        return LinearHead(self._terms, term_weights, dense_weights, mean - self._centre @ dense_weights)


class _Regressions(NamedTuple):
    """One ridge regression for each column of `targets`, on the rows where it is `known`."""

    words: sparse.csr_array
    dense: Array
    freedom: Array  # terms by columns: the factor by which a term's penalty is lowered
    targets: Array
    known: Array

    def solve(self, penalty: float) -> Array:
        """The dual coefficients, by conjugate gradients. SciPy's take one column at a time, which is far slower."""
        residual = self.targets.copy()
        duals, direction, size = np.zeros_like(residual), residual.copy(), np.square(residual).sum(axis=0)
        enough = TOLERANCE**2 * size
        for _ in range(MOST_STEPS):
            if (size <= enough).all():
                break
            image = self.known * self.kernel_times(direction) + penalty * direction
            step = size / np.maximum((direction * image).sum(axis=0), 1e-20)
            duals += step * direction
            residual -= step * image
            size, earlier = np.square(residual).sum(axis=0), size
            direction = residual + size / np.maximum(earlier, 1e-20) * direction
        return duals

    def weights(self, duals: Array) -> tuple[Array, Array]:
        return self.freedom * (self.words.T @ duals), self.dense.T @ duals

    def kernel_times(self, duals: Array) -> Array:
        term_weights, dense_weights = self.weights(duals)
        return self.words @ term_weights + self.dense @ dense_weights
