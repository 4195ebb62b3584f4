"""Redact the exchanges of an export, and report which verdicts that changes."""

from collections import Counter
from collections.abc import Iterable, Iterator
from dataclasses import replace
from typing import Any

import orjson

from turntap.channels.registry import get_channel
from turntap.classify.stack_info import StackInfo
from turntap.classify.turn.classifier import ClassifiedExchange, classify_exchange
from turntap.classify.verdict import AttemptVerdict, Outcome
from turntap.export.redaction.bodies import keys_and_strings, redact_body, redact_data, redact_setting
from turntap.export.redaction.mask import Mask
from turntap.http.headers import Headers, without_headers
from turntap.stacks.registry import STACK_RULES
from turntap.store.lookups import LookupRecord
from turntap.store.records import Record
from turntap.text import counted
from turntap.wire.encoding import decompress
from turntap.wire.exchange import Exchange
from turntap.wire.json_values import UnreadableError, parse_json
from turntap.wire.types import Reply

_CALLS_IN_TEXT = (Outcome.TEXT_CALL, Outcome.MALFORMED_CALL)
_PRIVATE_NOTES = ("arguments", "result", "labels", "default")  # in a case's answer key


class Redactor:
    """Applies a mask to each exchange, and classifies it before and after to see what was lost."""

    def __init__(self, mask: Mask) -> None:
        self._mask = mask
        self._stacks: dict[str | None, StackInfo] = {}
        self._attempts = self._withheld = 0
        self._verdict_changes: Counter[str] = Counter()

    def apply(self, records: Iterable[Record]) -> Iterator[Record]:
        for record in records:
            if isinstance(record, LookupRecord):
                self._stacks[record.id] = record.stack
            yield self._redact_exchange(record) if isinstance(record, Exchange) else record

    def describe(self) -> Iterator[str]:
        """Yield sentences for the user about what `apply` did."""
        matches, changes = self._mask.match_count, self._verdict_changes
        if not self._mask.strip:
            yield f"Redacted {counted(matches, 'place')}." if matches else "No pattern matched anything."
        if self._withheld:
            yield f"Left out of {counted(self._withheld, 'exchange')} a body that could not be made safe."
        if changes:
            listed = ", ".join(f"{change} ({count:,})" for change, count in changes.most_common())
            changed = f"{changes.total():,} of {counted(self._attempts, 'attempt')}"
            yield f"Whoever imports this gets another verdict for {changed}: {listed}."
        else:
            yield f"No verdict changes, in {counted(self._attempts, 'attempt')}."

    def _redact_exchange(self, exchange: Exchange) -> Exchange:
        mask, stack = self._mask, self._stacks.get(exchange.lookup)
        before = classify_exchange(exchange, STACK_RULES, stack)
        declared_tools = parse_json(exchange.declared_tools or b"null")
        if before and mask.strip:
            self._keep_calls_readable(before, declared_tools, exchange.channel)
        request = self._redact_body(exchange.request_body, exchange.request_headers)
        reply = self._redact_body(exchange.response_body, exchange.response_headers)
        redacted = replace(
            exchange,
            episode_label=exchange.episode_label and mask.hide_matches(exchange.episode_label),
            path=self._redact_path(exchange.path),
            sent_path=exchange.sent_path and self._redact_path(exchange.sent_path),
            request_headers=self._redact_headers(exchange.request_headers),
            request_body=request or b"",
            sent_body=exchange.sent_body and self._redact_body(exchange.sent_body, []),
            declared_tools=declared_tools and orjson.dumps(redact_setting(declared_tools, mask)),
            response_headers=self._redact_headers(exchange.response_headers),
            response_body=reply or b"",
            fault=exchange.fault and mask.hide_matches(exchange.fault),
            notes=self._redact_notes(exchange.notes) | {"redacted": True},
        )
        after = classify_exchange(redacted, STACK_RULES, stack)
        if after and any(map(mask.still_matches, _reply_texts(after.reply))):
            redacted.response_body, reply = b"", None  # the stream's pieces join up in some unknown way
            after = classify_exchange(redacted, STACK_RULES, stack)
        self._withheld += request is None or reply is None
        if before and after:
            self._attempts += 1
            if change := _first_change(before.verdict, after.verdict):
                self._verdict_changes[change] += 1
        return redacted

    def _keep_calls_readable(self, original: ClassifiedExchange, declared: Any, channel: str | None) -> None:
        offered = [[tool.name, tool.parameters] for tool in original.request.tools]
        called = [call.name for call in original.verdict.calls]
        self._mask.tool_words = set(keys_and_strings([offered, called, declared]))
        if original.verdict.outcome in _CALLS_IN_TEXT or get_channel(channel).uses_envelope:
            self._mask.keep_call_syntax(original.reply.text.strip() or original.reply.reasoning)

    def _redact_body(self, body: bytes, headers: Headers) -> bytes | None:
        """Return the body decompressed and redacted, or None if it cannot be read."""
        try:
            return body and redact_body(decompress(body, headers), self._mask)
        except UnreadableError:
            return None

    def _redact_headers(self, headers: Headers) -> Headers:
        kept = without_headers(headers, "content-encoding", "content-length")
        return [(name, self._mask.hide_matches(value)) for name, value in kept]

    def _redact_path(self, path: str) -> str:
        return self._mask.hide_matches(path).replace(" ", "%20")

    def _redact_notes(self, notes: Any) -> Any:
        if isinstance(notes, dict):
            return {
                key: redact_data(value, self._mask) if key in _PRIVATE_NOTES else self._redact_notes(value)
                for key, value in notes.items()
            }
        return list(map(self._redact_notes, notes)) if isinstance(notes, list) else notes


def _reply_texts(reply: Reply) -> Iterator[str]:
    for choice in (reply, *reply.other_choices):
        yield from (choice.text, choice.reasoning, choice.error or "")
        for call in choice.calls:
            yield from keys_and_strings(call.raw if call.arguments is None else call.arguments)


def _first_change(before: AttemptVerdict, after: AttemptVerdict) -> str | None:
    differs = {
        f"{before.outcome} to {after.outcome}": before.outcome != after.outcome,
        "cause": before.cause != after.cause,
        "validity": (before.valid, before.faithful) != (after.valid, after.faithful),
        "tools offered": before.offered != after.offered,
        "findings": [each.code for each in before.findings] != [each.code for each in after.findings],
        "blame": before.blame != after.blame,
    }
    return next((aspect for aspect, changed in differs.items() if changed), None)
