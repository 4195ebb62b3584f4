"""Withdraws a finding that the model was stuck or misunderstood, when the next turn shows that it got on."""

from typing import NamedTuple

from turntap.classify.catalogue import FindingCode
from turntap.classify.episode.comparison import TurnComparison
from turntap.classify.turn.classifier import ClassifiedExchange
from turntap.classify.turn.prompted_format import was_call_run
from turntap.classify.turn.rounds import History
from turntap.classify.turn.stuck.cycles import find_cycles, is_same_reply
from turntap.classify.turn.stuck.failing_tools import has_recovered
from turntap.classify.turn.stuck.results import are_same_results, read_failure
from turntap.classify.verdict import Finding


class ProgressSummary(NamedTuple):
    """What the latest round of a request's history shows. Numbers, since they are shorter to store."""

    result_changed: int  # a repeated call at last got another result
    recovered: int  # a tool that kept failing succeeded
    call_run: int  # the harness ran a call that was written as text


def _summarise(attempt: ClassifiedExchange) -> ProgressSummary:
    history = attempt.history
    if not history.latest(1):
        return ProgressSummary(0, 0, 0)
    call_run = not attempt.sent.tools and was_call_run(history)
    return ProgressSummary(int(_has_new_result(history)), int(has_recovered(history)), int(call_run))


def _has_new_result(history: History) -> bool:
    latest = history.latest(1)[0]
    for cycle in find_cycles(history, skip=1):
        earlier = cycle.rounds[0]
        if history.calls(latest) and is_same_reply(history, latest, earlier):
            if len(latest.results) != len(earlier.results) or are_same_results(
                latest.results, earlier.results
            ):
                return False
            # A harness that has noticed the loop refuses the call, or adds a warning to the same result.
            pairs = zip(latest.results, earlier.results, strict=True)
            return any(not read_failure(new) and not _is_no_news(new.text, old.text) for new, old in pairs)
    return False


def _is_no_news(new: str, old: str) -> bool:
    added = new.replace(old, "", 1)[:1000].lower()
    return new == old or any(word in added for word in ("loop", "repeat", "same call", "identical"))


def _disproves(finding: Finding, _: ProgressSummary, following: ProgressSummary) -> bool:
    shown = {
        FindingCode.LOOP: following.result_changed,
        FindingCode.TOOL_KEEPS_FAILING: following.recovered,
        FindingCode.CALL_NOT_IN_PROMPTED_FORMAT: following.call_run,
    }
    return bool(shown.get(finding.code))


PROGRESS = TurnComparison(summary_type=ProgressSummary, summarise=_summarise, disproves=_disproves)
