"""Generates distractors, which are plausible tools that are wrong for the question, and pads tools to a length."""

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

_ID_FIELD = "{key}_id: string: Identifier of the {noun}"
_KINDS: dict[str, Json] = {
    "date": {"type": "string", "format": "date"},
    "list": {"type": "array", "items": {"type": "string"}},
}
_WORD = re.compile(r"[A-Z]?[a-z]+|[A-Z]+(?![a-z])")


class Distractor(NamedTuple):
    """A tool to list beside the right one."""

    tool: Tool
    topic: frozenset[str] = frozenset()  # a case that uses one of these words does not get the tool


def generate_distractors(seed: str) -> list[Distractor]:
    """Return all the distractors, in the order of subjects.toml. The seed chooses verbs and descriptions."""
    random, subjects = Random(seed), _load_table("subjects.toml")
    return [each for key, subject in subjects.items() for each in _generate_subject(key, subject, random)]


def topic_words(texts: Iterable[str]) -> frozenset[str]:
    """Return the words of these texts, in lower case and the singular. camelCase and snake_case come apart."""
    return frozenset(word.lower().removesuffix("s") for text in texts for word in _WORD.findall(text))


def pad_tool(tool: Tool, name_length: int, description_length: int) -> Tool:
    """Lengthen a tool up to these numbers of characters, by whole words and sentences. Nothing is ever cut."""
    random = Random(tool.name)  # so a tool reads the same in every request
    templates = _load_table("templates.toml")
    namespaces, notes = templates["namespaces"].split(), templates["notes"]
    prefix, description = "", tool.description
    for word in random.sample(namespaces, len(namespaces)):
        if len(f"{prefix}{word}__{tool.name}") <= name_length:
            prefix += f"{word}_"
    for note in cycle(random.sample(notes, len(notes))):
        if len(description) + len(note) >= description_length:
            break
        description = f"{description} {note}".lstrip()
    return replace(tool, name=f"{prefix}_{tool.name}" if prefix else tool.name, description=description)


@cache
def _load_table(name: str) -> Json:
    return tomllib.loads(files(__package__).joinpath(name).read_text("utf-8"))


def _generate_subject(key: str, subject: Json, random: Random) -> Iterator[Distractor]:
    blanks = {"key": key, "noun": key.replace("_", " "), "system": subject["system"]}
    topic = topic_words([key, subject["near"]])
    # As in a catalogue put together from several servers, each subject has its own way to name tools.
    naming = random.choice(["{verb}_{key}", "{verb}_{key}", "{key}_{verb}"])

    def build(verb: str, description: str, fields: Iterable[str], required: int) -> Distractor:
        properties = dict(_parse_field(field.format(**blanks)) for field in fields)
        schema = {"type": "object", "properties": properties, "required": list(properties)[:required]}
        name = naming.format(verb=verb, key=key)
        return Distractor(Tool(name, description.format(**blanks), schema), topic)

    placeholders = {"id": [_ID_FIELD], "fields": subject["fields"]}
    for tool in _load_table("templates.toml")["everyday"]:
        fields = [field for each in tool["parameters"] for field in placeholders.get(each, [each])]
        verb, description = random.choice(tool["verbs"]), random.choice(tool["descriptions"])
        yield build(verb, description, fields, tool["required"])
    for verb, (description, field) in subject["actions"].items():
        yield build(verb, description, [_ID_FIELD, field], 1)


def _parse_field(field: str) -> tuple[str, Json]:
    name, kind, description = field.split(": ")
    schema = {"type": "string", "enum": kind.split("|")} if "|" in kind else _KINDS.get(kind, {"type": kind})
    return name, schema | {"description": description}
