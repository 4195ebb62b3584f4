"""Says what a run that sends requests has lost, skipped or left unfinished."""

from collections.abc import Callable

from turntap.errors import UnfinishedError
from turntap.replay.sender import SendTotals
from turntap.text import counted, one_line


def report_gaps(result: SendTotals, tell: Callable[[str], None], how_to_resume: str) -> None:
    """Say what a job lost or skipped. Raise if a server stopped answering, or if nothing could be sent."""
    if result.lost:
        lost = ", ".join(f"{one_line(what, 60)} ({count:,})" for what, count in result.lost.most_common(20))
        tell(f"Lost in translation, with the number of requests: {lost}.")
    for reason, count in result.skipped.most_common(10):
        tell(f"Skipped {counted(count, 'request')}: {reason}")
    if result.dead:
        reasons = " ".join(result.dead.values())
        raise UnfinishedError(f"{reasons} {how_to_resume}" if result.sent else reasons)
    if result.skipped and not result.sent:
        raise UnfinishedError("Nothing could be sent. Fix the cause above, or try another --channel.")
