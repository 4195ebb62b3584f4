"""Reads from the spools the turns that have begun and not yet ended. The database holds only those that have."""

from functools import lru_cache
from pathlib import Path
from typing import NamedTuple

import orjson

from turntap.store import spool
from turntap.store.database import Connection, get_state
from turntap.text import one_line
from turntap.wire.exchange import Exchange
from turntap.wire.parsed_exchange import parse_exchange


class TurnInFlight(NamedTuple):
    """A request that a running recorder has forwarded, and whose reply has not ended."""

    id: str
    run: str
    episode_label: str | None
    started: float
    model: str
    last_message: str  # its start, on one line


def read_in_flight(db: Connection, database: Path) -> list[TurnInFlight]:
    """Return the turns that were in flight when the spools were last indexed, oldest first."""
    folder, found = spool.spool_folder(database), []
    for recorder in spool.live_recorders(database):
        checkpoint = orjson.loads(get_state(db, f"spool {recorder}") or "{}")
        for (segment, offset), *_ in checkpoint.get("in_flight", {}).values():
            try:
                found.append(_read_request(folder / f"{recorder}.{segment}", offset))
            except (FileNotFoundError, spool.DamagedSpoolError):  # it has ended since, or counts as lost
                continue
    return sorted(filter(None, found), key=lambda turn: turn.started)


@lru_cache(maxsize=4096)  # the page asks every second, and a request may be megabytes
def _read_request(segment: Path, offset: int) -> TurnInFlight | None:
    with segment.open("rb") as file:
        frame = spool.read_frame(file, segment.stat().st_size - file.seek(offset))
    if frame is None or frame.kind != spool.FrameKind.REQUEST:
        return None
    fields = frame.fields
    headers = [(name, value) for name, value in fields["request_headers"]]
    parsed = parse_exchange(
        Exchange(
            method=fields["method"], path=fields["path"], request_headers=headers, request_body=frame.payload
        )
    )
    if not parsed.is_turn:
        return None
    request = parsed.request
    text = next((each.text for each in reversed(request.messages) if each.text and each.role != "system"), "")
    return TurnInFlight(
        fields["id"], fields["run"], fields["episode_label"], fields["started"], request.model, one_line(text)
    )
