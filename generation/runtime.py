"""Holds what a run shares (cache, budget, models, grader) and runs its stages."""

import asyncio
import logging
import threading
from collections.abc import Awaitable, Callable, Coroutine, Sequence
from concurrent.futures import Future
from contextlib import ExitStack
from dataclasses import asdict
from functools import cached_property
from pathlib import Path
from typing import Any, TypeVar

from configs.errors import UserError
from configs.schema import Budget, Config, Role
from generation.estimate import print_estimate
from generation.grading.grader import Grader
from generation.llm.cache import Cache, digest
from generation.llm.chat import Backend
from generation.llm.meter import Meter, Tally
from generation.llm.model import LanguageModel, make_backend
from generation.outputs import write_rows
from generation.paraphrasing.paraphraser import Paraphraser
from generation.paraphrasing.supplied import supplied_paraphrases
from generation.progress import StageProgress
from generation.sample.bundled import bundled_replies

log = logging.getLogger("parasolve")

Item = TypeVar("Item")
Result = TypeVar("Result")


class Runtime:
    """Use it in a `with` block: leaving it stops any vLLM that it started.

    Its event loop has a thread of its own, so that Lightning hooks and notebooks can call it alike.
    """

    def __init__(self, config: Config, *, store: bool = True) -> None:
        self.config, self._store = config, store
        self.out_dir = config.out_path
        self._cleanup = ExitStack()
        self._backends: dict[bytes, Backend] = {}
        self._loop = asyncio.new_event_loop()
        self._thread = threading.Thread(target=self._loop.run_forever, name="parasolve", daemon=True)
        self._thread.start()

    # Each part is made when first used, so that ranks which call no model open no cache.
    @cached_property
    def cache(self) -> Cache:
        cache = Cache(
            Path(self.config.cache_dir).expanduser() if self._store else None, run=str(self.out_dir.resolve())
        )
        self._cleanup.callback(cache.close)
        return cache

    @cached_property
    def meter(self) -> Meter:
        budget = self.config.budget
        return Meter(budget, *(self.cache.spent() if budget != Budget() else (0, 0.0)))

    @cached_property
    def grader(self) -> Grader:
        grader = Grader(self.cache, flexible=self.config.grading == "flexible")
        self._cleanup.callback(grader.close)
        return grader

    @cached_property
    def solver(self) -> LanguageModel:
        return self.model("solver", self.config.solver)

    @cached_property
    def paraphraser(self) -> Paraphraser:
        config = self.config
        judge = self.model("verifier", config.verifier) if config.verify.judge else None
        writer = self.model("paraphraser", config.paraphraser)
        writer.needed_next += [judge] if judge else []
        return Paraphraser(writer, judge, config.verify.regenerations, supplied_paraphrases(config))

    def model(self, name: str, role: Role) -> LanguageModel:
        """Roles with the same weights share one loaded model or one vLLM."""
        loaded = (role.backend, role.model, role.devices, role.vllm_program, role.vllm_args)
        key = digest(loaded if role.backend in ("transformers", "vllm") else (name, asdict(role)))
        if key not in self._backends:
            self._backends[key] = make_backend(name, role, self.out_dir)
        if self.config.budget.dollars is not None and role.backend == "openai" and not role.is_priced:
            log.warning("The %s has no input_price or output_price, so budget.dollars takes it to be free.", name)
        bundled = bundled_replies() if role.backend == "transformers" else None
        options: dict[str, Any] = {
            "seed": self.config.seed,
            "dry_run": self.config.dry_run,
            "bundled": bundled,
        }
        return LanguageModel(name, role, self._backends[key], self.cache, self.meter, **options)

    def start(self, work: Coroutine[Any, Any, Result]) -> Future[Result]:
        return asyncio.run_coroutine_threadsafe(work, self._loop)

    def run(self, work: Coroutine[Any, Any, Result]) -> Result:
        future = self.start(work)
        try:
            return future.result()
        finally:
            future.cancel()

    def map(
        self,
        stage: str,
        work: Callable[[Item], Awaitable[Result]],
        items: Sequence[Item],
        calls_each: int = 1,
    ) -> list[Result]:
        """Does `work` on each item, with enough under way to keep the models busy and no more."""
        roles = (self.config.solver, self.config.paraphraser, *self.config.solvers)
        width = 2 * max(role.concurrency for role in roles) // calls_each + 2
        self.meter.begin(stage)
        try:
            with StageProgress(self.meter, len(items)) as progress:
                results = self.run(self._map(work, items, width, progress))
            if not self.config.dry_run and any(one != Tally() for one in self.meter.stage_tallies().values()):
                log.info("%s", progress.describe())
                self._report_stage()
            return results
        finally:
            self.meter.end()

    def free_all_but(self, model: LanguageModel) -> None:
        """Makes room for `model`, in case the others are on its GPU."""
        for backend in self._backends.values():
            if backend is not model.backend:
                self.run(backend.close())

    def close(self) -> None:
        if self._loop.is_closed():
            return
        self.run(self._wind_down())
        self._cleanup.close()
        self._loop.call_soon_threadsafe(self._loop.stop)
        self._thread.join()
        self._loop.close()

    def __enter__(self) -> "Runtime":
        return self

    def __exit__(self, error_type: type | None, *_: object) -> None:
        self.close()
        if self.config.dry_run and error_type is None:
            print_estimate(self.meter)

    async def _map(
        self,
        work: Callable[[Item], Awaitable[Result]],
        items: Sequence[Item],
        width: int,
        progress: StageProgress,
    ) -> list[Result]:
        results: list[Any] = [None] * len(items)
        queue = enumerate(items)

        async def worker() -> None:
            for index, item in queue:
                try:
                    results[index] = await work(item)
                except Exception as error:
                    self.meter.stop(error)
                if self.meter.stop_reason:
                    return
                progress.done += 1
                await asyncio.sleep(0)  # cache hits never yield, and would shut out Ctrl-C

        workers = asyncio.gather(*(worker() for _ in range(min(width, len(items)))))
        try:
            while not (await asyncio.wait([workers], timeout=0.2))[0]:
                progress.refresh()
        finally:
            workers.cancel()
            workers.add_done_callback(lambda done: done.exception())
        if reason := self.meter.stop_reason:
            await self.meter.wait_for_open_calls()  # they are paid for, so let them reach the cache
            await _cancel_other_tasks()
            raise reason
        return results

    def _report_stage(self) -> None:
        path = self.out_dir / "failures.jsonl"
        for role, tally in self.meter.stage_tallies().items():
            if tally.cut_off:
                log.warning(
                    "%d of %d %s replies were cut off by the token limit. Consider raising %s.max_tokens.",
                    *(tally.cut_off, tally.calls + tally.hits, role, role),
                )
            if tally.failed and self.meter.failures:
                write_rows(path, self.meter.failures, keep_previous=False)
                cause = self.meter.failures[-1]["cause"]
                if not self.meter.has_replied(role):
                    raise UserError(f"Every call to the {role} failed: {cause}")
                log.warning(
                    "%d %s calls failed and are left out, not scored as wrong; a rerun tries them again. "
                    "They are listed in %s. The last: %s",
                    *(tally.failed, role, path, cause),
                )
        if not self.meter.failures:
            path.unlink(missing_ok=True)

    async def _wind_down(self) -> None:
        await _cancel_other_tasks()
        for backend in self._backends.values():
            await backend.close()


async def _cancel_other_tasks() -> None:
    others = asyncio.all_tasks() - {asyncio.current_task()}
    for task in others:
        task.cancel()
    await asyncio.gather(*others, return_exceptions=True)
