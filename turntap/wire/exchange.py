"""The primary record: one HTTP request and what came back."""

from dataclasses import dataclass, field
from enum import StrEnum
from typing import Any

from turntap.http.headers import Headers


class Ending(StrEnum):
    COMPLETE = "complete"
    CLIENT_LEFT = "client_left"
    UPSTREAM_CUT = "upstream_cut"  # the connection broke before the reply was whole, or before it began
    UNREACHABLE = "unreachable"
    DEADLINE = "deadline"  # our own --timeout
    STOPPED = "stopped"  # the recorder was stopped or killed
    NOT_CAPTURED = "not_captured"  # another program dropped the request, or did not keep its reply
    REFUSED = "refused"  # turntap answered by itself, and nothing was forwarded


@dataclass(slots=True, kw_only=True)
class Exchange:
    """Bodies are as sent, less chunked framing and still compressed. Times are Unix seconds."""

    id: str = ""
    run: str = ""
    episode_label: str | None = None
    upstream: str = ""
    connection: str | None = None  # the client's TCP connection, unique to the recorder

    method: str = "POST"
    path: str  # with its query, less labels and credentials
    request_headers: Headers = field(default_factory=list)
    request_body: bytes = b""

    channel: str | None = None  # None: forwarded untouched
    sent_path: str | None = None  # what the stack got, where the request was rewritten
    sent_body: bytes | None = None

    status: int | None = None  # None: no reply began
    response_headers: Headers = field(default_factory=list)
    response_body: bytes = b""

    started: float = 0.0
    first_byte: float | None = None  # of the reply's body
    last_byte: float | None = None
    ended: float = 0.0
    reads: int = 0  # how many pieces the reply's body arrived in
    ending: Ending = Ending.COMPLETE
    fault: str | None = None  # in our words, why it did not end complete

    lookup: str | None = None  # id of the look-up that says what the stack was
    declared_tools: bytes | None = None  # --tools, as a JSON array in the chat completions shape
    arm: str | None = None  # set by a replay; otherwise derived
    source_turn: str | None = None
    repeat: int | None = None
    notes: dict[str, Any] = field(default_factory=dict)  # other facts that the bytes cannot tell

    def note_arrival(self, data: bytes, now: float) -> None:
        if data:
            self.first_byte = self.first_byte or now
            self.last_byte = now
            self.reads += 1
