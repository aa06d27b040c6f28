"""An exported selector: scores the twelve types for a problem."""

from collections.abc import Sequence

import torch
from transformers import AutoModelForSequenceClassification, AutoTokenizer

from configs.errors import UserError
from generation.exports import export_folder, read_record
from generation.llm.batching import Batcher, by_length
from generation.llm.pretrained import best_device, load_pretrained, pad_right
from generation.paraphrasing.types import CODES
from generation.problems.problem import Problem

BATCH_TOKENS = {"cpu": 1024, "mps": 4096, "cuda": 32768}


def best_types(scores: Sequence[float], n: int, floor: float = 0.0) -> list[str]:
    ranked = sorted(zip(CODES, scores, strict=True), key=lambda pair: -pair[1])
    return [code for code, score in ranked[:n] if score >= floor]


class Selector:
    def __init__(self, source: str) -> None:
        folder = export_folder(source, "selector")
        self.record = read_record(folder, "selector")
        self._device = best_device()
        self._tokenizer = load_pretrained(AutoTokenizer, str(folder))
        model = load_pretrained(AutoModelForSequenceClassification, str(folder))
        if tuple(model.config.id2label.values()) != CODES:
            raise UserError(f"selector={source} is no selector: its labels must be {', '.join(CODES)}.")
        self._model = model.to(self._device).eval()
        self._batcher: Batcher[str, list[float]] = Batcher(lambda texts: [list(enumerate(self.scores(texts)))])

    def scores(self, texts: Sequence[str]) -> list[list[float]]:
        """For each text, twelve scores from 0 to 1 in taxonomy order."""
        tokens = self._tokenizer(list(texts), truncation=True)["input_ids"]
        scores = torch.empty(len(texts), len(CODES))
        for batch in by_length(dict(enumerate(map(len, tokens))), BATCH_TOKENS[self._device.type]):
            inputs = pad_right([tokens[index] for index in batch], self._tokenizer.pad_token_id)
            with torch.no_grad():
                logits = self._model(**{key: value.to(self._device) for key, value in inputs.items()}).logits
            scores[batch] = logits.float().sigmoid().cpu()
        return scores.tolist()

    async def choose(self, problem: Problem, n: int) -> list[str]:
        return best_types(await self._batcher.submit(problem.text), n, self.record.floor)
