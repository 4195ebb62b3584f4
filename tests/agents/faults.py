"""The failures that the scripted stack can play, and the repair that each should get."""

from dataclasses import dataclass
from enum import Enum

OLLAMA, LLAMA_CPP, UNKNOWN_STACK = "ollama", "llama.cpp", "unknown"
TOOL_USERS = ("opencode", "claude", "codex", "qwen", "cline")


@dataclass(frozen=True)
class About:
    title: str
    repair: str | None  # the code in `live_repairs`
    stack: str = LLAMA_CPP
    agents: tuple[str, ...] = TOOL_USERS  # those whose requests can meet it


class Fault(Enum):
    # In a reply.
    CALL_IN_TEXT = About("call left in text", "call_from_text")
    CALL_IN_REASONING = About("call left in reasoning", "call_from_reasoning")
    NAME_CASE = About("name in the wrong case", "name_corrected")
    NAME_DEBRIS = About("parser debris in a name", "name_corrected")
    NUMBER_AS_STRING = About('`"3"` for a number', "argument_corrected")
    PARSER_CRASH = About("parser crashes", "parser_bypassed")
    CALL_SWALLOWED = About("parser swallows the call", "parser_bypassed", OLLAMA)
    QUOTED_CALL = About("call only quoted, and not to be run", None)
    SLOW_CALL = About("long call in text, written slowly", "call_from_text", agents=("codex",))

    # In reading a request.
    TOOLS_REFUSED = About("`tools` refused", "tools_in_prompt", OLLAMA)
    TOOLS_DROPPED = About("`tools` dropped", "tools_in_prompt")
    API_MISSING = About("no Messages or Responses", "translated_to_chat", agents=("claude", "codex"))
    NAMESPACES_DROPPED = About("namespace tools dropped", "translated_to_chat", agents=("codex",))
    LATE_SYSTEM = About("late system message refused", "messages_folded", agents=("claude", "codex"))
    DEVELOPER_ROLE = About("`developer` role refused", "messages_folded", agents=("codex",))
    ROLE_ORDER = About("order of roles refused", "messages_folded", agents=("claude", "codex", "cline"))
    SCHEMA_KEYWORD = About("schema keyword refused", "schema_relaxed", UNKNOWN_STACK)
    BROKEN_HISTORY = About("broken call in the history refused", "history_call_replaced", agents=("codex",))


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
        (stack,) = {fault.value.stack for fault in self.faults} - {LLAMA_CPP} or {LLAMA_CPP}
        return stack

    @property
    def steps(self):
        return max(2, len(self.by_step))

    def at(self, step):
        return {*self.throughout, *self.by_step[step : step + 1]}
