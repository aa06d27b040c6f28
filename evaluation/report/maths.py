"""Finds the LaTeX in a text and turns it into MathML trees that are safe to put on a page."""

import html
import re
from collections.abc import Iterator
from typing import Any
from xml.etree.ElementTree import Element

from latex2mathml.converter import convert_to_element

# (tag, attributes, *children), where a child is a tree or a text. The browser builds these node by
# node: latex2mathml's own markup leaves the inside of \text{} unescaped, so it is never parsed.
Tree = tuple[Any, ...]

MAX_LENGTH = 2000
MAX_DEPTH = 40
LEAVES = {"mi", "mn", "mo", "mtext", "mspace"}
GROUPS = {"math", "mrow", "mstyle", "msqrt", "menclose", "mpadded", "mphantom", "mtable", "mtr", "mtd"}
ARITY = dict.fromkeys(["mfrac", "mroot", "msub", "msup", "mover", "munder"], 2)
ARITY |= {"msubsup": 3, "munderover": 3}
ATTRIBUTE = re.compile(
    r"(accent|accentunder|displaystyle|fence|largeop|movablelimits|stretchy)=(true|false)"
    r"|(columnalign|form|linebreak|mathvariant|notation)=[a-z -]+|display=block|scriptlevel=[012]"
    r"|(linethickness|lspace|maxsize|minsize|rspace|width)=\d(\.\d+)?(em|ex|pt|px)?"
)
# These copy their arguments, so a short formula could grow exponentially.
EXPANDING = re.compile(r"\\(?:(?:re)?newcommand|newenvironment|def|DeclareMathOperator|sideset)(?![a-zA-Z])")
ENTITY = re.compile(r"&#x[0-9A-Fa-f]{1,6};")

BRACED = r"\{(?:[^{}\\]|\\.)*+\}"
for _ in range(6):
    BRACED = rf"\{{(?:[^{{}}\\]|\\.|{BRACED})*+\}}"
# No body can hold its own opening mark or give back what it took, so unclosed marks cost linear time.
FORMULA = re.compile(
    rf"""
      \$\$ (?P<block_dollars> (?:[^$\\]|\\.)++ ) \$\$
    | \\\[ (?P<block_brackets> (?:[^\\]|\\[^][])++ ) \\\]
    | (?P<block_align> \\begin\{{align\*?\}} (?:(?!\\(?:begin|end)\{{align).)++ \\end\{{align\*?\}} )
    | \\\( (?P<parentheses> (?:[^\\]|\\[^()])++ ) \\\)
    | (?P<box> \\boxed{BRACED} )
    # Prices are told from formulas by the spaces beside the dollars and by what follows the second.
    | \$ (?!\s) (?P<tight> (?:[^$\\\n]|\\.|\n(?!\n))++ ) (?<!\s) \$ (?!\d)
    | \$ (?=[^$\n]*[\\^_=+]|[ ][a-zA-Z][ ]\$) (?P<spaced> (?:[^$\\\n]|\\.)++ ) \$ (?![\w\\]|[ ]\d)
    | \\[\\$]
    """,
    re.VERBOSE | re.DOTALL,
)


class Typesetter:
    """Converts each distinct formula once. That is slow, so it stops after `budget` characters of LaTeX."""

    def __init__(self, budget: int) -> None:
        self._budget = budget
        self._trees: dict[tuple[str, bool], Tree | None] = {}
        self.has_skipped = False

    def split(self, text: str) -> Iterator[str | Tree]:
        """The text as plain stretches and formulas. LaTeX that cannot be read stays as it was written."""
        start = 0
        for match in FORMULA.finditer(text) if "$" in text or "\\" in text else ():
            kind = match.lastgroup
            if kind and self._budget <= 0:
                self.has_skipped = True
                break
            if kind and (tree := self.convert(match[kind], kind.startswith("block"))):
                yield text[start : match.start()].replace(r"\$", "$")
                yield tree
                start = match.end()
        yield text[start:].replace(r"\$", "$")

    def convert(self, latex: str, block: bool = False) -> Tree | None:
        if (latex, block) not in self._trees and self._budget > 0:
            self._budget -= min(len(latex), MAX_LENGTH)
            self._trees[latex, block] = to_mathml(latex, block)
        return self._trees.get((latex, block))


def to_mathml(latex: str, block: bool = False) -> Tree | None:
    if len(latex) > MAX_LENGTH or EXPANDING.search(latex):
        return None
    latex = re.sub(r"(?<!\\)%", r"\\%", latex)  # a model means per cent, not a comment
    latex = re.sub(r"\{align(?:ed)?\}", "{align*}", latex)  # the one form set in columns without numbers
    try:
        return _allowed(convert_to_element(latex, display="block" if block else "inline"), 0)
    except Exception:  # bad LaTeX raises anything from StopIteration to RecursionError
        return None


def _allowed(element: Element, depth: int) -> Tree:
    tag, text = element.tag, element.text or ""
    is_whole = tag in LEAVES or tag in GROUPS or ARITY.get(tag) == len(element)
    is_unknown_command = tag == "mi" and text.startswith("\\")
    if not is_whole or is_unknown_command or depth > MAX_DEPTH:
        raise ValueError(tag)
    children = [_allowed(child, depth + 1) for child in element]
    if tag == "mrow" and len(children) == 1:
        return children[0]
    attributes = tuple(pair for pair in element.items() if ATTRIBUTE.fullmatch("=".join(pair)))
    if children:
        return (tag, attributes, *children)
    return (tag, attributes, ENTITY.sub(lambda entity: html.unescape(entity[0]), text))
