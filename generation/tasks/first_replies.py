"""Watches a run's first graded replies for signs that the settings misread them."""

import re
from dataclasses import dataclass, field

from generation.grading.closed_answers import chosen_letters
from generation.grading.extract import without_thinking
from generation.llm.chat import Reply
from generation.problems.problem import Problem
from generation.tasks.answers import Grading
from generation.tasks.fields import fields_of

WATCHED_PROBLEMS = 80  # a model that is right on 5% of problems misses so many in a row in one run of 60
SHOWN = 3


@dataclass
class FirstReplies:
    """A wrong reply is `suspect` if no answer was read in it, or if it holds the gold all the same."""

    settings: Grading
    count: int = 0
    right: int = 0
    suspect: int = 0
    problems: set[str] = field(default_factory=set)
    wrong: dict[str, tuple[bool, Problem, Reply, str | None]] = field(default_factory=dict)  # one for each problem

    def add(self, problem: Problem, reply: Reply, answer: str | None, is_right: bool) -> None:
        if len(self.problems) >= WATCHED_PROBLEMS:
            return
        self.count, self.right = self.count + 1, self.right + is_right
        self.problems.add(problem.id)
        if not is_right:
            is_suspect = (answer is None and self.settings.needs_an_answer) or _holds_gold(problem, reply)
            self.suspect += is_suspect
            if is_suspect or problem.id not in self.wrong:
                self.wrong[problem.id] = is_suspect, problem, reply, answer

    def are_hopeless(self, *, stage_is_over: bool) -> bool:
        """Suspect replies are soon enough. Wrong ones take many, since they may be a weak model's honest work."""
        if stage_is_over and not self.right:
            return self.count >= 60 or 2 * self.suspect >= self.count >= 5
        if len(self.problems) >= WATCHED_PROBLEMS and not self.right:
            return True
        is_enough = self.count >= 20 and (len(self.problems) >= 10 or self.count >= 200)
        return is_enough and 20 * self.right <= self.count <= 2 * self.suspect

    def describe(self) -> str:
        return f"Of the first {self.count} replies, {self.right} count as right.\n{self.examples()}"

    def examples(self) -> str:
        """A few wrong replies, each with its gold and what was read, and the likeliest cure."""
        shown = sorted(self.wrong.values(), key=lambda one: (one[3] is not None, not one[0]))[:SHOWN]
        lines = []
        for _, problem, reply, answer in shown:
            text = reply.text if len(reply.text) < 240 else f"{reply.text[:80]} ... {reply.text[-150:]}"
            read = "nothing" if answer is None else f"{answer!r:.80}"
            lines.append(f"  {problem.id}: the gold is {problem.answers[0]!r:.80}, and {read} was read in")
            lines.append(f"    {text!r}")
        return "\n".join([*lines, self._advice(*shown[0])]) if shown else ""

    def _advice(self, is_suspect: bool, problem: Problem, reply: Reply, answer: str | None) -> str:
        text = without_thinking(reply.text)
        if reply.cut_off:
            return "The replies are cut off: raise solver.max_tokens."
        if problem.kind == "choice" and "," in (chosen_letters(text, problem.choices) or ""):
            return "The replies give several options. If they are all needed, set data.kind=select_all."
        if is_suspect and isinstance(fields := fields_of(text), dict):
            return f"Name the field that holds the answer with answer.field. They are: {', '.join(map(str, fields))}."
        if re.search(r"\d,\d\d?(?!\d)", answer or text[-60:]) and not self.settings.decimal_comma:
            return "For decimal commas, set data.decimal_comma=true. answer.pattern says where the answer stands."
        if not is_suspect:
            return "Check that data.columns.answer names the golds. If other wordings are right too, set grader=judge."
        if problem.kind == "qa":
            return "For classes, set data.kind=label. Otherwise set answer.pattern, or grader=contains or judge."
        if problem.kind == "math" and not self.settings.flexible:
            return "grading=strict reads only a boxed answer: ask for one, or set grading=flexible."
        return (
            "Say where the answer stands with answer.pattern, as in 'answer.pattern=Ergebnis: (.+)', or set data.kind."
        )


def _holds_gold(problem: Problem, reply: Reply) -> bool:
    """A short gold turns up in any working, so it counts only at the end. A letter or a class never counts."""
    gold = problem.answers[0]
    text = reply.text if len(gold) > 3 else reply.text[-40:]
    pattern = re.escape(gold[:200]).replace(r"\.", "[.,]")
    return problem.kind in ("math", "qa") and bool(re.search(rf"(?i)(?<!\w){pattern}(?!\w)", text))
