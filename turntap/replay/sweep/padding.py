"""Longer names and descriptions that say no more about what a tool does."""

from dataclasses import replace
from itertools import cycle
from random import Random

from turntap.wire.types import Tool

_NOTES = (
    "The result is a JSON object.",
    "Calls are logged for thirty days.",
    "Unknown parameters are ignored.",
    "It usually finishes within two seconds.",
    "Text is encoded as UTF-8 in both directions.",
    "The caller's permissions apply to everything that it touches.",
    "On failure the result holds an error code and a short explanation.",
    "Each workspace may make sixty calls a minute.",
    "Optional parameters take their defaults from the workspace's settings.",
    "Every result carries a request identifier for tracing.",
    "Leading and trailing spaces in values are removed.",
    "Parameter names are case-sensitive.",
    "This is the stable version of the interface.",
    "Later versions may add fields to the result.",
    "Authentication is handled by the host application.",
    "A busy backend answers with the number of seconds to wait.",
    "Results larger than one megabyte are shortened.",
    "The sandbox and production behave alike.",
)
_NAMESPACES = "mcp v2 api hub core prod main tools shared public plugin service gateway platform workspace"


def padded(tool: Tool, name_length: int, description_length: int) -> Tool:
    """Up to those lengths in characters, by whole words and sentences. Nothing is ever cut."""
    random = Random(tool.name)  # so a tool reads the same in every request
    prefix, words = "", _NAMESPACES.split()
    for word in random.sample(words, len(words)):
        if len(f"{prefix}{word}__{tool.name}") <= name_length:
            prefix += f"{word}_"
    description = tool.description
    for note in cycle(random.sample(_NOTES, len(_NOTES))):
        if len(description) + len(note) >= description_length:
            break
        description = f"{description} {note}".lstrip()
    return replace(tool, name=f"{prefix}_{tool.name}" if prefix else tool.name, description=description)
