"""An exported selector: scores each variant for a problem."""

from collections.abc import Sequence

from transformers import AutoModel, AutoModelForSequenceClassification

from generation.exports.record import export_folder, read_record
from generation.llm.local.batching import Batcher
from generation.llm.local.encoding import DeviceChoice, Encoder
from generation.problems.problem import Problem
from generation.strategies.linear_head import LinearHead, features_of

REMEMBERED_TEXTS = 20_000  # several strategies and runs ask about each problem


class Selector:
    def __init__(self, source: str, device: DeviceChoice = None) -> None:
        folder = export_folder(source, "selector")
        self.record = read_record(folder, "selector")
        is_quick = self.record.head == "linear"
        self._encoder = Encoder(str(folder), AutoModel if is_quick else AutoModelForSequenceClassification, device)
        labels = self._encoder.model.config.id2label
        self.variants = [labels[index] for index in sorted(labels)]
        width = self._encoder.model.config.hidden_size
        self._head = LinearHead.load(folder, width, len(self.variants)) if is_quick else None
        self._batcher: Batcher[str, dict[str, float]] = Batcher(lambda texts: [list(enumerate(self.scores(texts)))])
        self._remembered: dict[int, dict[str, float]] = {}

    def scores(self, texts: Sequence[str]) -> list[dict[str, float]]:
        """For each text, a score from 0 to 1 for each variant."""
        distinct = list(dict.fromkeys(texts))
        rows = self._score_rows(distinct) if distinct else []
        by_text = {text: dict(zip(self.variants, row, strict=True)) for text, row in zip(distinct, rows, strict=True)}
        return [by_text[text] for text in texts]

    async def score(self, problem: Problem) -> dict[str, float]:
        scores = self._remembered.get(hash(problem.text)) or await self._batcher.submit(problem.text)
        self.remember(problem, scores)
        return scores

    def remember(self, problem: Problem, scores: dict[str, float]) -> None:
        """Has `score` give these scores for the problem, for as long as there is room for them."""
        self._remembered[hash(problem.text)] = scores  # not by the text, since a server must keep no question
        if len(self._remembered) > REMEMBERED_TEXTS:
            del self._remembered[next(iter(self._remembered))]

    def _score_rows(self, texts: Sequence[str]) -> list[list[float]]:
        if self._head is None:
            return self._encoder.logits(texts).sigmoid().tolist()
        return self._head.scores(features_of(texts, self._encoder.embeddings(texts).numpy())).tolist()
