"""Reads from the spools the turns that have begun and not yet ended. The database holds only those that have."""

from collections.abc import Callable, Iterator
from functools import lru_cache
from pathlib import Path
from typing import NamedTuple, TypeVar

import orjson

from turntap.classify.settling import UnfinishedRequest
from turntap.http.headers import header
from turntap.store import spool
from turntap.store.database import Connection, get_state
from turntap.text import one_line
from turntap.wire.apis import detect_api
from turntap.wire.exchange import Exchange
from turntap.wire.parsed_exchange import parse_exchange

_Read = TypeVar("_Read")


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
    recorders = spool.live_recorders(database)
    found = (turn for recorder in recorders for turn in _read_each(db, database, recorder, _read_turn))
    return sorted(found, key=lambda turn: turn.started)


def read_unfinished(db: Connection, database: Path, recorder: str) -> list[UnfinishedRequest]:
    """Return the same for one recorder, without parsing any body."""
    return list(_read_each(db, database, recorder, _read_head))


def _read_each(
    db: Connection, database: Path, recorder: str, read: Callable[[Path, int], _Read | None]
) -> Iterator[_Read]:
    folder = spool.spool_folder(database)
    checkpoint = orjson.loads(get_state(db, f"spool {recorder}") or "{}")
    for (segment, offset), *_ in checkpoint.get("in_flight", {}).values():
        try:
            if found := read(folder / f"{recorder}.{segment}", offset):
                yield found
        except (FileNotFoundError, spool.DamagedSpoolError):  # it has ended since, or counts as lost
            continue


def _read_request_frame(segment: Path, offset: int) -> spool.SpoolFrame | None:
    with segment.open("rb") as file:
        frame = spool.read_frame(file, segment.stat().st_size - file.seek(offset))
    return frame if frame and frame.kind == spool.FrameKind.REQUEST else None


@lru_cache(maxsize=4096)
def _read_head(segment: Path, offset: int) -> UnfinishedRequest | None:
    frame = _read_request_frame(segment, offset)
    if frame is None or not detect_api(frame.fields["method"], frame.fields["path"]):
        return None
    retry_count = header(frame.fields["request_headers"], "x-stainless-retry-count")
    fields, is_sdk_retry = frame.fields, retry_count not in (None, "0")
    return UnfinishedRequest(fields["run"], fields["started"], is_sdk_retry, fields["lookup"])


@lru_cache(maxsize=4096)  # the page asks every second, and a request may be megabytes
def _read_turn(segment: Path, offset: int) -> TurnInFlight | None:
    frame = _read_request_frame(segment, offset)
    if frame is None:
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
