"""Writes a rewritten request's settings as its stack reads them, and lists those that it cannot take as lost."""

from turntap.classify.stack_info import StackInfo
from turntap.stacks.definition import ChatFields
from turntap.stacks.registry import STACKS
from turntap.wire.apis.translation import Translation
from turntap.wire.json_values import as_object, as_objects, as_text
from turntap.wire.types import Api, Request

_TRANSLATED_REASONING = "reasoning_content"
_NO_EFFORT = "none"
_DEFAULT_EFFORT_OF_MESSAGES = "high"


def spell_for_stack(chat: Translation, original: Request, stack: StackInfo | None) -> None:
    """Edit a request that was translated to chat completions."""
    profile = STACKS.get(stack.name) if stack else None
    if stack is None or profile is None:
        # Claude Code always sends this level, which asks for nothing, and the server may be one that refuses it.
        if original.api is Api.MESSAGES and chat.body.get("reasoning_effort") == _DEFAULT_EFFORT_OF_MESSAGES:
            del chat.body["reasoning_effort"]
        return
    for rule in profile.ignores_reasoning:
        may_apply = rule.applies_to(Api.CHAT, stack.version) if stack.release else not rule.since
        if (rule.api, rule.field) == (Api.CHAT, _TRANSLATED_REASONING) and may_apply:
            chat.body["messages"] = [
                {rule.instead if key == rule.field else key: value for key, value in entry.items()}
                for entry in as_objects(chat.body["messages"])
            ]
    if profile.chat_fields:
        _spell_thinking(chat, profile.chat_fields, stack)
        for name in profile.chat_fields.unread:
            if chat.body.pop(name, None) is not None:
                chat.lost.append(name)


def _spell_thinking(chat: Translation, fields: ChatFields, stack: StackInfo) -> None:
    """Say it all by `reasoning_effort`. Without that, a model thinks if it can."""
    variables = dict(as_object(chat.body.pop("chat_template_kwargs", None)))
    effort = as_text(chat.body.pop("reasoning_effort", None))
    if variables.pop("enable_thinking", None) is False:
        effort = _NO_EFFORT
    chat.lost.extend(f"chat_template_kwargs.{name}" for name in variables)
    if effort and (stack.can_think or (effort == _NO_EFFORT and stack.can_think is None)):
        chat.body["reasoning_effort"] = fields.nearest_efforts.get(effort, effort)
    elif effort and effort != _NO_EFFORT:
        chat.lost.append("reasoning_effort")


def drop_thinking(request: Translation) -> None:
    """Take out what asks for thinking, from chat completions or Ollama's chat, for a model that cannot think."""
    for name in ("reasoning_effort", "reasoning", "think"):
        if request.body.get(name) not in (None, False, _NO_EFFORT):
            del request.body[name]
            request.lost.append(name)
