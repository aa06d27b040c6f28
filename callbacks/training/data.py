"""What every trainer's DataModule shares: data prepared once, and batches of like length."""

from collections.abc import Callable, Sequence
from typing import Any

from lightning import LightningDataModule
from torch.utils.data import DataLoader

from callbacks.training.buckets import LengthBuckets, split_batch
from callbacks.training.ranks import on_rank_zero
from configs.schema import Config


class BucketedData(LightningDataModule):
    """`prepare` is called once, on rank 0, and may take hours.

    A subclass turns its result into `train` and `val` examples, tokenised once, each with `tokens`, and
    sets `trained_on` to the fingerprints of the problems that it really used.
    """

    def __init__(self, config: Config, tokenizer: Any, prepare: Callable[[], Any]) -> None:
        super().__init__()
        self.config, self.tokenizer, self._prepare = config, tokenizer, prepare
        self.train: Sequence[Any] = ()
        self.val: Sequence[Any] = ()
        self.trained_on: Sequence[str] = ()

    def build(self, prepared: Any) -> None:
        raise NotImplementedError

    def collate(self, examples: list[Any]) -> dict[str, Any]:
        raise NotImplementedError

    def setup(self, stage: str) -> None:
        if not self.train:
            self.build(on_rank_zero(self._prepare))

    def train_dataloader(self) -> DataLoader:
        return self._loader(self.train, shuffle=True)

    def val_dataloader(self) -> DataLoader:
        return self._loader(self.val, shuffle=False)

    def tokenise(self, texts: Sequence[str]) -> list[list[int]]:
        return self.tokenizer(list(texts), truncation=True)["input_ids"] if texts else []

    def held_out_count(self, total: int, *, needed: bool) -> int:
        """labels.holdout of the total; at least one if training cannot do without."""
        count = round(self.config.labels.holdout * total)
        return max(1, total // 10) if needed and not count else count

    def _loader(self, examples: Any, *, shuffle: bool) -> DataLoader:
        size, _ = split_batch(self.config.optim, self.trainer.world_size if self.trainer else 1)
        lengths = [len(example.tokens) for example in examples]
        sampler = LengthBuckets(lengths, size, shuffle=shuffle, seed=self.config.seed)
        return DataLoader(examples, batch_size=size, sampler=sampler, collate_fn=self.collate)
