"""An exported selector: scores the twelve types for a problem."""

from collections.abc import Sequence

from transformers import AutoModelForSequenceClassification

from configs.errors import UserError
from generation.exports import export_folder, read_record
from generation.llm.batching import Batcher
from generation.llm.encoding import Encoder
from generation.paraphrasing.types import CODES
from generation.problems.problem import Problem


def best_types(scores: Sequence[float], n: int, floor: float = 0.0) -> list[str]:
    ranked = sorted(zip(CODES, scores, strict=True), key=lambda pair: -pair[1])
    return [code for code, score in ranked[:n] if score >= floor]


class Selector:
    def __init__(self, source: str) -> None:
        folder = export_folder(source, "selector")
        self.record = read_record(folder, "selector")
        self._encoder = Encoder(str(folder), AutoModelForSequenceClassification)
        labels = self._encoder.model.config.id2label
        if tuple(labels[index] for index in sorted(labels)) != CODES:
            raise UserError(f"selector={source} is no selector: its labels must be {', '.join(CODES)}.")
        self._batcher: Batcher[str, list[float]] = Batcher(lambda texts: [list(enumerate(self.scores(texts)))])

    def scores(self, texts: Sequence[str]) -> list[list[float]]:
        """For each text, twelve scores from 0 to 1 in taxonomy order."""
        return self._encoder.logits(texts).sigmoid().tolist() if texts else []

    async def choose(self, problem: Problem, n: int) -> list[str]:
        return best_types(await self._batcher.submit(problem.text), n, self.record.floor)
