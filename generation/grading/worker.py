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

from generation.grading.compare import verdict

CPU_SECONDS = 5.0
MEMORY_BYTES = 1 << 30


class SymbolicWorker:
    """One child, started at the first question and again after any overrun. Safe to share among threads.

    A `plain` worker takes a whole reply in place of an answer, and gives math-verify's own verdict.
    """

    def __init__(self, cpu_seconds: float = CPU_SECONDS, *, plain: bool = False) -> None:
        self._cpu_seconds, self._plain = cpu_seconds, plain
        self._lock = threading.Lock()
        self._child: subprocess.Popen[bytes] | None = None

    def equivalent(self, gold: str, answer: str) -> bool | None:
        """The verdict, or None if the check ran out of time or memory."""
        with self._lock:
            reply = b""
            try:
                if self._child is None or self._child.poll() is not None:
                    self._start()
                reply = self._ask(json.dumps([gold, answer]))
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
            [sys.executable, "-P", "-m", __name__, str(os.getpid()), str(self._cpu_seconds), str(int(self._plain))],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=subprocess.DEVNULL,
            env={**os.environ, "PYTHONPATH": os.pathsep.join(paths)},
            start_new_session=True,  # out of reach of the terminal's Ctrl-C
        )
        # A broken installation must not pass for a run of wrong answers.
        if not self._ask('["x+x", "2x"]', patient=True) and self._child.wait() > 0:
            raise RuntimeError(
                "The symbolic grader did not start. "
                f"See why with: {sys.executable} -c 'import generation.grading.symbolic'"
            )

    def _ask(self, question: str, patient: bool = False) -> bytes:
        assert self._child and self._child.stdin and self._child.stdout
        try:
            self._child.stdin.write(f"{int(patient)}{question}\n".encode())
            self._child.stdin.flush()
        except BrokenPipeError:
            return b""
        return self._child.stdout.readline()

    def _stop(self) -> None:
        child, self._child = self._child, None
        if child:
            child.kill()
            with contextlib.suppress(BrokenPipeError), child:  # leaving closes the pipes and reaps it
                pass


def _math_verify(gold: str, reply: str) -> bool:
    from math_verify import parse, verify

    # It misreads a gold that is not marked as LaTeX. Its own timers are off, since this process has a deadline.
    wanted, found = (
        parse(text, parsing_timeout=None) for text in (gold if "$" in gold.replace("\\$", "") else f"${gold}$", reply)
    )
    return bool(verify(wanted, found, timeout_seconds=None))


def _serve(parent: int, cpu_seconds: float, plain: bool) -> None:
    """Answers a question a line. Its first character is 1 for the warm-up, which has no deadline."""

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
        gold, answer = json.loads(line[1:])
        # SIGPROF counts CPU time, so a busy machine does not set it off, and it kills even inside C code.
        signal.setitimer(signal.ITIMER_PROF, 0 if line[0] == "1" else cpu_seconds)
        result = _math_verify(gold, answer) if plain else verdict(gold, answer, same_expression)
        signal.setitimer(signal.ITIMER_PROF, 0)
        print(json.dumps(result), file=replies, flush=True)


if __name__ == "__main__":
    _serve(int(sys.argv[1]), float(sys.argv[2]), sys.argv[3] == "1")
