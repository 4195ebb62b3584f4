"""The reasons: codes that are finer than a cause or a finding, each with its own blame, headline and fix.

Each module here holds the reasons of one subject, as an enum of catalogue entries. An entry with an empty fix
takes the fix of the cause that it is found under.
"""

from turntap.classify.catalogue import CATALOGUE, CatalogueCode, CatalogueEntry
from turntap.classify.reasons.context import ContextReason
from turntap.classify.reasons.history import HistoryReason
from turntap.classify.reasons.refusals import RefusalReason
from turntap.classify.reasons.speed import SpeedReason
from turntap.classify.reasons.stop_sequences import StopReason

REASON_ENUMS: tuple[type[CatalogueCode], ...] = (
    HistoryReason,
    RefusalReason,
    ContextReason,
    StopReason,
    SpeedReason,
)
REASONS = {member.value: member.entry for reasons in REASON_ENUMS for member in reasons}


def find_entry(cause: str, reason: str | None) -> CatalogueEntry:
    """Return the entry that says most about a fault: its reason's, if it has one, or else its cause's."""
    return REASONS.get(reason or cause) or CATALOGUE[reason or cause]
