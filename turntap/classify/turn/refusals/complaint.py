"""Reduces a server's error message to its own words, without the template's source or the echoed request."""

import re
from collections.abc import Collection
from typing import NamedTuple

from turntap.wire.types import Request

_MAX_MESSAGE = 1500
_MAX_FIELD_ERRORS = 20_000  # characters; a validator lists each branch of a union, with the input
_FIELD_ERROR = re.compile(r"""['"]loc['"]: ?(\([^{}]{0,400}?\),|\[[^{}]{0,400}?\],|'[^']{0,400}')""")
_FIELD_INPUT = re.compile(r"""['"]input['"]: ?['"](\w{1,20})['"]""")
_LAST_NAME = re.compile(r"(\w+)\W*$")
_TEMPLATE_SOURCE = re.compile(r"while executing .*\berror: | at row \d+, column \d+.*", re.DOTALL)


class Complaint(NamedTuple):
    """What a server says of a request, in lower case."""

    words: str
    whole: str  # with any source that it quotes
    fields: Collection[str] = ()  # those that a validator lists as wrong


def read_complaint(message: str, sent: Request) -> Complaint:
    text = message[:_MAX_FIELD_ERRORS]
    if sent.model and not sent.model.isalpha():  # a name such as llava-vision:7b may hold any word
        text = text.replace(sent.model[:200], "model")
    text = text.lower()
    if places := _FIELD_ERROR.findall(text):
        fields = {found[1] for place in places if (found := _LAST_NAME.search(place[-40:]))}
        words = _describe_field_errors(text, places, fields)
        return Complaint(words, words, fields)
    text = text[:_MAX_MESSAGE]
    return Complaint(_TEMPLATE_SOURCE.sub("", text), text)


def _describe_field_errors(text: str, places: list[str], fields: set[str]) -> str:
    """Sum up Pydantic's errors. They name every role and content type that it tried, whatever was wrong."""
    if fields == {"role"} and (role := _FIELD_INPUT.search(text)):
        return f"unknown role {role[1]}"
    if "arguments" in fields or any("content" in place and "'input')" in place for place in places):
        return "arguments are of the wrong type"
    return "invalid parameter"
