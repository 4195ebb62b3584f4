"""Says which faults `--repair` gets past by changing the request. Repair and `diagnose` both read this table."""

from enum import Enum, auto

from turntap.classify.catalogue import Cause, FindingCode
from turntap.classify.reasons.history import HistoryReason
from turntap.classify.reasons.refusals import RefusalReason


class RepairStep(Enum):
    """A kind of change to a request. `channels.repair.plan` works out the details."""

    CARRY_TOOLS = auto()
    BYPASS_PARSER = auto()
    TRANSLATE_API = auto()
    TRANSLATE_TOOLS = auto()  # to plain functions in the `tools` field of chat completions
    FOLD_MESSAGES = auto()
    RELAX_SCHEMA = auto()
    REPLACE_CALLS = auto()


_BY_REASON: dict[str, RepairStep] = {
    RefusalReason.API_MISSING: RepairStep.TRANSLATE_API,
    HistoryReason.NAMESPACE_TOOLS_UNSUPPORTED: RepairStep.TRANSLATE_TOOLS,
    RefusalReason.ROLE_ORDER_REFUSED: RepairStep.FOLD_MESSAGES,
    RefusalReason.DEVELOPER_ROLE_REFUSED: RepairStep.FOLD_MESSAGES,
    RefusalReason.TRAILING_ASSISTANT_MESSAGE: RepairStep.FOLD_MESSAGES,
    RefusalReason.SCHEMA_KEYWORD_REFUSED: RepairStep.RELAX_SCHEMA,
    RefusalReason.BROKEN_CALL_IN_HISTORY: RepairStep.REPLACE_CALLS,
    RefusalReason.HISTORY_ARGUMENTS_WRONG_TYPE: RepairStep.REPLACE_CALLS,
    RefusalReason.HISTORY_ARGUMENTS_DOUBLE_ENCODED: RepairStep.REPLACE_CALLS,
}
_BY_CAUSE: dict[str, RepairStep] = {  # each needs a request with tools
    Cause.TOOLS_UNSUPPORTED: RepairStep.CARRY_TOOLS,
    Cause.PARSER_FLAG_MISSING: RepairStep.CARRY_TOOLS,
    FindingCode.TOOLS_DROPPED: RepairStep.CARRY_TOOLS,
    FindingCode.TOOLS_SKIPPED: RepairStep.TRANSLATE_TOOLS,
    Cause.PARSER_MISMATCH: RepairStep.BYPASS_PARSER,
    Cause.PARSER_CRASH: RepairStep.BYPASS_PARSER,
    Cause.OUTPUT_SWALLOWED: RepairStep.BYPASS_PARSER,
    Cause.BAD_SCHEMA: RepairStep.RELAX_SCHEMA,
}


def find_repair_step(code: str | None, reason: str | None, *, has_tools: bool) -> RepairStep | None:
    """Return the change that gets a request past a cause or a finding, or None if no change does.

    A reason is more exact than its code, so it alone decides. `has_tools` says that the request had a `tools` field.
    """
    if reason:
        return _BY_REASON.get(reason)
    return _BY_CAUSE.get(code or "") if has_tools else None
