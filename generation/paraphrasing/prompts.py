"""What the paraphraser and its judge are asked. A change to this wording makes their cached replies miss."""

from collections.abc import Sequence

from generation.llm.chat import Message, assistant_turn, user_turn
from generation.tasks.variants import Variant


def paraphrase_prompt(text: str, variant: Variant, earlier: Sequence[str]) -> list[Message]:
    """The example goes in as chat turns, which keeps small models from solving the problem instead."""
    rules = (
        "You reword problems and never solve them. Keep every number, any [asy] figure, and the question, "
        f"so that the answer stays the same. Reply with the new wording alone.\n{variant.label}: {variant.rewrite}"
    )
    example = [user_turn(f"Reword: {variant.example_of}"), assistant_turn(variant.example)] if variant.example else []
    avoid = "".join(f"\n\nDo not repeat this wording: {wording}" for wording in earlier)
    return [{"role": "system", "content": rules}, *example, user_turn(f"Reword: {text}{avoid}")]


def judge_prompt(original: str, paraphrase: str, variant: Variant) -> list[Message]:
    return [
        user_turn(
            "Check a paraphrase of a problem. Do not solve it.\n\n"
            f"Original:\n{original}\n\nParaphrase:\n{paraphrase}\n\n"
            f"Technique asked for: {variant.label}. {variant.rewrite}\n\n"
            "Reply in exactly these three lines:\n"
            "Reason: one sentence\n"
            "Consistent: yes if the paraphrase asks the same thing and has the same answer, else no\n"
            "Technique: yes if it uses the technique asked for, else no"
        )
    ]
