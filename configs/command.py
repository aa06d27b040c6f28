"""What all commands share: arguments, --help, logging, and how they end."""

import inspect
import logging
import os
import re
import signal
import sys
from collections.abc import Callable, Sequence
from dataclasses import asdict, fields, is_dataclass
from typing import Any

from configs.errors import UserError
from configs.loading import load_config, recipe_names
from configs.schema import Config

log = logging.getLogger("parasolve")


def run_command(main: Callable[[Config], object], name: str, defaults: Sequence[str] = ()) -> None:
    """Runs `main` as `python -m name`. A mistake ends in a message and status 2."""
    arguments = sys.argv[1:]
    defaults = [f"out_dir=checkpoints/{name.split('.')[0]}", *defaults]
    sys.stdout.reconfigure(encoding="utf-8", errors="backslashreplace")  # type: ignore[union-attr]
    _log_to_stderr()
    signal.signal(signal.SIGTERM, lambda *_: sys.exit(143))  # so that clean-up runs
    try:
        if {"--help", "-h"} & set(arguments):
            print(_help(main, name, load_config("config=", defaults=defaults)))
        else:
            main(load_config(*arguments, defaults=defaults))
        sys.stdout.flush()
    except BrokenPipeError:
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())  # the reader, such as head, has left
    except (UserError, OSError, UnicodeDecodeError) as error:
        print(f"error: {error}", file=sys.stderr)
        sys.exit(2)
    except KeyboardInterrupt:
        print("Stopped. Run the same command to go on.", file=sys.stderr)
        sys.exit(130)


def _log_to_stderr() -> None:
    handler = logging.StreamHandler()
    handler.addFilter(_mark_warnings)
    handler.setFormatter(logging.Formatter("%(mark)s%(message)s"))
    log.handlers, log.propagate = [handler], False
    log.setLevel(logging.INFO)


def _mark_warnings(record: logging.LogRecord) -> bool:
    record.mark = "warning: " if record.levelno >= logging.WARNING else ""
    return True


def _help(main: Callable[[Config], object], name: str, config: Config) -> str:
    return "\n".join(
        [
            f"usage: python -m {name} [config=NAME|FILE] [key=value ...]\n",
            f"{inspect.getdoc(inspect.getmodule(main))}\n",
            f"Recipes: {', '.join(recipe_names())}\n",
            "Keys and their defaults. paraphraser, verifier and scorer take the same keys as solver.",
            *(f"  {setting:<46} {meaning}" for setting, meaning in _describe(config)),
        ]
    )


def _describe(group: Any, prefix: str = "") -> list[tuple[str, str]]:
    comments = dict(re.findall(r"^    (\w+):.*?  # (.*)$", inspect.getsource(type(group)), re.MULTILINE))
    lines = []
    for key in (field.name for field in fields(group)):
        value = getattr(group, key)
        if key in ("paraphraser", "verifier", "scorer"):
            lines.append((f"{key}.model={asdict(value)['model']}", ""))
        elif is_dataclass(value):
            lines += _describe(value, f"{key}.")
        else:
            lines.append((f"{prefix}{key}={'null' if value is None else value}", comments[key]))
    return lines
