"""Work that one rank does for all, and results that all ranks pool."""

from collections.abc import Callable
from contextlib import suppress
from datetime import timedelta
from functools import cache
from typing import Any, TypeVar

from torch import distributed

from configs.errors import UserError

Result = TypeVar("Result")


@cache
def _patient_group(world: object) -> Any:
    """Labelling takes hours, and the default group gives up after 30 minutes. Gloo waits off the GPU."""
    return distributed.new_group(backend="gloo", timeout=timedelta(days=30))


def on_rank_zero(work: Callable[[], Result]) -> Result:
    """Every rank must call it. Each gets rank 0's result, or hears of its failure."""
    if not distributed.is_initialized():
        return work()
    group = _patient_group(distributed.group.WORLD)
    message: list[Any] = [None, None]
    if distributed.get_rank() != 0:
        distributed.broadcast_object_list(message, src=0, group=group)
        if message[1] is not None:
            raise UserError(f"Rank 0 stopped: {message[1]}")
        return message[0]
    try:
        message[0] = work()
    except Exception as error:
        message[1] = str(error) or type(error).__name__
        distributed.broadcast_object_list(message, src=0, group=group)
        raise
    distributed.broadcast_object_list(message, src=0, group=group)
    return message[0]


def gather_by_id(own: dict[Any, Result]) -> dict[Any, Result]:
    """Pools the ranks' results. Rows that the sampler repeated to even out the ranks count once."""
    if not distributed.is_initialized():
        return own
    pooled: list[Any] = [None] * distributed.get_world_size()
    distributed.all_gather_object(pooled, own, group=_patient_group(distributed.group.WORLD))
    return {key: value for part in pooled for key, value in part.items()}


def outlast_rank_zero(error_type: type[BaseException] | None) -> None:
    """After a failure. Launchers kill every rank once one has failed, and rank 0 has vLLM to stop first."""
    if error_type is UserError and distributed.is_initialized() and distributed.get_rank() != 0:
        with suppress(RuntimeError):  # rank 0 never joins, so this ends when it has gone
            distributed.monitored_barrier(_patient_group(distributed.group.WORLD), timedelta(seconds=60))
