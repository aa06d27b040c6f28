"""Runs the symbolic check in a child process, where a power tower can neither hang nor exhaust the caller."""

import contextlib
import json
import os
import resource
import signal
import subprocess
import sys
import threading
from pathlib import Path
from typing import Any

from generation.grading.compare import verdict

CPU_SECONDS = 5.0
MEMORY_BYTES = 1 << 30


class Worker:
    """One child that runs `module`, started at the first question and again after any overrun. Threads may share it."""

    def __init__(self, module: str, *arguments: object, shows_errors: bool = False) -> None:
        self._command, self._shows_errors = [sys.executable, "-uP", "-m", module, *map(str, arguments)], shows_errors
        self._lock = threading.Lock()
        self._child: subprocess.Popen[bytes] | None = None

    def ask(self, *question: object) -> Any:
        """The child's answer, or None if it ran out of time or memory."""
        with self._lock:
            reply = b""
            try:
                if self._child is None or self._child.poll() is not None:
                    self._start()
                reply = self._exchange(json.dumps(question, default=str))
            finally:
                # Also after an interrupt, or the reply still to come would answer the next question.
                if not reply:
                    self._stop()
            return json.loads(reply) if reply else None

    def close(self) -> None:
        """Stops the child. A check in progress returns None, and a later one starts a new child."""
        if child := self._child:
            child.kill()
        with self._lock:
            self._stop()

    def _start(self) -> None:
        self._stop()
        # The child imports what we import, whatever the working directory holds.
        paths = [str(Path(path).resolve()) for path in [*sys.path, str(Path(__file__).parents[2])] if path]
        self._child = subprocess.Popen(
            self._command,
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=None if self._shows_errors else subprocess.DEVNULL,
            env={**os.environ, "PYTHONPATH": os.pathsep.join(paths)},
            start_new_session=True,  # out of reach of the terminal's Ctrl-C
        )
        self._warm_up()

    def _warm_up(self) -> None:
        """Sends the empty first line. A broken installation must not pass for a run of wrong answers."""
        if not self._exchange("") and self._child and self._child.wait() > 0:
            raise RuntimeError(
                "The symbolic grader did not start. "
                f"See why with: {sys.executable} -c 'import generation.grading.symbolic'"
            )

    def _exchange(self, line: str) -> bytes:
        assert self._child and self._child.stdin and self._child.stdout
        try:
            self._child.stdin.write(f"{line}\n".encode())
            self._child.stdin.flush()
        except BrokenPipeError:
            return b""
        return self._child.stdout.readline()

    def _stop(self) -> None:
        child, self._child = self._child, None
        if child:
            with contextlib.suppress(OSError), child:  # leaving closes the pipes and reaps it
                if child.returncode is None:
                    os.killpg(child.pid, signal.SIGKILL)  # with whatever it has started


class SymbolicWorker(Worker):
    """A `plain` one takes a whole reply in place of an answer, and gives math-verify's own verdict."""

    def __init__(self, cpu_seconds: float = CPU_SECONDS, *, plain: bool = False) -> None:
        super().__init__(__name__, os.getpid(), cpu_seconds, int(plain))

    def equivalent(self, gold: str, answer: str) -> bool | None:
        return self.ask(gold, answer)


def _math_verify(gold: str, reply: str) -> bool:
    from math_verify import parse, verify

    # It misreads a gold that is not marked as LaTeX. Its own timers are off, since this process has a deadline.
    wanted, found = (
        parse(text, parsing_timeout=None) for text in (gold if "$" in gold.replace("\\$", "") else f"${gold}$", reply)
    )
    return bool(verify(wanted, found, timeout_seconds=None))


def _serve(parent: int, cpu_seconds: float, plain: bool) -> None:
    """Answers a question a line. An empty one is the warm-up, which has no deadline."""

    def leave_if_orphaned(*_: object) -> None:
        if os.getppid() != parent:
            os._exit(0)

    signal.signal(signal.SIGINT, signal.SIG_IGN)
    signal.signal(signal.SIGPROF, signal.SIG_DFL)
    # End of input is not enough: the parent's forks may hold the pipe open.
    signal.signal(signal.SIGALRM, leave_if_orphaned)
    signal.setitimer(signal.ITIMER_REAL, 1, 1)
    replies, sys.stdout = sys.stdout, sys.stderr

    from generation.grading.symbolic import same_expression

    with contextlib.suppress(ValueError, OSError):  # macOS refuses, and so does a lower limit already set
        resource.setrlimit(resource.RLIMIT_AS, (MEMORY_BYTES, MEMORY_BYTES))
    for line in sys.stdin:
        gold, answer = json.loads(line) if line.strip() else ("x+x", "2x")
        # SIGPROF counts CPU time, so a busy machine does not set it off, and it kills even inside C code.
        signal.setitimer(signal.ITIMER_PROF, cpu_seconds if line.strip() else 0)
        result = _math_verify(gold, answer) if plain else verdict(gold, answer, same_expression)
        signal.setitimer(signal.ITIMER_PROF, 0)
        print(json.dumps(result), file=replies, flush=True)


if __name__ == "__main__":
    _serve(int(sys.argv[1]), float(sys.argv[2]), sys.argv[3] == "1")
