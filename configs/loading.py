"""Builds a Config from a recipe and `key=value` settings."""

import difflib
import re
from collections.abc import Iterator, Sequence
from dataclasses import asdict
from pathlib import Path
from typing import Any

import yaml
from omegaconf import DictConfig, OmegaConf
from omegaconf.errors import OmegaConfBaseException

from configs.errors import UserError
from configs.rules import check_config
from configs.schema import Config, Role

RECIPES = Path(__file__).parent / "recipes"
# With none of these set, the run is the bundled demonstration and takes its recipe.
OWN_RUN_KEYS = (
    "data.train",
    "data.val",
    "data.test",
    "benchmarks",
    "solvers",
    "solver.model",
    "solver.backend",
)
# A role with no model of its own is its leader, made greedy.
FOLLOWERS = {"verifier": "paraphraser", "scorer": "solver"}
# Values under these keys have no declared type, so YAML gives them one.
FREE_FORM = ("trainer.", ".extra_body.")


def load_config(*arguments: str, defaults: Sequence[str] = ()) -> Config:
    """Takes a command's arguments: `config=NAME|FILE` and `key=value`. Both win over `defaults`."""
    given, usual = _split(arguments), _split(defaults)
    recipe = given.pop("config", usual.pop("config", None))
    if recipe is None and not any(key in given for key in OWN_RUN_KEYS):
        recipe = "sample"
    problem = given.pop("problem", None)  # free text, which OmegaConf must not read
    chosen = [*(_read_recipe(recipe) if recipe else ()), *_typed(given)]
    if "data.test" in given and "benchmarks" not in given:
        chosen.append(("benchmarks", []))  # or a recipe's list would win over what was typed
    for role in ("solver", "paraphraser", *FOLLOWERS):
        if given.get(f"{role}.base_url", "null") != "null" and f"{role}.backend" not in given:
            chosen.append((f"{role}.backend", "openai"))  # an address can mean nothing else

    tree = OmegaConf.structured(Config)
    _apply(tree, [*_typed(usual), *chosen])
    for role, leader in FOLLOWERS.items():
        own = [(key, value) for key, value in chosen if key.startswith(f"{role}.")]
        if not any(key in (f"{role}.model", f"{role}.backend") for key, _ in own):
            tree[role] = OmegaConf.merge(tree[leader], {"temperature": 0.0})
            _apply(tree, own)
    config: Config = _resolve(tree)
    config.problem = config.problem if problem is None else problem
    config.given = frozenset(key for key, _ in chosen)
    config.solvers = [_solver_variant(tree.solver, changes) for changes in config.solvers]
    check_config(config)
    return config


def recipe_names() -> list[str]:
    return sorted(path.stem for path in RECIPES.glob("*.yaml"))


def _split(arguments: Sequence[str]) -> dict[str, str]:
    for argument in arguments:
        if "=" not in argument or argument.startswith("-"):
            is_file = argument.endswith((".yaml", ".yml"))
            fix = "Name a file of settings as config=FILE" if is_file else "Write settings as key=value, without dashes"
            raise UserError(f"Cannot read '{argument}'. {fix}.")
    return dict(argument.split("=", 1) for argument in arguments)


def _typed(given: dict[str, str]) -> Iterator[tuple[str, Any]]:
    """Leaves values as text for the schema to convert, since YAML reads 025 as 21 and `no` as False."""
    defaults = dict(_flatten(asdict(Config())))
    for key, text in given.items():
        default = defaults.get(key)
        if any(part in key for part in FREE_FORM) or isinstance(default, dict) or text.startswith("[{"):
            yield from _flatten({key: _parse_yaml(text, key)})
        elif isinstance(default, list):
            inner = text[1:-1] if text.startswith("[") and text.endswith("]") else text
            yield key, [_literal(item.strip(" '\"")) for item in inner.split(",") if item.strip()]
        else:
            yield key, None if text == "null" else _literal(text)


def _literal(text: str) -> str:
    """Escapes what OmegaConf would take for an interpolation or a missing value."""
    return "\\???" if text == "???" else re.sub(r"(\\*)\$\{", r"\1\1\\${", text)


def _parse_yaml(text: str, origin: str) -> Any:
    try:
        # OmegaConf's reader, unlike plain YAML, takes 1e-4 for a number.
        holder = OmegaConf.create("value:\n" + "".join(f"  {line}\n" for line in text.splitlines()))
    except (yaml.YAMLError, OmegaConfBaseException) as error:
        raise UserError(f"{origin} is not valid YAML: {getattr(error, 'problem', error)}.") from None
    return OmegaConf.to_container(holder)["value"]  # type: ignore[index, call-overload]


def _read_recipe(name: str, seen: tuple[Path, ...] = ()) -> list[tuple[str, Any]]:
    path = RECIPES / f"{name}.yaml" if name in recipe_names() else Path(name).expanduser()
    if not path.is_file():
        raise UserError(f"config={name} is neither a file nor a recipe: {', '.join(recipe_names())}.")
    if path in seen:
        raise UserError(f"{path} extends itself. Remove its `extends` line.")
    content = _parse_yaml(path.read_text(encoding="utf-8-sig"), str(path)) or {}
    if not isinstance(content, dict):
        raise UserError(f"{path} must hold `key: value` lines.")
    parent = content.pop("extends", None)
    return [*(_read_recipe(str(parent), (*seen, path)) if parent else ()), *_flatten(content)]


def _flatten(tree: dict[str, Any], prefix: str = "") -> Iterator[tuple[str, Any]]:
    for key, value in tree.items():
        if isinstance(value, dict) and value:
            yield from _flatten(value, f"{prefix}{key}.")
        else:
            yield f"{prefix}{key}", value


def _apply(tree: DictConfig, settings: Sequence[tuple[str, Any]]) -> None:
    for key, value in settings:
        try:
            OmegaConf.update(tree, key, value)
        except (OmegaConfBaseException, ValueError) as error:
            raise UserError(_explain(key, value, error)) from None


def _explain(key: str, value: Any, error: Exception) -> str:
    known = [name for name, _ in _flatten(asdict(Config()))]
    if isinstance(error, AttributeError | KeyError) and key not in known:
        close = difflib.get_close_matches(key, known, n=1)
        hint = f"Did you mean {close[0]}?" if close else "--help lists the keys."
        return f"Unknown key {key}. {hint}"
    if inner := [name for name in known if name.startswith(f"{key}.")]:
        return f"{key} is a group of settings. Set one of them, such as {inner[0]}."
    return f"{key} has the wrong type: {str(error).splitlines()[0]}."


def _resolve(tree: DictConfig) -> Any:
    try:
        return OmegaConf.to_object(tree)
    except OmegaConfBaseException as error:
        raise UserError(f"Cannot read {error.full_key}: {str(error).splitlines()[0]}.") from None


def _solver_variant(solver: DictConfig, changes: Any) -> Role:
    variant = solver.copy()
    _apply(variant, list(_flatten(changes if isinstance(changes, dict) else {"model": changes})))
    return _resolve(variant)
