"""Reads the files of a log, and names the variants of several files by what differs between them."""

import re
from collections.abc import Sequence
from pathlib import Path

from configs.data import Data, attempt_files
from configs.errors import UserError
from generation.logs.columns import NAMES, SETTING, Columns
from generation.logs.recorded import read_entries
from generation.logs.tools import read_eval_archive, tool_rows
from generation.problems.grids import NoHeader
from generation.problems.tables import read_rows


class LogFile:
    """One file as it was read. `kind` is the tool that wrote it, and `title` says what was run."""

    def __init__(self, path: Path, data: Data) -> None:
        self.path, named = path, filter(None, data.attempt_columns.values())
        # The last two keep an inspect_ai log in one piece, which would otherwise pass for a wrapper around its samples.
        header = (*NAMES["id"], *NAMES["variant"], *NAMES["problem"], *named, "eval", "plan")
        try:
            rows = [read_eval_archive(path)] if path.suffix == ".eval" else read_rows(path, header)
        except NoHeader as error:
            raise UserError(f"{error} If they have other names, set {SETTING}.id=NAME.") from None
        try:
            self.kind, self.title, rows = tool_rows(path, rows, data.scorer)
        except (KeyError, IndexError, TypeError, ValueError, AttributeError) as error:
            raise UserError(f"{path} is not as its tool writes it ({error!r}). Give the log unchanged.") from None
        if not rows:
            raise UserError(f"{path} holds no attempts.")
        for row in rows:
            row.semicolons &= not data.decimal_comma  # the setting settles what 2,5 means
        self.columns = Columns(str(path), rows, data.attempt_columns)
        self.entries = read_entries(self.columns)

    def describe(self) -> str:
        fields = (f"  {field} <- {', '.join(names)}" for field, names in self.columns.items() if names)
        return "\n".join([f"{self.path}: {len(self.entries):,} attempts, read as {self.kind}", *fields])


def read_files(source: str, data: Data) -> list[LogFile]:
    """The files of data.attempts, in which every attempt has the name of its variant."""
    named = attempt_files(source)
    files = [LogFile(path, data) for _, path in named]
    variants = [{entry.variant for entry in file.entries} for file in files]
    clash = len(set().union(*variants)) < sum(map(len, variants))
    for (given, _), title, file, own in zip(named, _titles(files), files, variants, strict=True):
        if given or clash or own == {""}:
            names = {name: f"{given or title}/{name}" if len(own) > 1 else given or title for name in own}
            file.entries = [entry._replace(variant=names[entry.variant]) for entry in file.entries]
    return files


def _titles(files: Sequence[LogFile]) -> list[str]:
    """The first of these descriptions that differs for every file, without the words that all begin or end with."""
    models = [file.columns.rows[0].get("model") if file.columns.rows else "" for file in files]
    for titles in (
        [file.title for file in files],
        [f"{model or file.path.parent.name}/{file.title}" for file, model in zip(files, models, strict=True)],
        [file.path.name for file in files],
        [f"file{number}" for number in range(1, len(files) + 1)],
    ):
        if len(set(titles)) == len(files):
            break
    words = [re.findall(r"[^/_ -]+|.", title) for title in titles]
    for end in (0, -1):
        while len(files) > 1 and min(map(len, words)) > 1 and len({one[end] for one in words}) == 1:
            words = [one[:-1] if end else one[1:] for one in words]
    return list(map("".join, words))
