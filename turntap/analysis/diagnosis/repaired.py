"""Finds the faults that `--repair` kept from the harness. They are still there, so each gets a diagnosis."""

from collections.abc import Iterator
from itertools import pairwise

from turntap.classify.catalogue import Blame, CatalogueCode, Cause, FindingCode
from turntap.classify.classified_turn import ClassifiedTurn
from turntap.classify.first_cause import TurnFault, first_cause, repaired_reply_fault
from turntap.classify.live_repairs import REPAIR_CHANNEL, REPLY_REPAIRS, LiveRepair, read_live_repairs
from turntap.classify.reasons.history import HistoryReason
from turntap.classify.reasons.refusals import RefusalReason
from turntap.classify.repair_steps import RepairStep, find_repair_step
from turntap.classify.skipped_tools import skipped_tools
from turntap.classify.turn_table import TurnTable
from turntap.classify.verdict import ANSWERED
from turntap.stacks.registry import STACKS
from turntap.store.store import Store
from turntap.text import one_line
from turntap.wire.parsed_exchange import parse_exchange
from turntap.wire.types import Request

_SEEN_EARLIER = "turntap had learned this from an earlier request, or from the server's own description."
# The cause and the reason behind a repair, where the turns hold no failed request.
_USUAL_FAULTS: dict[LiveRepair, tuple[CatalogueCode, CatalogueCode | None]] = {
    LiveRepair.TOOLS_IN_PROMPT: (FindingCode.TOOLS_DROPPED, None),
    LiveRepair.PARSER_BYPASSED: (FindingCode.OUTPUT_SWALLOWED, None),
    LiveRepair.TRANSLATED_TO_CHAT: (FindingCode.TOOLS_DROPPED, HistoryReason.NAMESPACE_TOOLS_UNSUPPORTED),
    LiveRepair.MESSAGES_FOLDED: (Cause.TEMPLATE_ERROR, RefusalReason.ROLE_ORDER_REFUSED),
    LiveRepair.SCHEMA_RELAXED: (Cause.BAD_SCHEMA, RefusalReason.SCHEMA_KEYWORD_REFUSED),
    LiveRepair.HISTORY_CALL_REPLACED: (Cause.BAD_HISTORY, RefusalReason.BROKEN_CALL_IN_HISTORY),
}
_REPAIR_FOR = {
    RepairStep.CARRY_TOOLS: LiveRepair.TOOLS_IN_PROMPT,
    RepairStep.BYPASS_PARSER: LiveRepair.PARSER_BYPASSED,
    RepairStep.TRANSLATE_API: LiveRepair.TRANSLATED_TO_CHAT,
    RepairStep.TRANSLATE_TOOLS: LiveRepair.TRANSLATED_TO_CHAT,
    RepairStep.FOLD_MESSAGES: LiveRepair.MESSAGES_FOLDED,
    RepairStep.RELAX_SCHEMA: LiveRepair.SCHEMA_RELAXED,
    RepairStep.REPLACE_CALLS: LiveRepair.HISTORY_CALL_REPLACED,
}
_NO_FAULT_SHOWN = (Cause.RECORDER_STOPPED, Cause.NO_OUTPUT)


class RepairedFaults:
    """Tells which faults a turn's repairs stand for.

    A plan is remembered, so most repaired turns hold no failure. They take that of the turn where it was learned.
    """

    def __init__(self, table: TurnTable, store: Store | None) -> None:
        self._store = store
        self._learned: dict[tuple[str, str, str], TurnFault] = {}
        for kind in table.kinds if store else ():
            if store and kind.repair_attempts:
                for repair, fault in _failures_before_repairs(store, table.example(kind)):
                    self._learned.setdefault((kind.upstream, kind.model, repair), fault)
        # A fault that showed after the first output reached the harness, and the turn after it got the repair.
        for kind in table.kinds:
            late = first_cause(table.example(kind)) if kind.channel == REPAIR_CHANNEL else None
            if late and (step := find_repair_step(late.cause, late.reason, has_tools=True)):
                self._learned.setdefault((kind.upstream, kind.model, _REPAIR_FOR[step]), late)

    def find(self, turn: ClassifiedTurn) -> dict[str, TurnFault]:
        """Return the faults that were repaired in this turn, by their finest code."""
        if turn.outcome not in ANSWERED:
            return {}
        faults = [
            self._learned.get((turn.upstream, turn.model, repair))
            or self._guess_fault(LiveRepair(repair), turn)
            for repair in turn.live_repairs
            if repair not in REPLY_REPAIRS
        ]
        return {fault.code: fault for fault in (*faults, repaired_reply_fault(turn)) if fault}

    def _guess_fault(self, repair: LiveRepair, turn: ClassifiedTurn) -> TurnFault | None:
        if repair is not LiveRepair.TRANSLATED_TO_CHAT or not self._store:
            return _usual_fault(repair, turn)
        return _explain_translation(parse_exchange(self._store.deciding_exchange(turn.id)).request, turn)


def _explain_translation(request: Request, turn: ClassifiedTurn) -> TurnFault | None:
    """Return why a request was translated although none was refused, or None if the server is not at fault."""
    profile = STACKS.get(turn.stack.name)
    if profile and request.api in profile.ignores_tools_on:
        return TurnFault(FindingCode.TOOLS_DROPPED, Blame.STACK, profile.ignores_tools_on[request.api])
    if profile and (skipped := skipped_tools(profile, turn.stack.version, request)):
        names = one_line(", ".join(tool.name for tool in skipped), 200)
        evidence = f"On this API, {profile.title} is known to leave out these tools: {names}."
        reason = (
            HistoryReason.NAMESPACE_TOOLS_UNSUPPORTED if any(tool.namespace for tool in skipped) else None
        )
        return TurnFault(FindingCode.TOOLS_SKIPPED, Blame.STACK, evidence, False, reason)
    # Otherwise it may only continue a response that turntap changed, and that the server therefore lacks.
    has_namespaces = any(tool.namespace for tool in request.tools)
    return _usual_fault(LiveRepair.TRANSLATED_TO_CHAT, turn) if has_namespaces else None


def _failures_before_repairs(store: Store, turn: ClassifiedTurn) -> Iterator[tuple[LiveRepair, TurnFault]]:
    """Yield each repair that a turn's extra requests added, with the failure that led to it."""
    for failed, sent in pairwise(store.attempts(turn.id)):
        # An attempt that turntap itself cancelled shows no fault, and nor does a reply that is only empty.
        if failed.cause and failed.cause not in _NO_FAULT_SHOWN and "repair_of" in sent.exchange.notes:
            blame = Blame(failed.blame or Blame.UNKNOWN)
            fault = TurnFault(failed.cause, blame, failed.evidence, False, failed.reason, failed.where)
            earlier = read_live_repairs(failed.exchange.notes)
            yield from (
                (repair, fault) for repair in read_live_repairs(sent.exchange.notes) if repair not in earlier
            )


def _usual_fault(repair: LiveRepair, turn: ClassifiedTurn) -> TurnFault:
    cause, reason = _USUAL_FAULTS[repair]
    blame, stack = (reason or cause).entry.blame, turn.stack
    if repair is LiveRepair.TOOLS_IN_PROMPT and stack.takes_tools is False:
        if stack.name in STACKS and STACKS[stack.name].refuses_unusable_tools:
            cause = Cause.TOOLS_UNSUPPORTED
        return TurnFault(
            cause, blame, f"The chat template does not take tools. {stack.takes_tools_evidence or ''}"
        )
    return TurnFault(cause, blame, _SEEN_EARLIER, True, reason)
