"""The prompt that is used when the user gives none. A change to its wording makes every cached reply miss."""

from generation.problems.problem import Kind, Problem

INSTRUCTIONS = {
    "math": "Solve this problem step by step. Finish with the final answer, inside \\boxed{}.",
    "qa": "Answer this question with a name, a date or a few words, and nothing else.",
    "choice": "Answer this question with the letter of the best option, and nothing else.",
}
HEADINGS = {"math": "Problem", "qa": "Question", "choice": "Question"}
SAME_THING = "The rewordings after it ask the same thing. Use them where they make it clearer."
# Apart from the three above, whose hash is in every export.
LEAD_IN = "Here are some rewordings of a problem, which may make it clearer."
CLOSED_INSTRUCTIONS = {
    "label": "Answer with exactly one of these labels, and nothing else: {classes}.",
    "select_all": "Answer this question with the letters of all the right options, and nothing else.",
}
# What {prompt} stands for in a variant. Unlike INSTRUCTIONS, these leave it to the variant whether to reason.
OPEN_TEMPLATES = {
    "math": "{problem}\n\nFinish with the final answer, inside \\boxed{}.",
    "qa": "{problem}\n\nFinish with 'Final answer:' and a name, a date or a few words.",
    "choice": "{problem}\n\nFinish with 'Final answer:' and the letter of the best option.",
    "label": "{problem}\n\nFinish with 'Final answer:' and exactly one of these labels: {classes}.",
    "select_all": "{problem}\n\nFinish with 'Final answer:' and the letters of all the right options.",
}


def built_in_template(kind: Kind, version: int, *, has_rewordings: bool) -> str:
    """The versions differ only where there are rewordings. Version 1 ends on them, and version 2 on the problem."""
    instruction, problem = (INSTRUCTIONS | CLOSED_INSTRUCTIONS)[kind], f"{HEADINGS.get(kind, 'Question')}: {{problem}}"
    if has_rewordings and version > 1:
        return f"{LEAD_IN}\n\n{{rewordings}}\n\n{instruction}\n\n{problem}"
    return instruction + f" {SAME_THING}" * has_rewordings + f"\n\n{problem}"


def ideal_reply(problem: Problem) -> str:
    """The gold answer, in the form that the built-in prompt asks for."""
    return f"\\boxed{{{problem.answers[0]}}}" if problem.kind == "math" else problem.answers[0]
