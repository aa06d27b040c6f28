"""Teaches FLAN-T5's tokenizer the characters that LaTeX needs."""

import json
from typing import Any

from tokenizers import Tokenizer

# The most needed first. FLAN-T5 has 28 embedding rows that no token uses.
MISSING = "{}\\^<~`≤≥π√−×÷≠∞θαβ∠±·íñúōãø"
RARE = -14.0  # the log-probability of the rarest pieces


def add_missing_characters(tokenizer: Any, rows: int) -> list[int]:
    """Gives the new ids.

    They go straight into the Unigram vocabulary, since `add_tokens` would put spaces around them, and only
    into spare rows, since resizing the embeddings overwrites FLAN-T5's output head.
    """
    state = json.loads(tokenizer.backend_tokenizer.to_str())
    pieces = state["model"].get("vocab")
    if state["model"]["type"] != "Unigram" or len(tokenizer) != len(pieces):
        return []
    known, first = {piece for piece, _ in pieces}, len(pieces)
    pieces += [[character, RARE] for character in MISSING if character not in known][: max(0, rows - first)]
    tokenizer.backend_tokenizer.model = Tokenizer.from_str(json.dumps(state)).model
    return list(range(first, len(pieces)))
