"""What all commands share: their arguments, --help, logging, and how they end.

A command's module imports nothing slow until its `main` runs, so that --help and a mistyped key answer at once.
"""

import gc
import logging
import os
import re
import signal
import sys
from collections.abc import Callable, Sequence

from configs.errors import UserError, log
from configs.loading import load_config, recipe_names
from configs.schema import ROLES, Config
from configs.secrets import masked
from configs.settings import walk

MAIN_ROLE_KEYS = (".backend", ".model", ".base_url")
# What a terminal would obey instead of showing: every control character but the tab and the line feed.
_CONTROLS = re.compile(r"[\x00-\x08\x0b-\x1f\x7f-\x9f]")


def printable(text: str) -> str:
    """The text with keys masked and control characters spelled out, so that no reply can command the terminal."""
    return _CONTROLS.sub(lambda match: f"\\x{ord(match[0]):02x}", masked(text).replace("\r\n", "\n"))


def run_command(
    main: Callable[[Config], object], name: str, *, arguments: Sequence[str] | None = None, program: str = ""
) -> None:
    """Runs `main` as `python -m name`. A user's mistake ends in a message and status 2.

    The module of `main` gives the help text as its docstring. It may list the keys that matter most to it as
    `KEYS`, and settings that replace the schema's defaults as `DEFAULTS`.
    """
    module, arguments = main.__globals__, sys.argv[1:] if arguments is None else arguments
    defaults = [f"out_dir=checkpoints/{name.split('.')[0]}", *module.get("DEFAULTS", ())]
    sys.stdout.reconfigure(encoding="utf-8", errors="backslashreplace")  # type: ignore[union-attr]
    log_to_stderr()
    gc.set_threshold(100_000)  # rows and replies hold no cycles, and each pass of the collector stops every call
    signal.signal(signal.SIGTERM, lambda *_: sys.exit(143))  # so that clean-up runs
    try:
        if {"--help", "-h"} & set(arguments):
            print(f"usage: {program or f'python -m {name}'} [config=NAME|FILE] [key=value ...]\n")
            print(module["__doc__"].strip(), end="\n\n")
            config = load_config("config=", defaults=defaults)
            print(_describe_keys(config, module.get("KEYS", ()), shows_all="all" in arguments))
        else:
            main(load_config(*arguments, defaults=defaults))
        sys.stdout.flush()
    except BrokenPipeError:
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())  # the reader, such as head, has left
    except (UserError, OSError, UnicodeDecodeError) as error:
        print(f"error: {printable(str(error))}", file=sys.stderr)
        sys.exit(2)
    except KeyboardInterrupt:
        print("Stopped. Run the same command to go on.", file=sys.stderr)
        sys.exit(130)


class _Formatter(logging.Formatter):
    def format(self, record: logging.LogRecord) -> str:
        return ("warning: " if record.levelno >= logging.WARNING else "") + printable(super().format(record))


def log_to_stderr() -> None:
    handler = logging.StreamHandler()
    handler.setFormatter(_Formatter())
    log.handlers, log.propagate = [handler], False
    log.setLevel(logging.INFO)


def _describe_keys(config: Config, own_keys: Sequence[str], *, shows_all: bool) -> str:
    """The command's own keys, where a group's name stands for all of its keys, and a role's for its main ones."""
    lines = {}
    for key, value, declared in walk(config):
        choices = f" ({', '.join(declared.metadata['choices'])})" if declared.metadata["choices"] else ""
        shown = f"{key}={'null' if value is None else value}"
        lines[key] = f"  {shown:<30} {declared.metadata['help']}{choices}"
    main = [key for key in lines if key.partition(".")[0] not in ROLES or key.endswith(MAIN_ROLE_KEYS)]
    own = [lines.pop(key) for name in own_keys for key in main if key == name or key.startswith(f"{name}.")]
    rest = ["\n`--help all` lists the other keys, and the recipes."]
    if shows_all:
        like_solver = tuple(f"{role}." for role in ROLES[1:])
        rest = [
            "\nOther keys. paraphraser, verifier and scorer take the same keys as solver.",
            *(line for key, line in lines.items() if not key.startswith(like_solver) or key.endswith(".model")),
            f"\nRecipes: {', '.join(recipe_names())}",
        ]
    return "\n".join(["Keys of this command, with their defaults:", *own, *rest])
