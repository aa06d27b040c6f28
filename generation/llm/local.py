"""Runs a transformers model in this process."""

import asyncio
import ctypes
import gc
import platform
from collections.abc import Iterator
from itertools import groupby
from typing import Any

from configs.roles import Role
from generation.llm.batching import COMPUTE, Batcher
from generation.llm.chat import CallFailed, Reply, Request
from generation.llm.likelihood import asks_likelihood


class LocalBackend:
    """Imports torch only when a reply is wanted, so that a run from the cache starts at once."""

    def __init__(self, name: str, role: Role) -> None:
        self._role = role
        self._generator: Any = None
        self._batcher: Batcher[Request, Reply] = Batcher(self._answer)

    async def check(self) -> None:
        await asyncio.get_running_loop().run_in_executor(COMPUTE, self._find_model)

    async def complete(self, request: Request) -> Reply:
        return await self._batcher.submit(request)

    async def close(self) -> None:
        if self._generator is not None:
            import torch

            self._generator = None
            gc.collect()
            torch.cuda.empty_cache()

    def _find_model(self) -> None:
        from transformers import AutoConfig

        from generation.llm.pretrained import load_pretrained

        load_pretrained(AutoConfig, self._role.model)

    def _answer(self, requests: list[Request]) -> Iterator[list[tuple[int, Reply | Exception]]]:
        from generation.llm.decoding import Generator

        generator = self._generator = self._generator or Generator(self._role.model, self._role.devices)
        prompts = [generator.encode(request.messages) for request in requests]
        too_long = CallFailed(
            f"the prompt is too long for the {generator.context} tokens of {self._role.model}", too_long=True
        )
        yield [(index, too_long) for index, prompt in enumerate(prompts) if len(prompt) >= generator.context]

        def sampling(index: int) -> tuple[float, int]:
            request = requests[index]
            return 1.0 if request.temperature is None else request.temperature, request.max_tokens

        fitting = [index for index, prompt in enumerate(prompts) if len(prompt) < generator.context]
        if scored := {index: prompts[index] for index in fitting if asks_likelihood(requests[index].messages)}:
            for batch in generator.batches(scored):
                yield generator.likelihoods({index: requests[index].messages for index in batch})
        fitting = sorted(set(fitting) - set(scored), key=sampling)
        for (temperature, max_tokens), group in groupby(fitting, sampling):
            for batch in generator.batches({index: prompts[index] for index in group}):
                seed = requests[next(iter(batch))].seed
                _return_freed_memory()
                try:
                    yield from generator.generate(batch, temperature, max_tokens, seed)
                finally:
                    _return_freed_memory()


def _return_freed_memory() -> None:
    """glibc keeps what a thread frees for that thread, so a trainer's peak and a solver's would add up."""
    if platform.libc_ver()[0] == "glibc":
        ctypes.CDLL(None).malloc_trim(0)
