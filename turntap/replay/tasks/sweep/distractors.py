"""Tools that are plausible, and wrong for the question."""

import re
import tomllib
from collections.abc import Iterable, Iterator
from dataclasses import replace
from functools import cache
from importlib.resources import files
from itertools import cycle
from random import Random
from typing import NamedTuple

from turntap.wire.types import Json, Tool


class Distractor(NamedTuple):
    tool: Tool
    topic: frozenset[str] = frozenset()  # a case that uses one of these words does not get the tool


_ID = "{key}_id: string: Identifier of the {noun}"
_FIELDS = "fields"  # stands for the subject's own

# Verbs to choose from, descriptions to choose from, parameters, and how many of those are required.
_EVERYDAY = (
    (
        ("get", "fetch", "read"),
        ("Return one {noun} from the {system}.", "Load the details of a single {noun} by its identifier."),
        (_ID,),
        1,
    ),
    (
        ("list", "browse"),
        ("Page through the {noun} entries in the {system}.", "List {noun} entries, the newest first."),
        ("limit: integer: Entries per page", "cursor: string: Where the last page ended"),
        0,
    ),
    (
        ("create", "add", "register"),
        ("Add a new {noun} to the {system}.", "Create one {noun} and return its identifier."),
        (_FIELDS,),
        2,
    ),
    (
        ("update", "edit", "modify"),
        ("Change an existing {noun}. Fields left out stay as they are.", "Edit one {noun} in the {system}."),
        (_ID, _FIELDS),
        1,
    ),
    (
        ("delete", "remove"),
        ("Remove one {noun} from the {system} for good.", "Delete the given {noun}. This cannot be undone."),
        (_ID, "confirm: boolean: Must be true"),
        2,
    ),
    (
        ("search", "find", "query"),
        ("Search the {system} for matching {noun} entries.", "Find {noun} entries by keyword."),
        ("keywords: string: Words to look for", "changed_after: date: Ignore older entries"),
        1,
    ),
    (
        ("export", "download"),
        (
            "Write {noun} entries from the {system} to a file.",
            "Produce a file of {noun} entries for auditors.",
        ),
        ("file_type: csv|xlsx|json: Kind of file", "ids: list: Only these entries"),
        1,
    ),
    (
        ("annotate", "comment_on"),
        ("Attach an internal remark to one {noun}.", "Leave a comment on the given {noun} in the {system}."),
        (_ID, "remark: string: Plain text"),
        2,
    ),
)
_KINDS: dict[str, Json] = {
    "date": {"type": "string", "format": "date"},
    "list": {"type": "array", "items": {"type": "string"}},
}
_WORD = re.compile(r"[A-Z]?[a-z]+|[A-Z]+(?![a-z])")


def generate_distractors(seed: str) -> list[Distractor]:
    """All of them, in the table's order. The seed chooses verbs and wordings."""
    random = Random(seed)
    return [each for key, subject in _subjects().items() for each in _about(key, subject, random)]


def topic_words(texts: Iterable[str]) -> frozenset[str]:
    """Names in any case come apart, and a plural is its singular."""
    return frozenset(word.lower().removesuffix("s") for text in texts for word in _WORD.findall(text))


@cache
def _subjects() -> dict[str, Json]:
    return tomllib.loads(files(__package__).joinpath("subjects.toml").read_text("utf-8"))


def _about(key: str, subject: Json, random: Random) -> Iterator[Distractor]:
    blanks = {"key": key, "noun": key.replace("_", " "), "system": subject["system"]}
    topic = topic_words([key, subject["near"]])
    # As in a catalogue put together from several servers, each has its own way to name.
    naming = random.choice(["{verb}_{key}", "{verb}_{key}", "{key}_{verb}"])

    def made(verb: str, description: str, fields: Iterable[str], required: int) -> Distractor:
        properties = dict(_parameter(field.format(**blanks)) for field in fields)
        schema = {"type": "object", "properties": properties, "required": list(properties)[:required]}
        return Distractor(
            Tool(naming.format(verb=verb, key=key), description.format(**blanks), schema), topic
        )

    for verbs, descriptions, parameters, required in _EVERYDAY:
        fields = [
            field for each in parameters for field in (subject["fields"] if each == _FIELDS else [each])
        ]
        yield made(random.choice(verbs), random.choice(descriptions), fields, required)
    for verb, (description, field) in subject["actions"].items():
        yield made(verb, description, [_ID, field], 1)


def _parameter(field: str) -> tuple[str, Json]:
    name, kind, description = field.split(": ")
    schema = {"type": "string", "enum": kind.split("|")} if "|" in kind else _KINDS.get(kind, {"type": kind})
    return name, schema | {"description": description}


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


def pad_tool(tool: Tool, name_length: int, description_length: int) -> Tool:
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
