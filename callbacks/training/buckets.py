"""Batches of like length, on one device or many."""

import random
from collections.abc import Iterator, Sequence

from torch import distributed
from torch.utils.data import DistributedSampler

from configs.training import Optim

POOL_BATCHES = 50  # batches sorted together: more would pad less, and shuffle less


def split_batch(optim: Optim, devices: int) -> tuple[int, int]:
    """The examples that each device takes at a time, and how many such batches add up to one optimiser step."""
    if optim.global_batch_size is None:
        return optim.batch_size, 1
    share = max(1, round(optim.global_batch_size / devices))
    size = max(size for size in range(1, min(share, optim.batch_size) + 1) if share % size == 0)
    return size, share // size


class LengthBuckets(DistributedSampler):
    """Orders rows so that each batch holds like lengths, and all ranks get like batches at each step.

    It is a DistributedSampler so that Lightning keeps it, and tells it the epoch.
    """

    def __init__(self, lengths: Sequence[int], batch_size: int, *, shuffle: bool, seed: int = 0) -> None:
        ranks = (distributed.get_world_size(), distributed.get_rank()) if distributed.is_initialized() else (1, 0)
        super().__init__(lengths, *ranks, shuffle=shuffle, seed=seed)  # type: ignore[arg-type]
        self._lengths, self._step = lengths, batch_size * self.num_replicas

    def __iter__(self) -> Iterator[int]:
        shuffler = random.Random(f"{self.seed} {self.epoch}")
        rows = list(range(len(self._lengths)))
        if self.shuffle:
            shuffler.shuffle(rows)
        rows = (rows * self.num_replicas)[: self.total_size]  # ranks must take the same number of steps
        pools = _cut(rows, self._step * POOL_BATCHES)
        steps = [step for pool in pools for step in _cut(sorted(pool, key=self._lengths.__getitem__), self._step)]
        if self.shuffle:
            # A short step stays last, or it would shift every later batch across two buckets.
            whole = len(rows) // self._step
            steps[:whole] = shuffler.sample(steps[:whole], whole)
        return (row for step in steps for row in step[self.rank :: self.num_replicas])


def _cut(rows: list[int], size: int) -> list[list[int]]:
    return [rows[start : start + size] for start in range(0, len(rows), size)]
