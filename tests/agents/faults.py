"""The failures that the scripted stack can play, and the repair that each should get."""

from dataclasses import dataclass
from enum import Enum

# A gateway has no look-up routes, and passes on the error messages of the stack behind it.
OLLAMA, LLAMA_CPP, GATEWAY = "ollama", "llama.cpp", "gateway"
TOOL_USERS = ("opencode", "claude", "codex", "qwen", "cline")


@dataclass(frozen=True)
class About:
    title: str
    repair: str | None  # the code in `live_repairs`
    stack: str | None = None  # None: any
    agents: tuple[str, ...] = TOOL_USERS  # those whose requests can meet it


class Fault(Enum):
    # In a reply.
    CALL_IN_TEXT = About("call left in text", "call_from_text")
    CALL_IN_REASONING = About("call left in reasoning", "call_from_reasoning", GATEWAY)
    NAME_CASE = About("name in the wrong case", "name_corrected")
    NAME_DEBRIS = About("parser debris in a name", "name_corrected")
    NUMBER_AS_STRING = About('`"3"` for a number', "argument_corrected")
    PARSER_CRASH = About("parser crashes", "parser_bypassed", GATEWAY)
    CALL_SWALLOWED = About("parser swallows the call", "parser_bypassed", OLLAMA)
    QUOTED_CALL = About("call only quoted, and not to be run", None)
    SLOW_CALL = About("long call in text, written slowly", "call_from_text", agents=("codex",))

    # In reading a request.
    TOOLS_REFUSED = About("`tools` refused", "tools_in_prompt", OLLAMA)
    TOOLS_DROPPED = About("`tools` dropped", "tools_in_prompt", LLAMA_CPP)
    API_MISSING = About("no Messages or Responses", "translated_to_chat", GATEWAY, ("claude", "codex"))
    NAMESPACES_DROPPED = About("namespace tools dropped", "translated_to_chat", LLAMA_CPP, ("codex",))
    LATE_SYSTEM = About("late system message refused", "messages_folded", LLAMA_CPP, ("claude", "codex"))
    DEVELOPER_ROLE = About("`developer` role refused", "messages_folded", GATEWAY, ("codex",))
    ROLE_ORDER = About("order of roles refused", "messages_folded", GATEWAY, ("claude", "codex", "cline"))
    SCHEMA_KEYWORD = About("schema keyword refused", "schema_relaxed", GATEWAY)
    BROKEN_HISTORY = About(
        "broken call in the history refused", "history_call_replaced", LLAMA_CPP, ("codex",)
    )

    def __repr__(self):
        return self.name


SHOWN_BY_LOOK_UP = {Fault.TOOLS_REFUSED, Fault.TOOLS_DROPPED, Fault.NAMESPACES_DROPPED}
"""turntap can know of these before its first request, so under `--repair` they may never happen."""


@dataclass(frozen=True)
class Scenario:
    """The failures of one session."""

    throughout: tuple[Fault, ...] = ()
    by_step: tuple[Fault, ...] = ()  # each on one step of the task, which then has as many

    @property
    def faults(self):
        return (*self.by_step, *self.throughout)

    @property
    def stack(self):
        (stack,) = {fault.value.stack for fault in self.faults} - {None} or {OLLAMA}
        return stack

    @property
    def steps(self):
        return max(2, len(self.by_step))

    def at(self, step):
        return {*self.throughout, *self.by_step[step : step + 1]}
