"""Loads the exports that a config names, each when a strategy first needs it, and torch only then."""

import logging
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING

from configs.errors import UserError
from configs.roles import Role
from configs.schema import Config
from generation.exports import Record, describe_role, export_folder, prompts_hash, read_record
from generation.runtime import Runtime
from generation.strategies.names import Name

if TYPE_CHECKING:
    from generation.strategies.retrieving import Retriever
    from generation.strategies.rewriting import Rewriter
    from generation.strategies.selecting import Selector

log = logging.getLogger("parasolve")

# The export that a method runs, and the command that makes it.
EXPORT_OF = {"selector": "selector", "rewriter": "rewriter", "potential": "rewriter", "lora": "lora"}
MADE_BY = {"selector": "selector.train", "rewriter": "rewriter.train", "lora": "rewriter.lora"}


class TrainedModels:
    def __init__(self, config: Config, runtime: Runtime, solver: Role) -> None:
        self._config, self._runtime, self._solver = config, runtime, solver
        self._retrievers: dict[str, Retriever] = {}

    @cached_property
    def selector(self) -> "Selector":
        from generation.strategies.selecting import Selector

        selector = Selector(str(self.folder("selector")))
        self._warn_if_measured_otherwise(selector.record)
        return selector

    @cached_property
    def rewriter(self) -> "Rewriter":
        from generation.strategies.rewriting import Rewriter

        rewriter = Rewriter(str(self.folder("rewriter")), self._runtime)
        self._warn_if_measured_otherwise(rewriter.record)
        return rewriter

    def retriever(self, name: str) -> "Retriever":
        if name not in self._config.retrievers:
            raise UserError(f"No retriever is named {name}. Set retrievers.{name} to an export of rewriter.retriever.")
        if name not in self._retrievers:
            from generation.strategies.retrieving import Retriever

            self._retrievers[name] = Retriever(self._config.retrievers[name])
        return self._retrievers[name]

    def folder(self, kind: str) -> Path:
        source = getattr(self._config, kind)
        if source is None:
            raise UserError(f"This strategy needs {kind}=FOLDER, the export of {MADE_BY[kind]}, or a Hub id.")
        return export_folder(source, kind)

    def records(self, name: Name) -> list[Record]:
        """Of the exports that the strategy runs."""
        kind = EXPORT_OF.get(name.method)
        records = [read_record(self.folder(kind), kind)] if kind else []
        return [*records, self.retriever(name.retriever).record] if name.retriever else records

    def _warn_if_measured_otherwise(self, record: Record) -> None:
        now = describe_role(self._solver)
        for key in ("model", "temperature", "max_tokens"):
            if record.solver.get(key, now[key]) != now[key]:
                log.warning(
                    "The %s was measured with solver.%s=%s, not %s, and may not help this solver.",
                    *(record.kind, key, record.solver[key], now[key]),
                )
        if record.prompts not in ("", prompts_hash()):
            log.warning("The %s was measured with other prompts than this version's.", record.kind)
