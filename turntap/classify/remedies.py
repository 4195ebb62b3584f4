"""Says which faults `--repair` gets past by changing the request. Repair and `diagnose` both read this table."""

from enum import Enum, auto

from turntap.classify.catalogue import Cause, FindingCode
from turntap.classify.reasons.history import HistoryReason
from turntap.classify.reasons.refusals import RefusalReason


class RequestRemedy(Enum):
    """A kind of change to a request. `channels.repair.plan` works out the details."""

    CARRY_TOOLS = auto()
    BYPASS_PARSER = auto()
    TRANSLATE_API = auto()
    TRANSLATE_TOOLS = auto()  # to plain functions in the `tools` field of chat completions
    FOLD_MESSAGES = auto()
    RELAX_SCHEMA = auto()
    REPLACE_CALLS = auto()


_BY_REASON: dict[str, RequestRemedy] = {
    RefusalReason.API_MISSING: RequestRemedy.TRANSLATE_API,
    HistoryReason.NAMESPACE_TOOLS_UNSUPPORTED: RequestRemedy.TRANSLATE_TOOLS,
    RefusalReason.ROLE_ORDER_REFUSED: RequestRemedy.FOLD_MESSAGES,
    RefusalReason.DEVELOPER_ROLE_REFUSED: RequestRemedy.FOLD_MESSAGES,
    RefusalReason.TRAILING_ASSISTANT_MESSAGE: RequestRemedy.FOLD_MESSAGES,
    RefusalReason.SCHEMA_KEYWORD_REFUSED: RequestRemedy.RELAX_SCHEMA,
    RefusalReason.BROKEN_CALL_IN_HISTORY: RequestRemedy.REPLACE_CALLS,
    RefusalReason.HISTORY_ARGUMENTS_WRONG_TYPE: RequestRemedy.REPLACE_CALLS,
    RefusalReason.HISTORY_ARGUMENTS_DOUBLE_ENCODED: RequestRemedy.REPLACE_CALLS,
}
_BY_CAUSE: dict[str, RequestRemedy] = {  # each needs a request with tools
    Cause.TOOLS_UNSUPPORTED: RequestRemedy.CARRY_TOOLS,
    Cause.PARSER_FLAG_MISSING: RequestRemedy.CARRY_TOOLS,
    FindingCode.TOOLS_DROPPED: RequestRemedy.CARRY_TOOLS,
    FindingCode.TOOLS_SKIPPED: RequestRemedy.TRANSLATE_TOOLS,
    Cause.PARSER_MISMATCH: RequestRemedy.BYPASS_PARSER,
    Cause.PARSER_CRASH: RequestRemedy.BYPASS_PARSER,
    Cause.OUTPUT_SWALLOWED: RequestRemedy.BYPASS_PARSER,
    Cause.BAD_SCHEMA: RequestRemedy.RELAX_SCHEMA,
}


def find_remedy(code: str | None, reason: str | None, *, has_tools: bool) -> RequestRemedy | None:
    """Return the change that gets a request past a cause or a finding, or None if no change does.

    A reason is more exact than its code, so it alone decides. `has_tools` says that the request had a `tools` field.
    """
    if reason:
        return _BY_REASON.get(reason)
    return _BY_CAUSE.get(code or "") if has_tools else None
