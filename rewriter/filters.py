"""Scores how well a paraphrase keeps its question's meaning."""

from collections.abc import Callable, Sequence

from configs.errors import UserError
from configs.schema import Pairs

# Each filter's usual model and threshold. BLEURT's threshold is PEARL's. The other is measured by benchmarks/filter.py.
FILTERS = {"bleurt": ("Elron/bleurt-base-512", 0.4), "embedding": ("sentence-transformers/all-MiniLM-L6-v2", 0.75)}


class MeaningFilter:
    def __init__(self, settings: Pairs, device: Callable[[], str | None] | None = None) -> None:
        from transformers import AutoModel, AutoModelForSequenceClassification

        from generation.llm.local.encoding import Encoder

        model, threshold = FILTERS[settings.filter]
        self._bleurt = settings.filter == "bleurt"
        self.threshold = threshold if settings.threshold is None else settings.threshold
        loader = AutoModelForSequenceClassification if self._bleurt else AutoModel
        try:
            self._encoder = Encoder(settings.filter_model or model, loader, device)
        except UserError as error:
            raise UserError(f"{error} Set pairs.filter_model, or choose another pairs.filter.") from None

    def scores(self, originals: Sequence[str], paraphrases: Sequence[str]) -> list[float]:
        if not originals:
            return []
        if self._bleurt:
            return self._encoder.logits(originals, paraphrases)[:, 0].tolist()  # the reference goes first
        rows = {text: row for row, text in enumerate(dict.fromkeys([*originals, *paraphrases]))}
        vectors = self._encoder.embeddings(list(rows))
        before, after = (vectors[[rows[text] for text in texts]] for texts in (originals, paraphrases))
        return (before * after).sum(1).tolist()
