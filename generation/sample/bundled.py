"""The bundled sample's paraphrases and solver replies."""

import json
from collections.abc import Iterator
from functools import cache
from pathlib import Path
from typing import Any

from generation.llm.chat import Reply

FOLDER = Path(__file__).parent
ATTEMPTS = FOLDER / "attempts.jsonl"


def _rows(path: Path) -> list[dict[str, Any]]:
    with path.open(encoding="utf-8") as file:
        return [json.loads(line) for line in file]


def bundled_paraphrases() -> Iterator[tuple[str, str, str]]:
    """Each as the problem's text, the type and the wording."""
    parts = ("train", "val", "test")
    texts = {row["id"]: row["problem"] for part in parts for row in _rows(FOLDER / f"{part}.jsonl")}
    return ((texts[row["id"]], row["type"], row["text"]) for row in _rows(FOLDER / "paraphrases.jsonl"))


@cache
def bundled_replies() -> dict[bytes, Reply]:
    """By cache key, so that they serve only the very model, prompt and sampling that made them."""
    return {bytes.fromhex(row["key"]): Reply(*(row[name] for name in Reply._fields[:4])) for row in _rows(ATTEMPTS)}
