"""The one owner of a run's language models: their backends and GPUs, the reply cache and the budget."""

import logging
from collections.abc import Callable, Mapping
from dataclasses import asdict, dataclass, field
from functools import cached_property
from pathlib import Path

from configs.roles import Budget, Role
from generation.llm.cache import Cache, digest
from generation.llm.chat import Backend, Reply
from generation.llm.dry_run import DryRunBackend
from generation.llm.meter import Meter
from generation.llm.model import LanguageModel, make_backend

log = logging.getLogger("parasolve")


@dataclass
class Models:
    """Makes each model when it is first asked for, and stops them all in `close`.

    With no `cache_dir`, no reply is kept. In a dry run every backend is a stand-in, and the cache is only read.
    """

    cache_dir: Path | None
    out_dir: Path
    budget: Budget = field(default_factory=Budget)
    seed: int = 0
    dry_run: bool = False
    serving: bool = False  # a client is waiting for each reply
    bundled_replies: Callable[[], Mapping[bytes, Reply]] = dict  # shipped with the package, for local models
    measured_reply_tokens: dict[str, int] = field(default_factory=dict)  # by role, for a dry run's estimate
    _backends: dict[bytes, Backend] = field(default_factory=dict, init=False)

    @cached_property
    def cache(self) -> Cache:
        """It is opened on first use, so that ranks which call no model leave it alone."""
        return Cache(self.cache_dir, run=str(self.out_dir.resolve()), read_only=self.dry_run)

    @cached_property
    def meter(self) -> Meter:
        return Meter(Budget() if self.dry_run else self.budget)

    def get(self, name: str, role: Role) -> LanguageModel:
        """The model for a role. Roles with the same weights share one loaded model or one vLLM."""
        weights = (role.backend, role.model, role.devices, role.vllm_program, role.vllm_args)
        key = digest(weights if role.backend in ("transformers", "vllm") else (name, asdict(role)))
        if key not in self._backends:
            self._backends[key] = make_backend(name, role, self.out_dir)
        if self.budget.dollars is not None and role.backend == "openai" and not role.is_priced:
            log.warning("The %s has no input_price or output_price, so budget.dollars takes it to be free.", name)
        backend = DryRunBackend(self.measured_reply_tokens.get(name)) if self.dry_run else self._backends[key]
        bundled = self.bundled_replies() if role.backend == "transformers" else None
        return LanguageModel(
            name, role, backend, self.cache, self.meter, seed=self.seed, bundled=bundled, serving=self.serving
        )

    async def free_all_but(self, *models: LanguageModel) -> None:
        """Makes room for these models, in case the others are on their GPUs. A later call starts the others again."""
        for backend in self._backends.values():
            if not any(backend is model.backend for model in models):
                await backend.close()

    async def close(self) -> None:
        await self.free_all_but()
        if "cache" in vars(self):
            self.cache.close()
