"""Parasolve's public Python names: `from parasolve import Parasolve`."""

from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from evaluation.api import Parasolve, Solution, UserError

__all__ = ["Parasolve", "Solution", "UserError"]


def __getattr__(name: str) -> Any:
    """Imports them when they are first used, so that the `parasolve` command starts quickly."""
    if name not in __all__:
        raise AttributeError(f"module 'parasolve' has no attribute {name!r}")
    from evaluation import api

    return getattr(api, name)
