"""The head of a `config=quick` selector: a linear function of a text's words, its size and its embedding."""

import re
import zlib
from collections import Counter
from collections.abc import Sequence
from dataclasses import asdict, dataclass
from itertools import pairwise
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray
from safetensors import SafetensorError
from safetensors.numpy import load_file, save_file
from scipy import sparse, special

from configs.errors import UserError

Array = NDArray[Any]

HEAD_FILE = "linear_head.safetensors"
SIZES = 4  # the length of what `_sizes` gives

_UNSPACED = "\u0e00-\u0e7f\u3040-\u30ff\u3400-\u9fff"  # Thai, Japanese and Chinese are read a character at a time
_WORD = re.compile(rf"[^\W{_UNSPACED}]+|\S")
_NUMBER = re.compile(r"\d+")
_SENTENCE_END = re.compile(r"[.?!]\s|[\n。]")


class Features(NamedTuple):
    """What the head sees of some texts, a row for each. No row depends on the other texts."""

    terms: Array  # the sorted hashes of all their words and pairs of words
    counts: sparse.csr_array  # texts by terms: damped counts, with each row at length 1
    dense: Array  # the sizes, and then the embedding

    def of_rows(self, rows: Array) -> "Features":
        return Features(self.terms, self.counts[rows], self.dense[rows])


def features_of(texts: Sequence[str], embeddings: Array) -> Features:
    hashes, values, sizes = [], [], []
    for text in texts:
        words = _WORD.findall(text.casefold())
        found = Counter([*words, *map(" ".join, pairwise(words))])
        hashes.append(np.array([zlib.crc32(term.encode(errors="replace")) for term in found], dtype=np.int64))
        damped = 1 + np.log(np.array(list(found.values()), dtype=np.float32))
        values.append(damped / max(1.0, float(np.linalg.norm(damped))))
        sizes.append(_sizes(text, words))
    terms, columns = np.unique(np.concatenate(hashes), return_inverse=True)
    starts = np.cumsum([0, *map(len, hashes)])
    counts = sparse.csr_array((np.concatenate(values), columns, starts), shape=(len(texts), len(terms)))
    return Features(terms, counts, np.hstack([np.log1p(sizes), embeddings]).astype(np.float32))


def _sizes(text: str, words: Sequence[str]) -> list[int]:
    """How many words, numbers and sentences the text has, and the digits of its longest number."""
    numbers = _NUMBER.findall(text)
    return [len(words), len(numbers), len(_SENTENCE_END.findall(text)), max(map(len, numbers), default=0)]


@dataclass(frozen=True)
class LinearHead:
    """Weights with a column for each variant. Terms are kept as hashes, so the file holds no readable text."""

    terms: Array  # sorted
    term_weights: Array
    dense_weights: Array
    bias: Array

    def estimates(self, features: Features) -> Array:
        """Each variant's estimated accuracy on each text, which may stray outside 0 to 1."""
        rows = np.searchsorted(self.terms, features.terms)
        known = np.searchsorted(self.terms, features.terms, side="right") > rows
        from_words = features.counts[:, known] @ self.term_weights[rows[known]]
        return from_words + features.dense @ self.dense_weights + self.bias

    def scores(self, features: Features) -> Array:
        return as_scores(self.estimates(features))

    def plus(self, other: "LinearHead") -> "LinearHead":
        """The head whose estimates are the sum of this one's and the other's."""
        terms = np.union1d(self.terms, other.terms)
        term_weights = np.zeros((len(terms), len(self.bias)), dtype=np.float32)
        for head in (self, other):
            term_weights[np.searchsorted(terms, head.terms)] += head.term_weights
        return LinearHead(terms, term_weights, self.dense_weights + other.dense_weights, self.bias + other.bias)

    def mixed(self, mixture: Array) -> "LinearHead":
        """The head whose estimates are this one's times a matrix."""
        return LinearHead(self.terms, self.term_weights @ mixture, self.dense_weights @ mixture, self.bias @ mixture)

    def save(self, folder: Path) -> None:
        weights = {name: np.ascontiguousarray(values, dtype=np.float32) for name, values in asdict(self).items()}
        save_file(weights | {"terms": self.terms}, folder / HEAD_FILE)

    @classmethod
    def load(cls, folder: Path, embedding_size: int, variants: int) -> "LinearHead":
        try:
            head = cls(**load_file(folder / HEAD_FILE))
            shapes = [values.shape for values in vars(head).values()]
            terms = head.terms.size
            if shapes != [(terms,), (terms, variants), (SIZES + embedding_size, variants), (variants,)]:
                raise ValueError("it does not fit the model beside it")
            if not all(np.isfinite(values).all() for values in vars(head).values()) or (np.diff(head.terms) <= 0).any():
                raise ValueError("it holds impossible values")
        except (OSError, SafetensorError, TypeError, ValueError) as error:
            raise UserError(
                f"{folder / HEAD_FILE} is missing or damaged ({error}). Train the selector again."
            ) from None
        return head


def as_scores(estimates: Array) -> Array:
    """Estimates brought between 0 and 1. The small smooth part keeps the order of those that were outside."""
    return 0.99 * estimates.clip(0, 1) + 0.01 * special.expit(estimates)
