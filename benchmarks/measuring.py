"""Runs a command and measures it."""

import subprocess
import sys
import tempfile
import time
from collections.abc import Sequence
from contextlib import suppress
from typing import NamedTuple

import psutil

MATH = "../shared/data/math/train.jsonl"


class Measured(NamedTuple):
    seconds: float
    megabytes: float  # the peak, with its child processes
    output: str


def measure(command: Sequence[object]) -> Measured:
    started, peak = time.monotonic(), 0
    with tempfile.TemporaryFile("w+") as output, tempfile.TemporaryFile("w+") as errors:
        process = psutil.Popen([str(part) for part in command], stdout=output, stderr=errors, stdin=subprocess.DEVNULL)
        while process.poll() is None:
            with suppress(psutil.Error, subprocess.TimeoutExpired):
                peak = max(peak, sum(one.memory_info().rss for one in (process, *process.children(recursive=True))))
                time.sleep(0.1)
        seconds = time.monotonic() - started
        output.seek(0)
        errors.seek(0)
        if process.returncode:
            sys.exit(f"{command} failed:\n{errors.read()[-3000:]}")
        return Measured(seconds, peak / 1e6, output.read())


def parasolve(module: str, *settings: object) -> Measured:
    return measure([sys.executable, "-m", module, *settings])
