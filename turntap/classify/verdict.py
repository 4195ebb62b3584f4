"""The vocabulary of verdicts."""

from collections.abc import Sequence
from dataclasses import dataclass
from enum import StrEnum

from turntap.classify.stack_info import StackInfo
from turntap.wire.neutral import ToolCall


class Outcome(StrEnum):
    NATIVE_CALL = "native_call"
    TEXT_CALL = "text_call"
    MALFORMED_CALL = "malformed_call"
    NO_CALL = "no_call"
    EMPTY = "empty"
    REJECTION = "rejection"
    SERVER_ERROR = "server_error"
    TIMEOUT = "timeout"
    CANCELLED = "cancelled"
    RETRY_EXHAUSTION = "retry_exhaustion"


ATTEMPTED_CALL = frozenset({Outcome.NATIVE_CALL, Outcome.TEXT_CALL, Outcome.MALFORMED_CALL})
ANSWERED = ATTEMPTED_CALL | {Outcome.NO_CALL}


class Blame(StrEnum):
    STACK = "stack"
    MODEL = "model"
    HARNESS = "harness"
    UNKNOWN = "unknown"


class FindingCode(StrEnum):
    """Faults that hide behind a 200."""

    TOOLS_DROPPED = "tools_dropped"
    PROMPT_TRUNCATED = "prompt_truncated"
    OUTPUT_SWALLOWED = "output_swallowed"
    CUT_BY_MAX_TOKENS = "cut_by_max_tokens"
    CALL_IN_REASONING = "call_in_reasoning"
    TOOL_CHOICE_IGNORED = "tool_choice_ignored"
    MARKER_LEAKED = "marker_leaked"
    FINISH_REASON_WRONG = "finish_reason_wrong"
    LOOP = "loop"
    CALL_IGNORED = "call_ignored"


@dataclass(slots=True)
class Finding:
    code: FindingCode
    blame: Blame
    evidence: str
    guess: bool = False


@dataclass(slots=True, kw_only=True)
class AttemptVerdict:
    """What one attempt was. Only a turn can be `retry_exhaustion` or have `call_ignored`."""

    outcome: Outcome
    evidence: str  # a sentence or two that a reader can check against the bytes
    guess: bool = False
    cause: str | None = None  # a `causes.Cause`
    blame: Blame | None = None
    calls: Sequence[ToolCall] = ()
    valid: bool | None = None
    dialect: str | None = None
    findings: Sequence[Finding] = ()
    stack: StackInfo  # the look-up's answer, or failing that what the reply gave away
    tools_sent: bool = False  # the stack got a `tools` field
    offered: bool = False  # the model was offered tools, in a field or in the prompt, and may call them
    faithful: bool = False  # there are calls, none was cut off, and all parse and name an offered tool
    unrunnable: bool = False  # the client got a call in a form that harnesses silently drop
