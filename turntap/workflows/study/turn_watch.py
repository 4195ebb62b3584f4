"""Labels a play's exchanges as they pass through its proxy, and keeps the last one, which tells how it ended."""

from collections.abc import Callable
from dataclasses import dataclass, field, replace

from turntap.classify.plays import Play
from turntap.classify.turn.classifier import classify_exchange
from turntap.classify.verdict import Outcome
from turntap.http.headers import Headers
from turntap.proxy.hooks import LiveTurn, ReplyFilter
from turntap.stacks.registry import STACK_RULES
from turntap.store.echoes import EchoFilter
from turntap.wire.apis import detect_api
from turntap.wire.encoding import MAX_BODY
from turntap.wire.exchange import Ending, Exchange
from turntap.workflows.study.ending import LastAttempt


class TurnWatch:
    """Give the proxy `label` as its `label`, and the watch itself as its first hook."""

    def __init__(self, run: str, play: Play, on_unreachable: Callable[[], None]) -> None:
        self.model = ""  # that the harness first asked for
        self.was_unreachable = False
        self._run, self._play, self._on_unreachable = run, play, on_unreachable
        self._last: Exchange | None = None
        self._copy: _ReplyCopy | None = None

    def label(self, exchange: Exchange) -> None:
        exchange.run = self._run  # a harness's own label would take the turn out of the study
        self._play.mark(exchange)
        if detect_api(exchange.method, exchange.path) and "repair_of" not in exchange.notes:
            self._last = exchange

    def __call__(self, turn: LiveTurn) -> ReplyFilter:
        self.model = self.model or turn.model
        self._copy = _ReplyCopy(turn, self._note_ending)
        return self._copy

    def judge_last(self) -> LastAttempt | None:
        """Classify the last attempt, once the proxy has closed. Return None if no turn came."""
        last, copy = self._last, self._copy
        if last and last.ending is Ending.REFUSED:  # perhaps before any hook saw it
            return LastAttempt(Outcome.REJECTION, last.notes.get("cause"), evidence=last.fault or "")
        if copy is None:
            return None
        exchange = replace(
            copy.turn.exchange, request_body=copy.turn.client_body, response_body=bytes(copy.body)
        )
        clean = EchoFilter().redact(exchange, exchange.response_body, ended=True)  # the evidence is printed
        exchange.response_headers, exchange.response_body = clean.headers, clean.body
        classified = classify_exchange(exchange, STACK_RULES)
        if classified is None:
            return None
        verdict = classified.verdict
        return LastAttempt(
            verdict.outcome, verdict.cause, exchange.status, exchange.fault or verdict.evidence
        )

    def _note_ending(self, exchange: Exchange) -> None:
        if exchange.ending is Ending.UNREACHABLE:
            self.was_unreachable = True
            self._on_unreachable()


@dataclass(eq=False)
class _ReplyCopy(ReplyFilter):
    """Passes a reply on unchanged, and keeps it as the stack sent it."""

    turn: LiveTurn
    on_end: Callable[[Exchange], None]
    body: bytearray = field(default_factory=bytearray)

    def start(self, status: int, reason: str, headers: Headers) -> None:
        self.body.clear()  # --repair may have sent the turn again
        super().start(status, reason, headers)

    def write(self, data: bytes) -> None:
        if len(self.body) <= MAX_BODY:  # a longer one cannot be read anyway
            self.body += data
        super().write(data)

    def finish(self, data: bytes, *, whole: bool) -> None:
        self.body += data
        self.on_end(self.turn.exchange)
        super().finish(data, whole=whole)

    def cancel(self) -> None:
        self.on_end(self.turn.exchange)
