"""Adds to a diagnosis about speed what only the recorded requests show: what changed, and the cost."""

from collections.abc import Sequence
from typing import NamedTuple

from turntap.agents.claude_code import NO_ATTRIBUTION
from turntap.analysis.diagnosis.cache_breaks import describe_cost, read_first_change
from turntap.analysis.diagnosis.cause_groups import CauseGroup
from turntap.analysis.diagnosis.harness_fixes import STABLE_KEYS
from turntap.classify.catalogue import FindingCode
from turntap.classify.first_cause import TurnFault, as_fault
from turntap.stacks.definition import FixStep
from turntap.store.store import Store


class SlownessDetails(NamedTuple):
    """A group's fault, with what is added to it."""

    fault: TurnFault
    notes: Sequence[str] = ()
    harness_steps: Sequence[FixStep] = ()


def read_slowness(group: CauseGroup, store: Store | None) -> SlownessDetails:
    """Return the details. A fault of any other subject is returned as it is."""
    fault = group.fault
    if fault.cause == FindingCode.CACHE_BROKEN and store:
        return _read_broken_cache(group, store)
    return SlownessDetails(fault)


def _read_broken_cache(group: CauseGroup, store: Store) -> SlownessDetails:
    notes = [describe_cost(store, group)]
    found = read_first_change(store, group)
    if found is None:
        return SlownessDetails(group.fault, notes)
    turn, change = found
    own = next(as_fault(each) for each in turn.findings if each.code is FindingCode.CACHE_BROKEN)
    # Some servers write a schema out anew, in an order of their own.
    guess = change.only_key_order and turn.cached_tokens is None
    fault = own._replace(evidence=f"{own.evidence} {change.evidence}", where=change.where, guess=guess)
    if change.in_attribution:
        return SlownessDetails(fault, notes, [NO_ATTRIBUTION])
    return SlownessDetails(fault, notes, [STABLE_KEYS] if change.only_key_order else [])
