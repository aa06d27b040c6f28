"""Puts one strategy to work outside an experiment, with the settings that its export was measured with."""

import logging
from copy import deepcopy
from dataclasses import replace
from typing import Any

from configs.data import Data
from configs.errors import UserError
from configs.roles import Role, check_role
from configs.schema import Config
from generation.exports import export_folder, read_record
from generation.llm.model import UNKNOWN_SERVER
from generation.strategies.catalogue import Catalogue
from generation.strategies.names import read_names
from generation.strategies.strategy import Strategy

log = logging.getLogger("parasolve")

EXPORT_KINDS = ("selector", "rewriter")


def as_measured(config: Config) -> Config:
    """The export's solver, paraphraser and checks, for every key that the user has not set."""
    kind = next((kind for kind in EXPORT_KINDS if getattr(config, kind)), None)
    if kind is None:
        return config
    record, config = read_record(export_folder(getattr(config, kind), kind), kind), deepcopy(config)
    config.strategy = config.strategy or kind
    if config.strategy == kind and record.recommendation not in (None, kind):
        log.warning("Training did not recommend this %s. %s", kind, record.advice)
    roles = {"solver": record.solver}
    if kind == "selector":
        roles |= {"paraphraser": record.paraphraser, "verifier": record.verifier}
        if "verify.judge" not in config.given:
            config.verify.judge = bool(record.verifier)
    for name, measured in roles.items():
        # A verifier that follows the user's own paraphraser keeps following it.
        if name != "verifier" or "paraphraser.model" not in config.given:
            setattr(config, name, _adopt(name, getattr(config, name), measured, config.given))
    if "data.kind" not in config.given:
        config.data.kind = record.task
    return config


def file_settings(config: Config) -> Data:
    """A file shows its own kind, which may not be the export's."""
    return config.data if "data.kind" in config.given else replace(config.data, kind="auto")


def _adopt(name: str, role: Role, measured: dict[str, Any], given: frozenset[str]) -> Role:
    """Only these keys: an export may come from anyone, and must not say where a key is sent."""
    keys = (
        ["model", "temperature", "max_tokens"]
        if f"{name}.model" in given
        else ["backend", "model", "temperature", "max_tokens"]
    )
    role = replace(role, **{key: measured[key] for key in keys if key in measured and f"{name}.{key}" not in given})
    check_role(name, role)
    if measured.get("own_server") and role.backend == "openai" and not role.base_url and f"{name}.backend" not in given:
        role.backend = UNKNOWN_SERVER  # so that no question goes to OpenAI by mistake
    return role


def deployed_strategy(catalogue: Catalogue, text: str | None = None) -> Strategy:
    config = catalogue.runtime.config
    text = text or config.strategy or "original"
    name, *others = read_names(text, config.retrievers)
    if others:
        raise UserError(f"strategy={text} names several strategies. Choose one, such as {name}.")
    strategy = catalogue.strategy(name)
    if strategy.hindsight:
        raise UserError(f"{name} needs the gold answer, so it can only be evaluated. Choose another strategy.")
    return strategy
