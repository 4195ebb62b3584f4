"""Lists all stacks, and asks a server which one it is.

Help texts import this, so no stack's module may import a heavy library.
"""

from dataclasses import fields

from turntap.classify.stack_info import UNKNOWN_STACK, StackInfo
from turntap.classify.stack_rules import StackRules
from turntap.stacks.definition import Situation
from turntap.stacks.llama_cpp import LLAMA_CPP
from turntap.stacks.metadata import Ask, short_text
from turntap.stacks.ollama import OLLAMA
from turntap.stacks.sglang import SGLANG
from turntap.stacks.vllm import VLLM
from turntap.wire.json_values import as_count, as_object, as_objects, as_text
from turntap.wire.types import Json

PLAYBACK_FIELD = "turntap_stack"
"""In a playback's list of models, it holds what the recorded server said of itself."""

STACKS = {stack.name: stack for stack in (OLLAMA, LLAMA_CPP, VLLM, SGLANG)}
DEFAULT_STACK = OLLAMA
STACK_RULES = StackRules(list(STACKS.values()))


async def identify(ask: Ask, model: str) -> StackInfo:
    """Return what a server tells about itself and about one of its models, without generating a token."""
    listings = as_objects((await ask("/v1/models")).get("data"))
    own_listing = next((listing for listing in listings if listing.get("id") == model), {})
    listing = own_listing or next(iter(listings), {})  # some stacks answer to any name
    if recorded := as_object(listing.get(PLAYBACK_FIELD)):
        return _read_playback_field(recorded)
    # The owner comes first because SGLang imitates some of Ollama's routes.
    owner = as_text(listing.get("owned_by")).partition("-")[0]
    for stack in STACKS.values():
        if owner == stack.owned_by:
            return await stack.identify(ask, model, listing) or StackInfo(name=stack.name)
    for stack in STACKS.values():
        if stack.has_unique_routes and (info := await stack.identify(ask, model, listing)):
            return info
    return StackInfo(context_size=as_count(own_listing.get("max_model_len")))


def has_built_in_parser(info: StackInfo) -> bool:
    """Return whether the model names a parser that reads its output even where the request has no tools."""
    stack = STACKS.get(info.name)
    return bool(stack and not stack.parser and info.tool_parser)


def may_have_built_in_parser(info: StackInfo | None) -> bool:
    """Return False only for a stack whose parsers are known to run only where the request has tools."""
    stack = STACKS.get(info.name) if info else None
    return stack is None or Situation.BUILT_IN_PARSER in stack.fixes_by_situation


def _read_playback_field(recorded: Json) -> StackInfo:
    values: Json = {field.name: short_text(recorded.get(field.name)) for field in fields(StackInfo)}
    values["name"] = values["name"] or UNKNOWN_STACK
    for name in (field.name for field in fields(StackInfo) if field.type == bool | None):
        values[name] = recorded[name] if isinstance(recorded.get(name), bool) else None
    values["context_size"] = as_count(recorded.get("context_size"))
    values["trained_context"] = as_count(recorded.get("trained_context"))
    values["slots"] = as_count(recorded.get("slots"))
    return StackInfo(**values)
