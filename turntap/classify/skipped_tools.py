"""Tells which of a request's tools a stack is known to leave out of the prompt, whatever the template."""

from collections.abc import Callable

from turntap.classify.stack_rules import SkippedTools, StackProfile, ToolGroup, parse_release
from turntap.wire.types import Request, Tool

IS_IN_GROUP: dict[ToolGroup, Callable[[Tool], bool]] = {
    ToolGroup.NOT_FUNCTIONS: lambda tool: tool.kind != "function" or bool(tool.namespace),
    ToolGroup.IN_NAMESPACES: lambda tool: bool(tool.namespace),
    ToolGroup.IN_MESSAGES: lambda tool: tool.in_history,
}
_HOSTED_TOOLS = ("web_search", "file_search", "code_interpreter", "image_generation", "mcp")


def is_hosted(tool: Tool) -> bool:
    """Whether it is offered to any server in case that runs it, and so is none of the harness's own tools."""
    return tool.kind.startswith(_HOSTED_TOOLS)


def applies_to_version(rule: SkippedTools, version: str | None) -> bool:
    if not rule.before:
        return True
    release = parse_release(version)
    return release is not None and release < rule.before


def skipped_tools(stack: StackProfile, version: str | None, request: Request) -> list[Tool]:
    rules = [
        rule for rule in stack.skips_tools if rule.api == request.api and applies_to_version(rule, version)
    ]
    return [tool for tool in request.tools if any(IS_IN_GROUP[rule.group](tool) for rule in rules)]
