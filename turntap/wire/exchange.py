"""The `Exchange`, turntap's primary record: one HTTP request and what came back."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from enum import StrEnum
from typing import Any, TypedDict

from turntap.http.headers import Headers


class Ending(StrEnum):
    """How an exchange ended, as far as HTTP can tell."""

    COMPLETE = "complete"
    CLIENT_LEFT = "client_left"
    UPSTREAM_CUT = "upstream_cut"  # the connection broke before the reply was whole, or before it began
    UNREACHABLE = "unreachable"
    INVALID_HTTP = "invalid_http"  # the server answered with bytes that cannot be forwarded safely
    DEADLINE = "deadline"  # our own --timeout
    STOPPED = "stopped"  # the recorder was stopped or killed
    NOT_CAPTURED = "not_captured"  # another program dropped the request, or did not keep its reply
    REFUSED = "refused"  # turntap answered by itself, and nothing was forwarded


class PlayNote(TypedDict):
    """Which play of a study an exchange belongs to. See `turntap.classify.plays`."""

    id: str
    arm: str
    task: str  # its short name


class Notes(TypedDict, total=False):
    """Facts about an exchange that its bytes cannot tell. The keys are stored, and an import may bring others."""

    cause: str  # why turntap refused the request: the code of a cause
    reply_truncated: bool  # the reply was too large, and only its start was kept
    resent: bool  # a reused connection closed with no answer, so turntap sent the request once more
    live_repairs: list[str]  # what --repair did to this request and to its reply: codes of `LiveRepair`
    repair_of: str  # the id of the failed exchange that --repair sent again as this one
    sent_again: bool  # --repair follows this attempt with another, so its turn is not over
    withheld: bool  # --repair sent this as an extra request, and the client did not get its reply
    accept_quoted: bool  # whether the user gave --accept-quoted-calls
    response_id: str  # the id that a live channel gave the client, in place of the stack's
    model: str  # the model that a replay chose, which names its arm
    lost: Sequence[str]  # the parts of the request that its channel or translation could not carry
    command: str  # the id of the `turntap run` or `record()` block that recorded it
    node: str  # the Ray node that sent it
    template: str | None  # the hash of the chat template that the raw channel rendered
    wording: str  # the hash of the wording of a channel's instructions
    case: dict[str, Any]  # the answer key of a suite's case
    play: PlayNote
    task_result: dict[str, Any]  # a play's exit status and ending, in the exchange that holds its result
    redacted: bool  # an export masked its content


@dataclass(slots=True, kw_only=True)
class Exchange:
    """One request and its reply, with where and when they went.

    Bodies are as sent, less chunked framing and still compressed. Times are Unix seconds.
    """

    id: str = ""
    run: str = ""
    episode_label: str | None = None
    upstream: str = ""
    connection: str | None = None  # the client's TCP connection, unique to the recorder

    method: str = "POST"
    path: str  # with its query, less labels and credentials; a Latin-1 character for each byte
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
    notes: Notes = field(default_factory=Notes)

    @property
    def upstream_path(self) -> str:
        """The path that the stack got, rewritten or not."""
        return self.sent_path or self.path

    @property
    def upstream_body(self) -> bytes:
        """The body that the stack got. Only one that was not rewritten can be compressed."""
        return self.request_body if self.sent_body is None else self.sent_body

    def note_arrival(self, data: bytes, now: float) -> None:
        """Update the reply's times and its count of reads, for a piece of its body that came at `now`."""
        if data:
            self.first_byte = self.first_byte or now
            self.last_byte = now
            self.reads += 1


# The stacks give these both for a bad request and for their own faults, so only the message tells which.
VAGUE_STATUSES = (400, 422, 500)

_ERROR_PHRASES = {  # those that begin with err_ are Chrome's, and the others mitmproxy 12's
    Ending.CLIENT_LEFT: ("client disconnected", "reset by client", "err_aborted"),
    Ending.UNREACHABLE: (
        *("connect call failed", "name or service not known", "nodename nor servname", "name resolution"),
        *("is unreachable", "no route to host", "certificate verify failed", "tls handshake", "speak tls"),
        *("err_connection_refused", "err_connection_timed_out", "err_name_not_resolved", "err_cert_"),
        *("err_ssl_", "err_address_unreachable", "err_internet_disconnected"),
    ),
    # By mitmproxy's user, or by the browser: err_failed is what it says of a reply that CORS forbids.
    Ending.NOT_CAPTURED: (
        *("connection killed", "err_blocked_by", "err_failed", "err_network_changed"),
        *("err_network_io_suspended", "err_insufficient_resources", "err_unsafe_port"),
    ),
}


def infer_ending(error: str) -> Ending:
    """Tell how an exchange ended from the error message of mitmproxy or a browser that captured it."""
    error = error.lower()
    found = (ending for ending, phrases in _ERROR_PHRASES.items() if any(each in error for each in phrases))
    return next(found, Ending.UPSTREAM_CUT)
