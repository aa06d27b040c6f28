"""Takes an export's task and models into a run's settings, so that what is served is what was measured.

An export may come from anyone. Nothing is taken from it that names a file, an address or a key.
"""

import logging
from copy import deepcopy
from dataclasses import replace
from typing import Any

from configs.data import Data
from configs.errors import UserError
from configs.loading import changed_role
from configs.roles import Role, check_role
from configs.schema import Config, Prompt
from generation.exports.describing import BUILT_IN_GRADERS, describe_role, portable, prompts_hash
from generation.exports.record import ExportRecord, export_folder, read_record
from generation.llm.model import UNKNOWN_SERVER
from generation.tasks.answers import UNKNOWN_FUNCTION, UNKNOWN_JUDGE

log = logging.getLogger("parasolve")


def named_record(config: Config) -> ExportRecord | None:
    """The record of the export that `selector=` or else `rewriter=` names."""
    kind = next((kind for kind in ("selector", "rewriter") if getattr(config, kind)), None)
    return read_record(export_folder(getattr(config, kind), kind), kind) if kind else None


def with_export_task(config: Config) -> Config:
    """The settings with the export's prompt, variants and grading, for every key that the user has not set."""
    record, config = named_record(config), deepcopy(config)
    if record is None:
        return config
    given = config.given
    if record.variants and "variants" not in given:
        config.variants = {name: _portable_variant(keys) for name, keys in record.variants.items()}
        config.given |= {"variants"}
    texts = {key: str(text) for key in ("system", "user") if (text := record.prompt.get(key)) is not None}
    config.prompt = Prompt(
        **texts | {key: text for key, text in vars(config.prompt).items() if f"prompt.{key}" in given}
    )
    config.columns = record.columns | config.columns
    grading = record.grading
    if "grader" not in given and (grader := grading.get("grader", "auto")):
        config.grader = grader if grader in (*BUILT_IN_GRADERS, UNKNOWN_JUDGE) else UNKNOWN_FUNCTION
    if "grading" not in given:
        config.grading = "flexible" if grading.get("flexible", True) else "strict"
    if "answer.pattern" not in given and isinstance(grading.get("pattern"), str):
        config.answer.pattern = grading["pattern"]
    if "answer.tolerance" not in given and isinstance(grading.get("tolerance"), float):
        config.answer.tolerance = grading["tolerance"]
    return config


def as_measured(config: Config) -> Config:
    """As `with_export_task`, and with the export's models, their sampling and its kind of problems too."""
    record, config = named_record(config), with_export_task(config)
    if record is None:
        return config
    own_strategy = record.strategy or record.kind
    config.strategy = config.strategy or own_strategy
    if config.strategy == own_strategy and record.recommendation not in (None, own_strategy):
        log.warning(
            "Training recommended %s, not %s. To follow it, add strategy=recommended. %s",
            *(record.recommendation, own_strategy, record.advice),
        )
    roles = {"solver": record.solver}
    if record.kind == "selector":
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
    """The settings to read a file with. A file shows its own kind, which may not be the export's."""
    return config.data if "data.kind" in config.given else replace(config.data, kind="auto")


def warn_if_measured_otherwise(record: ExportRecord, solver: Role, prompt: Prompt) -> None:
    now = {"extra_body": {}, **describe_role(solver)}
    for key in ("model", "temperature", "max_tokens", "extra_body"):
        if record.solver.get(key, now[key]) != now[key]:
            log.warning(
                "The %s was measured with solver.%s=%s, not %s, and may not help this solver.",
                *(record.kind, key, record.solver[key], now[key]),
            )
    is_same_prompt = all(record.prompt.get(key) == text for key, text in vars(prompt).items())
    if record.prompts not in ("", prompts_hash()) or not (is_same_prompt or record.replayed):
        log.warning("The %s was measured with another prompt than this run's.", record.kind)


def _portable_variant(keys: Any) -> dict[str, Any]:
    if not isinstance(keys, dict) or not isinstance(keys.get("solver", {}), dict):
        raise UserError("The export's variants are damaged. Export the checkpoint again.")
    # Any other spelling of "solver" would be read as that key too.
    plain = {key: value for key, value in keys.items() if not isinstance(value, dict)}
    return plain | ({"solver": portable(keys["solver"])} if "solver" in keys else {})


def _adopt(name: str, role: Role, measured: dict[str, Any], given: frozenset[str]) -> Role:
    changes = {key: value for key, value in portable(measured).items() if f"{name}.{key}" not in given}
    if role.model != measured.get("model") and f"{name}.model" in given:
        changes = {key: value for key, value in changes.items() if not key.endswith("_price")}
    if "backend" in measured and not {f"{name}.model", f"{name}.backend"} & given:
        changes["backend"] = measured["backend"]
    role = changed_role(changed_role(role, changes), {"extra_body": role.extra_body} if role.extra_body else {})
    check_role(name, role)
    if measured.get("own_server") and role.backend == "openai" and not role.base_url and f"{name}.backend" not in given:
        role.backend = UNKNOWN_SERVER  # so that no question goes to OpenAI by mistake
    return role
