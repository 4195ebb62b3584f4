"""Adds to a verdict that turntap itself sent the request a second time."""

from turntap.classify.verdict import AttemptVerdict
from turntap.wire.exchange import Exchange

_EVIDENCE = (
    "turntap sent the request twice, because the server closed a reused connection without answering. "
    "The server may have read both."
)


def note_resend(verdict: AttemptVerdict, exchange: Exchange) -> None:
    """Mark a resent request. Nobody is blamed: a server may close an idle connection at any time."""
    if exchange.notes.get("resent"):
        verdict.resent = True
        verdict.evidence = f"{verdict.evidence} {_EVIDENCE}"
