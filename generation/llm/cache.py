"""The SQLite file that holds every reply, and the grader's slow verdicts."""

import hashlib
import json
import sqlite3
import time
from pathlib import Path
from typing import Any

from configs.errors import UserError
from generation.llm.chat import Reply

FORMAT = 1
LOCK_SECONDS = 60
SCHEMA = (
    "PRAGMA journal_mode = WAL",
    "PRAGMA synchronous = NORMAL",
    """CREATE TABLE IF NOT EXISTS replies (
        key BLOB PRIMARY KEY, text TEXT NOT NULL, finish_reason TEXT NOT NULL,
        prompt_tokens INTEGER NOT NULL, completion_tokens INTEGER NOT NULL,
        run TEXT NOT NULL, dollars REAL NOT NULL)""",
    "CREATE TABLE IF NOT EXISTS verdicts (key BLOB PRIMARY KEY, equivalent INTEGER NOT NULL)",
)
_encode = json.JSONEncoder(sort_keys=True, check_circular=False).encode


def digest(*parts: Any) -> bytes:
    return hashlib.sha256(_encode(parts).encode()).digest()


class Cache:
    """Each write is its own transaction, so a killed process keeps all that it had received."""

    def __init__(self, folder: Path | None, run: str, *, read_only: bool = False) -> None:
        """With no folder it keeps nothing. If it is `read_only`, new replies are kept in memory alone."""
        self._unsaved: dict[bytes, Reply] | None = {} if read_only else None
        self.keeps, self._run = folder is not None, run
        self.path = folder / "cache.sqlite" if folder else ":memory:"
        if folder:
            folder.mkdir(parents=True, exist_ok=True)
        try:
            self._database = sqlite3.connect(
                self.path, timeout=LOCK_SECONDS, isolation_level=None, check_same_thread=False
            )
        except sqlite3.Error as error:
            raise self._unusable(error) from None
        version = self._execute("PRAGMA user_version").fetchone()[0]
        if version > FORMAT:
            raise UserError(f"{self.path} was written by a newer Parasolve. Upgrade, or set cache_dir.")
        for statement in SCHEMA:
            self._execute(statement)
        if version < FORMAT:
            self._execute(f"PRAGMA user_version = {FORMAT}")

    def reply(self, key: bytes) -> Reply | None:
        query = "SELECT text, finish_reason, prompt_tokens, completion_tokens FROM replies WHERE key = ?"
        row = self._execute(query, key).fetchone()
        return Reply(*row) if row else (self._unsaved or {}).get(key)

    def keep_reply(self, key: bytes, reply: Reply, dollars: float) -> Reply:
        """Returns the stored reply, which is another command's if that one got there first."""
        if self._unsaved is not None:
            return self._unsaved.setdefault(key, reply)
        statement = "INSERT OR IGNORE INTO replies VALUES (?, ?, ?, ?, ?, ?, ?)"
        if not self.keeps or self._execute(statement, key, *reply[:4], self._run, dollars).rowcount:
            return reply
        return self.reply(key) or reply

    def spent(self) -> tuple[int, float]:
        """The calls and dollars that this run has paid for, over all its starts."""
        query = "SELECT count(*), total(dollars) FROM replies WHERE run = ?"
        return self._execute(query, self._run).fetchone()

    def verdict(self, key: bytes) -> bool | None:
        row = self._execute("SELECT equivalent FROM verdicts WHERE key = ?", key).fetchone()
        return bool(row[0]) if row else None

    def keep_verdict(self, key: bytes, equivalent: bool) -> None:
        if self.keeps:
            self._execute("INSERT OR IGNORE INTO verdicts VALUES (?, ?)", key, equivalent)

    def close(self) -> None:
        self._database.close()

    def _execute(self, statement: str, *values: Any) -> sqlite3.Cursor:
        deadline = time.monotonic() + LOCK_SECONDS
        while True:
            try:
                return self._database.execute(statement, values)
            except sqlite3.DatabaseError as error:
                # SQLite does not wait by itself when two commands switch a new file to WAL at once.
                if "locked" not in str(error) or time.monotonic() > deadline:
                    raise self._unusable(error) from None
                time.sleep(0.05)

    def _unusable(self, error: Exception) -> UserError:
        return UserError(
            f"Cannot use the cache {self.path}: {error}. "
            "Free some disk space or set cache_dir, then run the command again."
        )
