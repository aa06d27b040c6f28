"""The twelve paraphrase types of Han et al., in taxonomy order. The wording and examples are ours."""

from collections.abc import Iterable
from typing import NamedTuple

from configs.errors import UserError

EXAMPLE_PROBLEM = "A ferry carries 18 cars on each trip. Today it makes 7 trips. How many cars does it carry today?"


class ParaphraseType(NamedTuple):
    code: str
    name: str
    category: str
    description: str
    example: str
    example_of: str = EXAMPLE_PROBLEM


TYPES = {
    kind.code: kind
    for kind in (
        ParaphraseType(
            "MET",
            "Mathematical Expression Transformation",
            "Expression",
            "Write the quantities and formulas in another, equal notation, without working anything out.",
            "A ferry's load is 18 cars/trip, and today's trips = 7. What is today's total number of cars?",
        ),
        ParaphraseType(
            "TR",
            "Text Reduction",
            "Expression",
            "Cut every word that is not needed to find the answer.",
            "18 cars a trip, 7 trips. How many cars?",
        ),
        ParaphraseType(
            "TW",
            "Text Rewriting",
            "Expression",
            "Say the same in a clearly more formal, or more casual, voice.",
            "A ferry conveys 18 cars per crossing and completes 7 crossings today. "
            "What is the total number of cars conveyed?",
        ),
        ParaphraseType(
            "SOM",
            "Sentence Order Modification",
            "Expression",
            "Give the same statements in a different order.",
            "How many cars does a ferry carry today? It makes 7 trips today. On each trip it carries 18 cars.",
        ),
        ParaphraseType(
            "SM",
            "Sentence Merging",
            "Expression",
            "Join the sentences into one that reads naturally.",
            "If a ferry that carries 18 cars on each trip makes 7 trips today, how many cars does it carry?",
        ),
        ParaphraseType(
            "MR",
            "Metaphorical Representation",
            "Expression",
            "Tell it through a comparison or an image that makes it easy to picture.",
            "Picture a ferry as a spoon that lifts 18 cars in each scoop. How many cars does it lift in 7 scoops?",
        ),
        ParaphraseType(
            "ST",
            "Syntactic Transformation",
            "Expression",
            "Keep the words, but build the sentences differently, for instance in the passive.",
            "On each trip, 18 cars are carried by a ferry. Today 7 trips are made. How many cars are carried today?",
        ),
        ParaphraseType(
            "OS",
            "Object Substitution",
            "Object",
            "Swap the people and things for others. Every number and relation stays as it is.",
            "A barge carries 18 crates on each trip. Today it makes 7 trips. How many crates does it carry today?",
        ),
        ParaphraseType(
            "VR",
            "Variable Renaming",
            "Object",
            "Give the variables new names, or give letters to quantities that have none.",
            "A ferry carries c = 18 cars on each trip and makes t = 7 trips. What is N, the number of cars carried?",
        ),
        ParaphraseType(
            "CR",
            "Contextual Rewriting",
            "Object",
            "Move it to another setting in which the same reasoning applies.",
            "A cinema seats 18 people at each showing. Today it has 7 showings. How many people does it seat today?",
        ),
        ParaphraseType(
            "SBS",
            "Step-by-Step Breakdown",
            "Structural",
            "Turn it into short numbered tasks that lead to the question. Leave every task undone.",
            "Step 1: Note that a ferry carries 18 cars on each trip. Step 2: Note that it makes 7 trips today. "
            "Step 3: How many cars does it carry over all those trips?",
        ),
        ParaphraseType(
            "IS",
            "Information Segmentation",
            "Structural",
            "Split it into very short sentences with one fact in each.",
            "There is a ferry. It carries cars. Each trip takes 18 cars. It makes 7 trips today. "
            "How many cars does it carry today?",
        ),
    )
}
CODES = tuple(TYPES)
ORIGINAL = "original"
# Han et al.'s best five for Llama 3.1-8B on MATH-500. The others follow in taxonomy order.
PAPER_RANKING = tuple(dict.fromkeys(("SBS", "TW", "TR", "ST", "MET", *CODES)))


def type_code(text: str, where: str) -> str:
    """The code for a code or a full name, in any letter case."""
    wanted = text.strip().casefold()
    for kind in TYPES.values():
        if wanted in (kind.code.casefold(), kind.name.casefold()):
            return kind.code
    raise UserError(f"{where}: {text!r} is no paraphrase type. Use one of: {', '.join(CODES)}.")


def in_taxonomy_order(codes: Iterable[str]) -> list[str]:
    return sorted(set(codes), key=CODES.index)
