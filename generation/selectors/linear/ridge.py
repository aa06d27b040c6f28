"""Fits a linear head by ridge regression, with a penalty that is chosen by cross-validation."""

from collections.abc import Sequence

import numpy as np
from scipy import sparse
from sklearn.decomposition import PCA
from sklearn.feature_extraction.text import TfidfTransformer
from sklearn.linear_model import Ridge

from generation.outcomes.table import Array, filled
from generation.selectors.linear.head import SIZES, Features, LinearHead

PENALTIES = (200.0, 20.0, 5.0, 1.5, 0.4)
MOST_TERMS = 50_000  # the commonest are kept
COMPONENTS = 48  # of the embedding
SIZES_SCALE, EMBEDDING_SCALE = 0.3, 0.4  # the spread of each kind of feature, where the words have about 1


def fit_head(
    features: Features, targets: Array, folds: Sequence[tuple[Array, Array]], earlier: LinearHead | None = None
) -> tuple[LinearHead, Array]:
    """The head, and its held-out estimates. Its weights are drawn towards an `earlier` head's, or else zero."""
    start = _starting_head(features, targets.shape[1], earlier)
    expected, centre, projection = start.estimates(features), features.dense.mean(axis=0), _projection(features.dense)
    inputs = sparse.hstack([start.words(features), (features.dense - centre) @ projection], format="csr")

    def ridge(penalty: float, rows: Array | slice) -> Ridge:
        return Ridge(penalty, tol=0.003).fit(inputs[rows], filled(targets[rows]) - expected[rows])

    best, held_out, lowest = PENALTIES[0], np.full(targets.shape, np.nan), np.inf
    for penalty in PENALTIES if folds else ():
        estimates = expected.copy()
        for others, own in folds:
            estimates[own] += ridge(penalty, others).predict(inputs[own])
        # Only the differences between variants choose one, and they are much harder to learn than a problem's ease.
        errors = filled(targets - estimates)
        if (error := errors.var(axis=1).mean() + 0.1 * np.square(errors).mean()) >= lowest:
            break
        best, held_out, lowest = penalty, estimates, error
    fitted = ridge(best, slice(None))
    term_weights, projected_weights = np.split(fitted.coef_.T, [len(start.terms)])
    dense_weights = projection @ projected_weights
    return start.plus(term_weights, dense_weights, fitted.intercept_ - centre @ dense_weights), held_out


def _starting_head(features: Features, variants: int, earlier: LinearHead | None) -> LinearHead:
    """The terms of two texts or more at no weight, beside all that an earlier head holds."""
    texts = np.bincount(features.counts.indices, minlength=len(features.terms))  # that hold each term
    commonest = np.argsort(-texts, kind="stable")[:MOST_TERMS]
    kept = commonest[texts[commonest] >= 2]
    terms = np.union1d(features.terms[kept], earlier.terms if earlier else features.terms[:0])
    idf, weights = np.ones(len(terms)), np.zeros((len(terms), variants))
    if len(kept):
        idf[np.searchsorted(terms, features.terms[kept])] = TfidfTransformer().fit(features.counts[:, kept]).idf_
    if earlier is None:
        return LinearHead(terms, weights, np.zeros((features.dense.shape[1], variants)), np.zeros(variants), idf)
    rows = np.searchsorted(terms, earlier.terms)
    idf[rows], weights[rows] = 1.0 if earlier.idf is None else earlier.idf, earlier.term_weights
    return LinearHead(terms, weights, earlier.dense_weights, earlier.bias, idf)


def _projection(dense: Array) -> Array:
    """The matrix that scales the sizes, and reduces the embedding to its main components."""
    sizes, embeddings = dense[:, :SIZES], dense[:, SIZES:]
    scales = np.diag(SIZES_SCALE / np.sqrt(SIZES * (sizes.var(axis=0) + 0.01)))
    if not embeddings.var(axis=0).sum() > 1e-9:
        return np.vstack([scales, np.zeros((embeddings.shape[1], SIZES))])
    pca = PCA(min(COMPONENTS, *embeddings.shape), random_state=0).fit(embeddings)
    components = EMBEDDING_SCALE * pca.components_.T / np.sqrt(pca.explained_variance_.sum())
    return sparse.block_diag([scales, components]).toarray()
