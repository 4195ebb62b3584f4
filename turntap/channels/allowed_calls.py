"""Works out which calls a request allows, and words the instructions that tell a model so."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from turntap.channels.errors import ChannelError
from turntap.channels.wording import Wording, fill
from turntap.text import one_line
from turntap.wire.apis.translation import allowed_names
from turntap.wire.exact_numbers import write_spaced_json
from turntap.wire.json_values import as_object, as_objects, as_text
from turntap.wire.tools import SchemaReferences, chat_tool
from turntap.wire.types import Json, Request, Tool

_SHOWN_KEYWORDS = (
    *("default", "format", "pattern", "minimum", "maximum", "exclusiveMinimum", "exclusiveMaximum"),
    *("multipleOf", "minLength", "maxLength", "minItems", "maxItems", "uniqueItems"),
)


@dataclass(frozen=True)
class AllowedCalls:
    """What the model may do in its next reply."""

    tools: Sequence[Tool]  # those that may be called now
    required: bool  # it must make a call
    single: bool  # it may make at most one
    enveloped: bool  # it must write the envelope

    def instructions(self, wording: Wording) -> str:
        """Return the text that lists the tools and says how to call them."""
        if not self.tools:
            return wording.none
        schemas = (write_spaced_json(chat_tool(tool)["function"]) for tool in self.tools)
        outlines = ("\n".join(_ToolOutline(tool).lines()) for tool in self.tools)
        definitions = (write_spaced_json(chat_tool(tool)) for tool in self.tools)
        forms = {"tools": ("\n\n", outlines), "schemas": ("\n", schemas), "definitions": ("\n", definitions)}
        used = {key: gap.join(each) for key, (gap, each) in forms.items() if f"{{{key}}}" in wording.tools}
        listing = fill(wording.tools, **used)
        how_to_call = wording.json_calls if self.enveloped else wording.text_calls
        how_to_answer = wording.json_answer if self.enveloped else wording.text_answer
        steps = _join_lines(how_to_call, "" if self.required else how_to_answer, self.rules(wording))
        return f"{listing}\n\n{steps}"

    def rules(self, wording: Wording) -> str:
        """Return what `tool_choice` and `parallel_tool_calls` say, in words."""
        if not self.tools:
            return ""
        return _join_lines(wording.required if self.required else "", wording.single if self.single else "")


def find_allowed_calls(request: Request, tools: Sequence[Tool], forced: bool, envelope: bool) -> AllowedCalls:
    """Apply the request's `tool_choice` to `tools`. `forced` and `envelope` are the channel's traits."""
    names = {request.chosen_tool} if request.chosen_tool else allowed_names(request)
    if request.tool_choice == "none":
        names = set()
    allowed = [tool for tool in tools if names is None or tool.name in names]
    if request.chosen_tool and not allowed:
        chosen = one_line(request.chosen_tool)
        raise ChannelError(f"tool_choice names {chosen}, which is not among the tools. Offer it.")
    required = forced or request.tool_choice == "required"
    return AllowedCalls(allowed, required, not request.parallel_calls, envelope and bool(allowed))


def _join_lines(*lines: str) -> str:
    return "\n".join(filter(None, lines))


class _ToolOutline:
    """Describes a tool as an outline, which is shorter than its JSON Schema.

    It lists an object's fields once, however often it is referred to, so the outline stays linear.
    """

    def __init__(self, tool: Tool) -> None:
        self._tool = tool
        self._references = SchemaReferences(tool.parameters)
        self._described: dict[int, str] = {}  # by a schema's identity: the field under which it was described

    def lines(self) -> Iterator[str]:
        yield f"{self._tool.name}: {self._tool.description.strip()}".removesuffix(": ")
        objects: list[Json] = []
        self._describe_type(self._tool.parameters, "the arguments", objects)
        yield from self._list_fields(objects, "") if objects else ["It takes no arguments."]

    def _list_fields(self, objects: list[Json], indent: str) -> Iterator[str]:
        for schema in objects:
            listed = schema.get("required")
            required = set(map(as_text, listed)) if type(listed) is list else set()
            for name, member in schema["properties"].items():
                member = as_object(member)
                nested: list[Json] = []
                kind = self._describe_type(member, name, nested)
                facts = [kind, "required" if name in required else "optional"]
                member = self._follow_reference(member) | member
                shown = (key for key in _SHOWN_KEYWORDS if member.get(key) is not None)
                facts += (f"{key} {write_spaced_json(member[key])}" for key in shown)
                description = as_text(member.get("description")).strip()
                yield f"{indent}- {name} ({', '.join(facts)}): {description}".removesuffix(": ")
                yield from self._list_fields(nested, f"{indent}  ")

    def _follow_reference(self, schema: Json) -> Json:
        reference = as_text(schema.get("$ref"))
        return (self._references.resolve(reference) or {}) if reference else {}

    def _describe_type(self, schema: Json, field: str, objects: list[Json]) -> str:
        """Return a type in words, and add to `objects` those whose fields are yet to be listed."""
        if id(schema) in self._described:
            return f"same form as {self._described[id(schema)]}"
        values = [schema["const"]] if "const" in schema else schema.get("enum")
        if type(values) is list:
            return " or ".join(map(write_spaced_json, values))
        members = [each for key in ("anyOf", "oneOf", "allOf") for each in as_objects(schema.get(key))]
        members += filter(None, [self._follow_reference(schema)])
        items = schema.get("prefixItems") or schema.get("items")
        items = [items] if type(items) is dict else as_objects(items)
        has_fields = bool(as_object(schema.get("properties")))
        if members or items or has_fields:
            self._described[id(schema)] = field
        if has_fields:
            objects.append(schema)
        if members:
            types = [self._describe_type(member, field, objects) for member in members]
            return "object" if has_fields else " or ".join(dict.fromkeys(types))
        if items:
            types = [self._describe_type(item, f"an item of {field}", objects) for item in items]
            return "list of " + ", ".join(types)
        declared = schema.get("type")
        return " or ".join(map(as_text, declared if type(declared) is list else [declared])) or "any value"
