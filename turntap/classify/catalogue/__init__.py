"""The catalogue of everything that can go wrong in a turn, with its blame, its headline and its fix.

A *cause* says why an attempt brought no answer. A *finding* is a fault that hides behind a 200. A *call error*
is a way in which a call breaks its tool's schema. Each is an enum member that equals its stored code and
carries its `entry`. A stack's module may replace an entry's fix with its own.
"""

from turntap.classify.catalogue.causes import Cause
from turntap.classify.catalogue.entry import Blame, CatalogueEntry, Rank
from turntap.classify.catalogue.findings import OUTCOME_ENTRIES, CallError, FindingCode

__all__ = ["CATALOGUE", "Blame", "CallError", "CatalogueEntry", "Cause", "FindingCode", "Rank"]

_ENTRIES = [member.entry for member in (*Cause, *FindingCode, *CallError)]
CATALOGUE = {entry.code: entry for entry in (*_ENTRIES, *OUTCOME_ENTRIES)}
