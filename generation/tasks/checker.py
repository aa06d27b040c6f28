"""Reads, compares and grades a run's replies, and speaks up when many of them could not be read or graded."""

import logging
from collections.abc import Callable
from contextlib import ExitStack
from functools import cached_property

from configs.errors import UserError
from generation.llm.chat import Reply
from generation.llm.model import LanguageModel
from generation.problems.problem import Problem
from generation.tasks.answers import AnswerReader
from generation.tasks.first_replies import FirstReplies
from generation.tasks.graders import Grader, make_grader
from generation.tasks.judge import CannotTell

log = logging.getLogger("parasolve")

MANY_UNREADABLE = 0.2  # as a share of the replies
HOPELESS_FAILURES = 100
UNREADABLE_ADVICE = (
    "They count as wrong. Ask for the answer in a fixed form, and say where it stands with answer.pattern or "
    "answer.field, or choose another data.kind or grader."
)


class AnswerChecker:
    """The grader is made when it is first needed, since answering a problem that has no gold takes none."""

    def __init__(self, reader: AnswerReader, judge: Callable[[], LanguageModel]) -> None:
        self.reader, self._judge, self._workers = reader, judge, ExitStack()
        self._replies = self._unreadable = self._ungraded = 0
        self._last_cause, self._has_graded = "", False
        self._first, self._stage_was_hopeless = FirstReplies(reader.settings), False
        self.unread_warning = ""  # the last warning that many replies were unread, with a few of them

    @cached_property
    def grader(self) -> Grader:
        return make_grader(self.reader, self._judge, self._workers)

    def read(self, problem: Problem, reply: Reply) -> str | None:
        answer = self.reader.read(problem, reply)
        # Replies that were cut off get a warning of their own.
        if not (reply.is_placeholder or reply.cut_off) and self.reader.settings.needs_an_answer:
            self._replies += 1
            self._unreadable += answer is None
        return answer

    async def agree(self, problem: Problem, first: str, second: str) -> bool:
        """Whether two answers count as one in a vote. Neither is the gold, so either may stand in for it."""
        return await self.reader.same(problem, first, second) or await self.reader.same(problem, second, first)

    async def grade(self, problem: Problem, reply: Reply, answer: str | None) -> bool:
        """Raises CannotTell where the grader has no verdict, and UserError to stop a run that is misreading."""
        if reply.is_placeholder and not self.reader.settings.uses_judge:
            return False
        try:
            verdict = await self.grader(problem, reply.text, answer)
        except CannotTell as failure:
            self._ungraded, self._last_cause = self._ungraded + 1, f"{problem.id}: {failure}"
            if self._ungraded >= HOPELESS_FAILURES and not self._has_graded:
                raise UserError(f"The grader has no verdict on any reply. The last was {self._last_cause}") from None
            raise
        self._has_graded = True
        self._first.add(problem, reply, answer, verdict)
        # Only a model's own replies are timed. Saved ones cost nothing, so their grading goes on.
        can_stop = reply.seconds is not None and not self.reader.settings.keep_going
        if can_stop and self._first.are_hopeless(stage_is_over=self._stage_was_hopeless):
            raise UserError(
                f"Stopped before more is spent. {self._first.describe()}\n"
                "The replies so far are kept. If the model really is this weak, go on with answer.keep_going=true."
            )
        return verdict

    def warn(self) -> None:
        """Reports on the replies since it was last called."""
        is_hopeless = self._first.are_hopeless(stage_is_over=True)
        if self._unreadable > MANY_UNREADABLE * self._replies:
            count = f"No answer could be read in {self._unreadable} of {self._replies} replies."
            self.unread_warning = f"{count} {UNREADABLE_ADVICE}\n{self._first.examples()}".strip()
            log.warning("%s", self.unread_warning)
        elif is_hopeless and not self._stage_was_hopeless:
            log.warning("%s", self._first.describe())
        self._stage_was_hopeless |= is_hopeless
        if self._ungraded:
            log.warning(
                "The grader had no verdict on %d replies, which are left out and not scored as wrong. The last was %s",
                *(self._ungraded, self._last_cause),
            )
        self._replies = self._unreadable = self._ungraded = 0

    def close(self) -> None:
        self.reader.close()
        self._workers.close()
