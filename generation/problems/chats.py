"""Reads a problem that is stored as a list of chat messages."""

from typing import Any, NamedTuple

from configs import UserError
from generation.problems.rows import Row, parse_cell

_ROLES = {"human": "user", "gpt": "assistant", "model": "assistant"}


class Chat(NamedTuple):
    question: Any
    reply: Any  # the assistant's message after the question, if there is one
    has_more: bool  # whether a system message or an earlier turn was left out


def read_chat(row: Row, value: Any) -> Chat | None:
    """The last thing that the user asked, or None if the cell is no list of messages."""
    if isinstance(value, str) and value[0] == "[" and "role" in value:
        value = parse_cell(value)
    if not isinstance(value, list) or not all(isinstance(one, dict) and {"role", "from"} & set(one) for one in value):
        return None
    turns = [(_role(message), _content(row, message)) for message in value]
    asking = [n for n, (role, _) in enumerate(turns) if role == "user"]
    # Some files put the whole question into a system message.
    asking = asking or [n for n, (role, _) in enumerate(turns) if role != "assistant"]
    if not asking:
        return Chat(None, None, False)
    replies = [content for role, content in turns[asking[-1] :] if role == "assistant"]
    return Chat(turns[asking[-1]][1], replies[-1] if replies else None, asking[-1] > 0)


def _role(message: dict[str, Any]) -> str:
    role = str(message.get("role") or message.get("from")).lower()
    return _ROLES.get(role, role)


def _content(row: Row, message: dict[str, Any]) -> Any:
    content = message.get("content", message.get("value"))
    if not isinstance(content, list):
        return content
    if not all(isinstance(part, dict) and isinstance(part.get("text"), str) for part in content):
        raise UserError(f"{row.where}: a message holds something other than text, such as an image. Remove the row.")
    return "\n".join(part["text"] for part in content)
