"""Picks the one cause that explains a turn, by the ranks in the catalogue."""

from typing import NamedTuple

from turntap.classify.catalogue import Blame, Cause, FindingCode, Rank
from turntap.classify.classified_turn import ClassifiedTurn
from turntap.classify.live_repairs import CALL_HANDED_OVER, REPLY_REPAIRS
from turntap.classify.rewritten_ids import explains_cause, find_rewritten_ids
from turntap.classify.stack_info import NO_PARSER
from turntap.classify.turn.problems import GRAVEST_ERROR_FIRST
from turntap.classify.verdict import ANSWERED, NATIVE_CHANNEL, Finding, Outcome, Repairable

_ROOTS_OF_EMPTY_REPLY = {  # the ranks of the findings that explain an empty reply better than its own cause
    Cause.NO_OUTPUT: (Rank.REQUEST_HIDDEN, Rank.INPUT_UNSEEN, Rank.HISTORY_ALTERED),
    Cause.REASONING_ONLY: (Rank.REQUEST_HIDDEN, Rank.INPUT_UNSEEN, Rank.HISTORY_ALTERED),
    Cause.CUT_BY_MAX_TOKENS: (Rank.REQUEST_HIDDEN,),
}
LEFT_IN_TEXT = (Cause.PARSER_MISMATCH, Cause.PARSER_FLAG_MISSING, FindingCode.CALL_IN_REASONING)
_GONE_WITH_VALID_CALL = (FindingCode.TOOL_NAME_MANGLED, FindingCode.MARKER_LEAKED)


class TurnFault(NamedTuple):
    """Something that went wrong in a turn."""

    cause: str  # a code in the catalogue
    blame: Blame
    evidence: str
    guess: bool = False
    reason: str | None = None  # a finer code than `cause`
    where: str | None = None

    @property
    def code(self) -> str:
        """The finest code that it has."""
        return self.reason or self.cause


def first_cause(turn: ClassifiedTurn) -> TurnFault | None:
    """Return what went wrong first, or None. The model is blamed only when nothing else explains the turn."""
    if turn.outcome not in ANSWERED:
        first: TurnFault | None = _explain_missing_answer(turn)
    else:
        first = next(iter(ranked_faults(turn).values()), None)
    rewritten = find_rewritten_ids(turn.findings)
    if (
        first
        and rewritten
        and explains_cause(first.cause, turn.calls, is_left_in_text=_was_left_in_text(turn))
    ):
        return as_fault(rewritten)
    return first


def ranked_faults(turn: ClassifiedTurn) -> dict[Rank, TurnFault]:
    """Return the first fault of each rank that reached the harness in an answered turn, earliest rank first."""
    return {rank: fault for rank, fault in _all_faults(turn).items() if not _was_repaired(turn, rank, fault)}


def repaired_reply_fault(turn: ClassifiedTurn) -> TurnFault | None:
    """Return the first fault in the reply that --repair kept from the harness."""
    return next(
        (fault for rank, fault in _all_faults(turn).items() if _was_repaired(turn, rank, fault)), None
    )


def _was_repaired(turn: ClassifiedTurn, rank: Rank, fault: TurnFault) -> bool:
    if REPLY_REPAIRS.isdisjoint(turn.live_repairs):
        return False
    if fault.cause in LEFT_IN_TEXT:
        return not CALL_HANDED_OVER.isdisjoint(turn.live_repairs)
    return turn.delivered_valid is not False and (
        rank is Rank.BAD_CALL or fault.cause in _GONE_WITH_VALID_CALL
    )


def _all_faults(turn: ClassifiedTurn) -> dict[Rank, TurnFault]:
    by_rank: dict[Rank, TurnFault] = {}
    for finding in turn.findings:
        rank = finding.code.entry.rank
        if rank.is_fault and (turn.valid or rank is not Rank.VALID_CALL_LOST):
            by_rank.setdefault(rank, as_fault(finding))
    if fault := _unparsed_call(turn):
        by_rank.setdefault(Rank.CALL_UNPARSED, fault)
    if fault := _bad_call(turn):
        by_rank.setdefault(Rank.BAD_CALL, fault)
    return dict(sorted(by_rank.items()))


def _explain_missing_answer(turn: ClassifiedTurn) -> TurnFault:
    cause = Cause(turn.cause or Cause.NO_OUTPUT)
    # A finding says more than "the reply is empty".
    finding = next((finding for finding in turn.findings if finding.code == cause.value), None)
    root_ranks = _ROOTS_OF_EMPTY_REPLY.get(cause, ())
    roots = [finding for finding in turn.findings if finding.code.entry.rank in root_ranks]
    finding = min(roots, key=lambda root: root.code.entry.rank, default=finding)
    if finding:
        return as_fault(finding)
    has_own_blame = turn.reason or not any(each.code.entry.rank.is_fault for each in turn.findings)
    blame = turn.blame if turn.blame and has_own_blame else cause.entry.blame
    return TurnFault(cause, blame, turn.evidence, turn.guess, turn.reason, turn.where)


def _unparsed_call(turn: ClassifiedTurn) -> TurnFault | None:
    if turn.repairable == Repairable.IF_QUOTES_ACCEPTED and turn.effective_channel != NATIVE_CHANNEL:
        return TurnFault(FindingCode.CALL_NOT_IN_PROMPTED_FORMAT, Blame.MODEL, turn.evidence)
    if not (_was_left_in_text(turn) and turn.blame is Blame.STACK and turn.faithful):
        return None
    cause = Cause.PARSER_FLAG_MISSING if turn.stack.tool_parser == NO_PARSER else Cause.PARSER_MISMATCH
    may_be_example = turn.repairable == Repairable.IF_QUOTES_ACCEPTED
    return TurnFault(
        cause, Blame.STACK, f"{turn.evidence} The server returned no structured call.", may_be_example
    )


def _bad_call(turn: ClassifiedTurn) -> TurnFault | None:
    # A stop sequence that cut the call, or may have, takes the blame off the model.
    writer = turn.blame if turn.blame in (Blame.HARNESS, Blame.UNKNOWN) else Blame.MODEL
    if turn.valid is False:
        calls = turn.calls if turn.delivered_valid else turn.delivered_calls()  # what is still wrong counts
        errors = {error for call in calls for error in call.errors}
        cause = next((error for error in GRAVEST_ERROR_FIRST if error in errors), Outcome.MALFORMED_CALL)
        parsed_without_tools = turn.outcome is Outcome.NATIVE_CALL and turn.blame is Blame.STACK
        return TurnFault(
            cause, Blame.STACK if parsed_without_tools else writer, turn.evidence, where=turn.where
        )
    if turn.outcome is Outcome.MALFORMED_CALL:
        return TurnFault(Outcome.MALFORMED_CALL, writer, turn.evidence, turn.guess, turn.reason, turn.where)
    if _was_left_in_text(turn) and turn.blame is Blame.MODEL:
        repairs = ", ".join(dict.fromkeys(repair for call in turn.calls for repair in call.repairs))
        evidence = f"{turn.evidence} It needed repairs: {repairs}."
        return TurnFault(Outcome.MALFORMED_CALL, Blame.MODEL, evidence)
    return None


def _was_left_in_text(turn: ClassifiedTurn) -> bool:
    expects_structured_call = turn.tools_sent and turn.offered
    return (
        turn.outcome is Outcome.TEXT_CALL
        and expects_structured_call
        and turn.effective_channel == NATIVE_CHANNEL
    )


def as_fault(finding: Finding) -> TurnFault:
    return TurnFault(
        finding.code, finding.blame, finding.evidence, finding.guess, finding.reason, finding.where
    )
