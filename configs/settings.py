"""Declares a setting, with its default, its help text and its allowed values in one place."""

from collections.abc import Iterator
from copy import deepcopy
from dataclasses import Field, field, fields, is_dataclass
from typing import Any

from configs.errors import UserError


def setting(
    default: Any,
    help: str,
    *,
    choices: tuple[str, ...] = (),
    low: float | None = None,
    high: float | None = None,
    verbatim: bool = False,
    path: bool = False,
) -> Any:
    """A dataclass field for one key.

    A `verbatim` value is free text, which OmegaConf never reads: it would take `${x}$` for an interpolation.
    A `path` that is written in a settings file is also looked for beside that file.
    """
    metadata = {"help": help, "choices": choices, "low": low, "high": high, "verbatim": verbatim, "path": path}
    if isinstance(default, list | dict):
        return field(default_factory=lambda: deepcopy(default), metadata=metadata)
    return field(default=default, metadata=metadata)


def walk(group: Any, prefix: str = "") -> Iterator[tuple[str, Any, Field]]:
    """Yields the dotted key, the value and the declaration of every setting in a group and its subgroups."""
    for declared in fields(group):
        value = getattr(group, declared.name)
        if is_dataclass(value):
            yield from walk(value, f"{prefix}{declared.name}.")
        else:
            yield f"{prefix}{declared.name}", value, declared


def check_values(group: Any, prefix: str = "") -> None:
    """Refuses any value that is outside its setting's choices or range."""
    for key, value, declared in walk(group, prefix):
        choices, low, high = (declared.metadata[name] for name in ("choices", "low", "high"))
        if choices and value not in choices:
            raise UserError(f"{key}={value} is not known. Choose from: {', '.join(choices)}.")
        if low is not None and value is not None and not (value >= low and (high is None or value <= high)):
            allowed = f"at least {low}" if high is None else f"from {low} to {high}"
            raise UserError(f"{key}={value} is out of range. It must be {allowed}.")
