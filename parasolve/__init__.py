"""Parasolve's public Python names: `from parasolve import Parasolve`."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from callbacks.solver_accuracy import SolverAccuracy
    from selector.api import Parasolve, Solution, UserError
    from selector.data import SelectorData
    from selector.module import SelectorModule

__all__ = ["Parasolve", "SelectorData", "SelectorModule", "Solution", "SolverAccuracy", "UserError"]
_NEED_LIGHTNING = {
    "SelectorData": "selector.data",
    "SelectorModule": "selector.module",
    "SolverAccuracy": "callbacks.solver_accuracy",
}


def __getattr__(name: str) -> Any:
    """Imports them when they are first used, so that the `parasolve` command starts quickly."""
    if name not in __all__:
        raise AttributeError(f"module 'parasolve' has no attribute {name!r}")
    return getattr(import_module(_NEED_LIGHTNING.get(name, "selector.api")), name)
