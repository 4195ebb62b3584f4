"""Exchanges with their text hidden, and what that does to their verdicts."""

from collections import Counter
from collections.abc import Iterable, Iterator
from dataclasses import replace
from typing import Any

import orjson

from turntap.classify.stack_info import StackInfo
from turntap.classify.turn.classifier import ClassifiedExchange, judge
from turntap.classify.verdict import AttemptVerdict, Outcome
from turntap.export.masks import Mask
from turntap.export.scrubbing import names_in, scrub_body, scrub_data, scrub_setting
from turntap.http.headers import Headers, without
from turntap.store.records import LookupRecord, Record
from turntap.text import counted
from turntap.wire.encoding import decompress
from turntap.wire.exchange import Exchange
from turntap.wire.neutral import Reply
from turntap.wire.values import UnreadableError, parse

NOTE = "redacted"
_CALLS_IN_TEXT = (Outcome.TEXT_CALL, Outcome.MALFORMED_CALL)
_PRIVATE_NOTES = ("arguments", "result", "labels", "default")  # in a case's answer key


class Redaction:
    def __init__(self, mask: Mask) -> None:
        self._mask = mask
        self._stacks: dict[str | None, StackInfo] = {}
        self._attempts = self._withheld = 0
        self._changes: Counter[str] = Counter()

    def apply(self, records: Iterable[Record]) -> Iterator[Record]:
        for record in records:
            if isinstance(record, LookupRecord):
                self._stacks[record.id] = record.stack
            yield self._redact(record) if isinstance(record, Exchange) else record

    def describe(self) -> Iterator[str]:
        if not self._mask.strip:
            places = counted(self._mask.matches, "place")
            yield f"Redacted {places}." if self._mask.matches else "No pattern matched anything."
        if self._withheld:
            yield f"Left out of {counted(self._withheld, 'exchange')} a body that could not be made safe."
        if self._changes:
            listed = ", ".join(f"{change} ({count:,})" for change, count in self._changes.most_common())
            changed = f"{self._changes.total():,} of {counted(self._attempts, 'attempt')}"
            yield f"Whoever imports this gets another verdict for {changed}: {listed}."
        else:
            yield f"No verdict changes, in {counted(self._attempts, 'attempt')}."

    def _redact(self, exchange: Exchange) -> Exchange:
        mask, stack = self._mask, self._stacks.get(exchange.lookup)
        before = judge(exchange, stack)
        declared = parse(exchange.declared_tools or b"null")
        if before and mask.strip:
            self._keep_calls_readable(before, declared, exchange.channel)
        request = self._body(exchange.request_body, exchange.request_headers)
        reply = self._body(exchange.response_body, exchange.response_headers)
        made = replace(
            exchange,
            episode_label=exchange.episode_label and mask.matched(exchange.episode_label),
            path=self._path(exchange.path),
            sent_path=exchange.sent_path and self._path(exchange.sent_path),
            request_headers=self._headers(exchange.request_headers),
            request_body=request or b"",
            sent_body=exchange.sent_body and self._body(exchange.sent_body, []),
            declared_tools=declared and orjson.dumps(scrub_setting(declared, mask)),
            response_headers=self._headers(exchange.response_headers),
            response_body=reply or b"",
            fault=exchange.fault and mask.matched(exchange.fault),
            notes=self._notes(exchange.notes) | {NOTE: True},
        )
        after = judge(made, stack)
        if after and any(map(mask.shows, _texts_of(after.reply))):  # its pieces join up in some unknown way
            made.response_body, reply = b"", None
            after = judge(made, stack)
        self._withheld += request is None or reply is None
        if before and after:
            self._attempts += 1
            self._changes.update(_change(before.verdict, after.verdict))
        return made

    def _keep_calls_readable(self, reading: ClassifiedExchange, declared: Any, channel: str | None) -> None:
        verdict, tools = reading.verdict, reading.request.tools
        names = [[tool.name, tool.parameters] for tool in tools] + [[call.name] for call in verdict.calls]
        self._mask.offer(names_in([names, declared]))
        if verdict.outcome in _CALLS_IN_TEXT or channel in ("constrained", "forced"):
            self._mask.outline(reading.reply.text.strip() or reading.reply.reasoning)

    def _body(self, body: bytes, headers: Headers) -> bytes | None:
        """None where it cannot be read."""
        try:
            return body and scrub_body(decompress(body, headers), self._mask)
        except UnreadableError:
            return None

    def _headers(self, headers: Headers) -> Headers:
        kept = without(headers, "content-encoding", "content-length")
        return [(name, self._mask.matched(value)) for name, value in kept]

    def _path(self, path: str) -> str:
        return self._mask.matched(path).replace(" ", "%20")

    def _notes(self, notes: Any) -> Any:
        if isinstance(notes, dict):
            return {
                key: scrub_data(value, self._mask) if key in _PRIVATE_NOTES else self._notes(value)
                for key, value in notes.items()
            }
        return list(map(self._notes, notes)) if isinstance(notes, list) else notes


def _texts_of(reply: Reply) -> Iterator[str]:
    for choice in (reply, *reply.other_choices):
        yield from (choice.text, choice.reasoning, choice.error or "")
        for call in choice.calls:
            yield from names_in(call.raw if call.arguments is None else call.arguments)


def _change(before: AttemptVerdict, after: AttemptVerdict) -> list[str]:
    """The first thing that differs, if any does."""
    if before.outcome != after.outcome:
        return [f"{before.outcome} to {after.outcome}"]
    aspects = {
        "cause": (before.cause, after.cause),
        "validity": ((before.valid, before.faithful), (after.valid, after.faithful)),
        "tools offered": (before.offered, after.offered),
        "findings": ([each.code for each in before.findings], [each.code for each in after.findings]),
        "blame": (before.blame, after.blame),
    }
    return [name for name, (was, now) in aspects.items() if was != now][:1]
