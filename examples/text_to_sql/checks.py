"""Grades a reply by running its query, and the gold query, on a small library's database."""

import re
import sqlite3
from collections import Counter
from contextlib import closing
from typing import Any

DATABASE = """
CREATE TABLE books (id INTEGER, title TEXT, author TEXT, year INTEGER);
CREATE TABLE loans (book_id INTEGER, reader TEXT, days INTEGER);
INSERT INTO books VALUES
    (1, 'Tides', 'A', 1998), (2, 'Moss', 'B', 2004), (3, 'Salt', 'A', 2011), (4, 'Kites', 'C', 2000);
INSERT INTO loans VALUES (1, 'reader 1', 14), (2, 'reader 1', 3), (2, 'reader 2', 21), (4, 'reader 3', 7);
"""
READING = (sqlite3.SQLITE_SELECT, sqlite3.SQLITE_READ, sqlite3.SQLITE_FUNCTION, sqlite3.SQLITE_RECURSIVE)
MOST_STEPS = 1_000_000


def rows_of(query: str) -> Counter[tuple[Any, ...]]:
    """The query's rows, in any order. A model wrote it, so it may only read, and not for long."""
    with closing(sqlite3.connect(":memory:")) as database:
        database.executescript(DATABASE)
        database.set_authorizer(lambda action, *_: sqlite3.SQLITE_OK if action in READING else sqlite3.SQLITE_DENY)
        database.set_progress_handler(lambda: 1, MOST_STEPS)
        return Counter(database.execute(query))


def same_rows(reply: str, gold: str, row: dict[str, Any]) -> bool | None:
    try:
        expected = rows_of(gold)
    except sqlite3.Error:
        return None  # a broken gold says nothing about the reply
    blocks = re.findall(r"```(?:sql)?(.+?)```", reply, re.DOTALL | re.IGNORECASE)
    try:
        return rows_of(blocks[-1] if blocks else reply) == expected
    except sqlite3.Error:
        return False
