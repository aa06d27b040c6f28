"""Keeps keys out of all that is stored or shown: fields that hold one are left out, and a key's text is masked."""

import json
import os
import re
from collections.abc import Iterable, Iterator, Mapping
from typing import Any

SHORTEST = 8  # a shorter key, such as EMPTY, guards nothing, and masking it would damage other text
_SECRET = (
    r"(?:.*[_-])?(?:(?:api)?key|secret|password|auth|authorization|credentials?|headers?)"
    r"|(?:(?:.*[_-])?(?:access|auth|api|hf|bearer|session)[_-]?)?token"
)
_SECRET_FIELD = re.compile(_SECRET, re.IGNORECASE)
# Beside those, the fields of a request that hold an address, or code for the server to run.
_PRIVATE_FIELD = re.compile(
    rf"{_SECRET}|(?:.*[_-])?(?:url|api_base|endpoint)|chat_template|logits_processors|messages", re.IGNORECASE
)
_ADDRESS = re.compile(r"\s*\w+://")
_known: list[str] = []


def remember_keys(roles: Iterable[Any]) -> None:
    """Notes the keys that these roles send, for `masked`."""
    found = {key for role in roles for key in (os.environ.get(role.api_key_env, ""), *_keys_in(role.extra_body))}
    spellings = {one for key in found for word in key.split() for one in (word, json.dumps(word)[1:-1])}
    _known[:] = sorted({*_known, *(one for one in spellings if len(one) >= SHORTEST)}, key=len, reverse=True)


def masked(text: str) -> str:
    for key in _known:
        text = text.replace(key, "[key]")
    return text


def _keys_in(value: Any, is_secret: bool = False) -> Iterator[str]:
    if isinstance(value, dict):
        for name, inner in value.items():
            yield from _keys_in(inner, is_secret or bool(_SECRET_FIELD.fullmatch(str(name))))
    elif isinstance(value, list):
        yield from (key for inner in value for key in _keys_in(inner, is_secret))
    elif isinstance(value, str) and (is_secret or (_ADDRESS.match(value) and re.search("[@?]", value))):
        yield value


def public_settings(settings: Any) -> Any:
    """A run's settings as they may be stored or sent: each `extra_body` in them has only its public fields."""
    if isinstance(settings, list):
        return [public_settings(one) for one in settings]
    if not isinstance(settings, dict):
        return settings
    return {
        key: public_fields(value) if key == "extra_body" and isinstance(value, dict) else public_settings(value)
        for key, value in settings.items()
    }


def public_fields(body: Any, private: re.Pattern[str] = _PRIVATE_FIELD) -> Any:
    """A request's `extra_body` without the fields, at any depth, that must not travel."""

    def may_travel(value: Any) -> bool:
        is_address = isinstance(value, str) and _ADDRESS.match(value)
        return not (is_address and (private is _PRIVATE_FIELD or any(_keys_in(value))))

    if isinstance(body, list):
        return [public_fields(inner, private) for inner in body if may_travel(inner)]
    if not isinstance(body, Mapping):
        return body
    kept = {key: value for key, value in body.items() if not private.fullmatch(str(key)) and may_travel(value)}
    return {key: public_fields(value, private) for key, value in kept.items()}


def without_keys(body: Mapping[str, Any]) -> dict[str, Any]:
    """As `public_fields`, but with the addresses and templates that a command of the user's own may show."""
    return public_fields(body, _SECRET_FIELD)
