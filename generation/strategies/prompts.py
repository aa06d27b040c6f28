"""What the solver is asked."""

import string
from collections.abc import Sequence

from generation.llm.chat import Message, assistant_turn, user_turn
from generation.paraphrasing.paraphrase import Paraphrase
from generation.paraphrasing.types import TYPES
from generation.problems.problem import Problem

INSTRUCTIONS = {
    "math": "Solve this problem step by step. Finish with the final answer, inside \\boxed{}.",
    "qa": "Answer this question with a name, a date or a few words, and nothing else.",
    "choice": "Answer this question with the letter of the best option, and nothing else.",
}
HEADINGS = {"math": "Problem", "qa": "Question", "choice": "Question"}
SAME_THING = "The rewordings after it ask the same thing. Use them where they make it clearer."


def solver_prompt(problem: Problem, text: str, rewordings: Sequence[Paraphrase] = ()) -> str:
    """The plain prompt, or with rewordings the augmented one. Both ask for the answer in the same words."""
    instruction = INSTRUCTIONS[problem.kind]
    parts = [
        f"{instruction} {SAME_THING}" if rewordings else instruction,
        f"{HEADINGS[problem.kind]}: {text}",
    ]
    for number, rewording in enumerate(rewordings, 1):
        label = f" ({TYPES[rewording.type].name})" if rewording.type in TYPES else ""
        parts.append(f"Rewording {number}{label}: {rewording.text}")
    if problem.choices:
        options = zip(string.ascii_uppercase, problem.choices, strict=False)
        parts.append("\n".join(f"{letter}. {choice}" for letter, choice in options))
    return "\n\n".join(parts)


def ideal_reply(problem: Problem) -> str:
    """The gold answer, in the form that the prompt asks for."""
    return f"\\boxed{{{problem.answers[0]}}}" if problem.kind == "math" else problem.answers[0]


def solved_turns(examples: Sequence[Problem]) -> list[Message]:
    pairs = ((user_turn(solver_prompt(one, one.text)), assistant_turn(ideal_reply(one))) for one in examples)
    return [turn for pair in pairs for turn in pair]
