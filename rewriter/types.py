"""PEARL's twenty paraphrase types, after Wahle et al. (2023). The wording and examples are ours."""

from generation.llm.chat import Message, user_turn
from generation.paraphrasing.prompts import paraphrase_prompt
from generation.paraphrasing.types import ParaphraseType

QUESTION = "who built the bridge that opened in lisbon in 1966?"
# Category, code, what to do, and QUESTION with that done.
_TABLE = """
Morphology | inflection | change a tense or a number | who has built the bridge that opened in lisbon in 1966?
Morphology | modal_verb | add or change a modal verb | who would have built the bridge that opened in lisbon in 1966?
Morphology | derivation | turn a verb into a noun, or the reverse | who was the builder of the bridge that opened in lisbon in 1966?
Lexicon | spelling | correct or change the spelling | who built the bridge that opened in Lisboa in 1966?
Lexicon | format | change capitals or formatting | Who built the bridge that opened in Lisbon in 1966?
Lexicon | same_polarity | replace words with synonyms | who constructed the bridge that was inaugurated in lisbon in 1966?
Lexico-syntactic | converse | state a relation from its other side | from whom did lisbon get the bridge that opened in 1966?
Lexico-syntactic | opposite_polarity | use the negation of an opposite | who built the bridge in lisbon that was no longer closed in 1966?
Lexico-syntactic | synthetic_analytic | say in several words what one word says, or the reverse | who did the building work on lisbon's bridge that opened in 1966?
Syntax | coordination | join or split clauses with "and" | a bridge opened in lisbon in 1966, and who built it?
Syntax | diathesis | switch between active and passive | by whom was the bridge that opened in lisbon in 1966 built?
Syntax | ellipsis | leave out words that are understood | who built the bridge opened in lisbon, 1966?
Syntax | negation_switching | move or add a negation that keeps the meaning | who built the bridge that did not open in lisbon until 1966?
Syntax | subordination | change how clauses are nested | when a bridge opened in lisbon in 1966, who had built it?
Discourse | indirect_style | switch between a direct and an indirect question | tell me who built the bridge that opened in lisbon in 1966.
Discourse | punctuation | change the punctuation | who built the bridge that opened in lisbon (in 1966)?
Discourse | structure | rebuild it as other sentences | a bridge opened in lisbon in 1966. who built it?
Other | addition_deletion | add or delete words that change nothing | who exactly built the bridge that opened in the city of lisbon in 1966?
Other | order | change the order of words | in lisbon, who built the bridge that opened in 1966?
Other | semantic | say the same in quite other words | which builder is behind lisbon's bridge of 1966?
"""
TYPES = {
    code: ParaphraseType(code, code.replace("_", " ").capitalize(), category, description, example, QUESTION)
    for category, code, description, example in (line.split(" | ") for line in _TABLE.strip().splitlines())
}
UNTYPED = ParaphraseType("untyped", "Any", "", "say it in other words", TYPES["semantic"].example, QUESTION)


def chat_prompt(text: str, kind: ParaphraseType, earlier: list[str]) -> list[Message]:
    """Without the earlier wordings: avoiding them would steer the untyped ablation too."""
    return paraphrase_prompt(text, kind, [])


def editor_prompt(text: str, kind: ParaphraseType, earlier: list[str]) -> list[Message]:
    """Editors such as CoEdIT take one line: the task, a colon and the text."""
    return [user_turn(f"Paraphrase this, and {kind.description.rstrip('.')}: {text}")]
