"""Detects calls that are invalid only by schema keywords that never reached the model."""

from collections.abc import Callable, Container, Iterator
from typing import Any, NamedTuple

from turntap.classify.catalogue import FindingCode
from turntap.classify.stack_rules import KeptKeywords, parse_release
from turntap.classify.turn.answer import Answer
from turntap.classify.turn.offered_tools import qualified_names
from turntap.classify.turn.schema.budget import Budget
from turntap.classify.turn.schema.document import SchemaDocument
from turntap.classify.turn.schema.patterns import PatternMatcher
from turntap.classify.turn.schema.result import Violation
from turntap.classify.turn.stated_rules import has_word, states_rule
from turntap.classify.turn.validation import ArgumentChecker
from turntap.classify.verdict import Finding
from turntap.text import json_text, one_line
from turntap.wire.json_values import as_object, as_objects, as_text
from turntap.wire.tools import find_schema_path, find_tool
from turntap.wire.types import JsonPath, Request, Tool, format_path

HiddenKeywords = Callable[[Tool], Container[JsonPath]]
"""Gives the paths, within a tool's schema, of the keywords that the model did not see."""

_MAX_CALLS = 16
# The model saw which arguments there are, so one that it makes up is its own fault.
_CLOSES_OBJECT = ("additionalProperties", "unevaluatedProperties")


class HiddenRule(NamedTuple):
    """A rule that a call breaks, and the keyword by whose loss the model did not see it."""

    tool: Tool
    keyword_path: JsonPath  # within the tool's schema
    violation: Violation

    def finding(self, request: Request, source: str, *, guess: bool) -> Finding:
        """`source` says how the loss is known, in words that the keyword follows."""
        (keyword, wanted, value), path = self.violation[:3], self.violation.path
        argument = f"`{format_path(path)}`" if path else "the input"
        evidence = (
            f"In the call of {one_line(self.tool.name)}, {one_line(argument)} is {one_line(json_text(value), 80)}, "
            f"which breaks `{keyword}`: {one_line(json_text(wanted), 80)}. {source} "
            f"`{one_line(str(self.keyword_path[-1]))}`, and no description states the rule."
        )
        where = format_path((*(find_schema_path(request.body, self.tool) or ()), *self.keyword_path))
        return Finding.new(FindingCode.SCHEMA_KEYWORD_DROPPED, evidence, guess=guess, where=where)


def detect_schema_keyword_dropped(answer: Answer) -> Finding | None:
    """Guess from what the stack is known to do. A channel other than the native one shows the whole schema."""
    kept = answer.profile and answer.profile.kept_keywords
    if not kept or not any(call.errors for call in answer.calls):
        return None
    if not answer.tools_in_field or answer.via_channel or answer.sent.model.endswith(kept.unless_model_ends):
        return None
    release = parse_release(answer.stack.version)
    rule = find_hidden_rule(answer, lambda tool: set(_dropped_keywords(tool.parameters, kept, release)))
    source = f"Before it makes the prompt, {answer.stack.name} removes"
    return rule and rule.finding(answer.sent, source, guess=True)


def find_hidden_rule(answer: Answer, hidden_in: HiddenKeywords) -> HiddenRule | None:
    """Return the first hidden rule that a call breaks, unless a call also breaks one that the model could see."""
    if answer.broken or answer.cut or not any(call.errors for call in answer.calls):
        return None
    first, checker, patterns = None, ArgumentChecker(), PatternMatcher(Budget())
    names = qualified_names(answer.reply, answer.sent.tools) or [call.name for call in answer.calls]
    invalid = [(name, call) for name, call in zip(names, answer.calls, strict=True) if call.errors]
    for name, call in invalid[:_MAX_CALLS]:
        tool = find_tool(answer.sent.tools, name)
        if tool is None or call.arguments is None:
            return None
        result = checker.check(tool.parameters, call.arguments)
        if result is None:
            continue
        hidden, document = hidden_in(tool), checker.document(tool.parameters)
        for violation in result.violations:
            path = _find_lost_keyword(violation, document, hidden)
            if path is None or (path[-1] in _CLOSES_OBJECT and violation.keyword in _CLOSES_OBJECT):
                return None
            texts = _words_seen(answer.sent, tool, violation, hidden)
            if any(states_rule(text, violation, patterns) for text in texts if text):
                return None
            first = first or HiddenRule(tool, path, violation)
    return first


def _find_lost_keyword(
    violation: Violation, document: SchemaDocument, hidden: Container[JsonPath]
) -> JsonPath | None:
    """Return the first hidden keyword on the way to a rule: a `$ref`, one that holds the rule, or the rule."""
    for schema, keyword in (*violation.references, (violation.schema, violation.keyword)):
        place = document.locate(schema)
        path = () if place is None else (*place, keyword)
        if lost := next((path[:end] for end in range(1, len(path) + 1) if path[:end] in hidden), None):
            return lost
    return None


def _dropped_keywords(
    schema: Any, kept: KeptKeywords, release: tuple[int, ...] | None, path: JsonPath = ()
) -> Iterator[JsonPath]:
    since = kept.in_arguments if path else kept.at_top
    for keyword, inner in as_object(schema).items():
        if keyword not in since or (release and release < since[keyword]):
            yield (*path, keyword)
        elif keyword in kept.filtered_within and type(inner) in (dict, list):
            for key, member in inner.items() if type(inner) is dict else enumerate(inner):
                yield from _dropped_keywords(member, kept, release, (*path, keyword, key))


def _words_seen(
    request: Request, tool: Tool, violation: Violation, hidden: Container[JsonPath]
) -> Iterator[str]:
    """Yield the descriptions on the way to the value, and other text that names its argument."""
    schema, path = tool.parameters, JsonPath()
    for key in violation.path:
        steps = ("items",) if type(key) is int else ("properties", key)
        if (*path, steps[0]) in hidden:
            break
        for step in steps:
            schema, path = as_object(schema.get(str(step))), (*path, step)
        if (*path, "description") not in hidden:
            yield as_text(schema.get("description"))
        if (*path, "anyOf") not in hidden:
            yield from (as_text(branch.get("description")) for branch in as_objects(schema.get("anyOf")))
    name = next((key for key in reversed(violation.path) if type(key) is str), tool.name)
    system = (message.text for message in request.messages[:2] if message.role == "system")
    for text in (tool.description, *system):
        if name in text:
            yield "\n".join(line for line in text.splitlines() if name in line and has_word(line, name))
    complaints = (message.text for message in request.messages[-1:] if message.role == "tool")
    yield from (text for text in complaints if name in text and has_word(text, name))
