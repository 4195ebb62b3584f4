"""Redact the exchanges of an export, and report which verdicts that changes."""

import re
from collections import Counter
from collections.abc import Iterable, Iterator
from contextlib import suppress
from dataclasses import replace
from typing import Any
from urllib.parse import quote, unquote, unquote_plus

import orjson

from turntap.channels.registry import get_channel
from turntap.classify.stack_info import StackInfo
from turntap.classify.turn.classifier import ClassifiedExchange, classify_exchange
from turntap.classify.verdict import AttemptVerdict, Outcome
from turntap.export.redaction.bodies import (
    TOOL_NAME,
    keys_and_strings,
    redact_body,
    redact_data,
    redact_strings,
    redact_value,
)
from turntap.export.redaction.json_tokens import hide_across_tokens
from turntap.export.redaction.mask import Mask
from turntap.export.redaction.mcp_credentials import find_mcp_credentials
from turntap.export.redaction.plays import PlayRedactor
from turntap.export.redaction.prompt_answers import redact_answer
from turntap.export.redaction.structure import Place
from turntap.http.headers import Headers, without_headers
from turntap.stacks.registry import STACK_RULES
from turntap.store.echoes import EchoFilter
from turntap.store.lookups import LookupRecord
from turntap.store.prompt_answers import holds_answer
from turntap.store.records import Record, RunRecord
from turntap.store.task_results import holds_result
from turntap.text import counted
from turntap.wire.encoding import decompress
from turntap.wire.exchange import Exchange, Notes
from turntap.wire.json_values import UnreadableError, make_writable, parse_json
from turntap.wire.tools import read_tools
from turntap.wire.types import Reply

_CALLS_IN_TEXT = (Outcome.TEXT_CALL, Outcome.MALFORMED_CALL)
_PRIVATE_NOTES = ("arguments", "result", "labels", "default", "initial_state")  # in a case's answer key
# In notes and plans, where we read them back.
_OWN_WORDS = ("cause", "rules", "channel", "stream", "api", "only", "live_repairs", "repair_of")
_PLACEHOLDER_IN_NAME = re.compile(r"\[redacted (\d+)\]")


class Redactor:
    """Applies a mask to each exchange, and classifies it before and after to see what was lost."""

    def __init__(self, mask: Mask) -> None:
        self._mask = mask
        self._plays = PlayRedactor(mask)
        self._stacks: dict[str | None, StackInfo] = {}
        self._attempts = self._withheld = 0
        self._verdict_changes: Counter[str] = Counter()
        self._last_untouched: str | None = None  # the latest exchange, if nothing in it was hidden

    def apply(self, records: Iterable[Record]) -> Iterator[Record]:
        for record in records:
            if isinstance(record, RunRecord):
                name = self._mask.hide_matches(record.name)
                plan = self._plays.redact_plan(record)
                yield replace(record, name=name, plan=self._redact_own_fields(plan))
            elif isinstance(record, LookupRecord):
                self._stacks[record.id] = record.stack
                yield self._redact_lookup(record)
            elif holds_answer(record):
                yield self._redact_answer(record)
            elif holds_result(record):
                without_text = replace(record, request_body=b"", response_body=b"")
                yield self._plays.redact(record, self.redact_exchange(without_text))
            else:
                matches = self._mask.match_count
                yield self._plays.redact(record, self.redact_exchange(record))
                is_untouched = self._mask.match_count == matches and not self._mask.strip
                self._last_untouched = record.id if is_untouched and record.request_body else None

    def describe(self) -> Iterator[str]:
        """Yield sentences for the user about what `apply` did."""
        yield from self.describe_matches()
        if changes := self._verdict_changes:
            listed = ", ".join(f"{change} ({count:,})" for change, count in changes.most_common())
            changed = f"{changes.total():,} of {counted(self._attempts, 'attempt')}"
            yield f"Whoever imports this gets another verdict for {changed}: {listed}."
        else:
            yield f"No verdict changes, in {counted(self._attempts, 'attempt')}."

    def describe_matches(self) -> Iterator[str]:
        """Yield sentences about what was hidden, and about the patterns that hid nothing."""
        matches = self._mask.match_count
        unmatched = self._mask.unmatched_patterns()
        where = " in what stripping leaves" if self._mask.strip else ""
        if unmatched and len(unmatched) == self._mask.pattern_count:
            yield f"No pattern matched anything{where}."
            if matches and not self._mask.strip:
                yield f"Redacted MCP servers' credentials in {counted(matches, 'place')}."
        else:
            if not self._mask.strip:
                yield f"Redacted {counted(matches, 'place')}."
            # By position, since a pattern is often the secret itself.
            yield from (f"Pattern {position} of --redact matched nothing{where}." for position in unmatched)
        if self._withheld:
            yield f"Left out of {counted(self._withheld, 'exchange')} a body that could not be made safe."

    def hide_matches(self, text: str) -> str:
        return self._mask.hide_matches(text)

    def _redact_lookup(self, lookup: LookupRecord) -> LookupRecord:
        hide, evidence = self._mask.hide_matches, lookup.stack.takes_tools_evidence
        stack = replace(lookup.stack, takes_tools_evidence=evidence and hide(evidence))
        return replace(lookup, upstream=hide(lookup.upstream), model=hide(lookup.model), stack=stack)

    def _redact_answer(self, exchange: Exchange) -> Exchange:
        keep_text = exchange.source_turn == self._last_untouched
        body = redact_answer(exchange, self._mask, keep_text=keep_text)
        return replace(self.redact_exchange(replace(exchange, response_body=b"")), response_body=body)

    def redact_exchange(self, exchange: Exchange) -> Exchange:
        exchange = replace(exchange)
        # The release that recorded it may have known fewer credentials.
        EchoFilter().redact_exchange(exchange)
        mask, stack = self._mask, self._stacks.get(exchange.lookup)
        before = classify_exchange(exchange, STACK_RULES, stack)
        declared_tools = parse_json(exchange.declared_tools or b"null")
        secrets = find_mcp_credentials(declared_tools, Place.TOOL)
        with suppress(UnreadableError):
            document = parse_json(decompress(exchange.request_body, exchange.request_headers))
            secrets |= find_mcp_credentials(make_writable(document), Place.REQUEST)
        mask.set_secrets(secrets)
        if before:
            self._keep_calls_readable(before, declared_tools, exchange.channel)
        request = self._redact_body(exchange.request_body, exchange.request_headers, Place.REQUEST)
        reply = self._redact_body(exchange.response_body, exchange.response_headers, Place.REPLY)
        redacted = replace(
            exchange,
            run=mask.hide_matches(exchange.run),
            upstream=mask.hide_matches(exchange.upstream),
            arm=exchange.arm and mask.hide_matches(exchange.arm),
            episode_label=exchange.episode_label and mask.hide_matches(exchange.episode_label),
            path=self._redact_path(exchange.path),
            sent_path=exchange.sent_path and self._redact_path(exchange.sent_path),
            request_headers=self._redact_headers(exchange.request_headers),
            request_body=request or b"",
            sent_body=exchange.sent_body and self._redact_body(exchange.sent_body, [], Place.REQUEST),
            declared_tools=declared_tools and orjson.dumps(redact_value(declared_tools, Place.TOOL, mask)),
            response_headers=self._redact_headers(exchange.response_headers),
            response_body=reply or b"",
            fault=exchange.fault and mask.hide_matches(exchange.fault),
            notes=self._redact_notes(exchange.notes) | {"redacted": True},
        )
        after = classify_exchange(redacted, STACK_RULES, stack)
        if after and self._is_still_private(after.reply):
            redacted.response_body, reply = b"", None  # the stream's pieces join up in some unknown way
            after = classify_exchange(redacted, STACK_RULES, stack)
        self._withheld += request is None or reply is None
        if before and after:
            self._attempts += 1
            if change := _first_change(before.verdict, after.verdict):
                self._verdict_changes[change] += 1
        return redacted

    def _keep_calls_readable(self, original: ClassifiedExchange, declared: Any, channel: str | None) -> None:
        offered = [[tool.name, tool.parameters] for tool in (*original.request.tools, *read_tools(declared))]
        called = [call.name for call in original.verdict.calls if TOOL_NAME.fullmatch(call.name)]
        self._mask.tool_words = set(keys_and_strings([offered, called]))
        has_text_calls = original.verdict.outcome in _CALLS_IN_TEXT or get_channel(channel).uses_envelope
        if self._mask.strip and has_text_calls:
            self._mask.keep_call_syntax(original.reply.text.strip() or original.reply.reasoning)

    def _is_still_private(self, reply: Reply) -> bool:
        mask = self._mask
        arguments = [call.raw for choice in (reply, *reply.other_choices) for call in choice.calls]
        if any(hide_across_tokens(text, mask) != text for text in arguments if text and not mask.strip):
            return True
        return any(map(mask.still_matches, _reply_texts(reply)))

    def _redact_body(self, body: bytes, headers: Headers, place: Place) -> bytes | None:
        """Return the body decompressed and redacted, or None if it cannot be read."""
        try:
            return body and redact_body(decompress(body, headers), place, self._mask)
        except UnreadableError:
            return None

    def _redact_headers(self, headers: Headers) -> Headers:
        kept = without_headers(headers, "content-encoding", "content-length")
        return [(self._redact_header_name(name), self._hide_escaped(value)) for name, value in kept]

    def _redact_header_name(self, name: str) -> str:
        """Hide the matches in a name, which must stay legal for playback to send it."""
        return _PLACEHOLDER_IN_NAME.sub(r"redacted-\1", self._mask.hide_matches(name))

    def _redact_path(self, path: str) -> str:
        return self._hide_escaped(path).replace(" ", "%20")

    def _hide_escaped(self, text: str) -> str:
        """Hide the matches in a path or a header, which may be UTF-8 read as Latin-1, and escaped as in a URL."""
        text = self._mask.hide_matches(text)
        decoded = text.encode("latin-1", "replace").decode(errors="replace")
        for plain in (unquote(decoded), unquote_plus(decoded)):
            if plain != text and self._mask.still_matches(plain):
                return quote(self._mask.hide_matches(plain), safe=" /?&=:@,;[]")
        return text

    def _redact_notes(self, notes: Notes) -> Any:
        known = {key: value for key, value in notes.items() if key in Notes.__annotations__}
        imported = {key: value for key, value in notes.items() if key not in known}
        return redact_data(imported, self._mask) | self._redact_own_fields(known)

    def _redact_own_fields(self, value: Any, key: str = "") -> Any:
        """Redact a plan or notes. Their keys are ours, but for those that name a tool or a parameter."""
        if key in _PRIVATE_NOTES:
            return redact_data(value, self._mask)
        if isinstance(value, list):
            return [self._redact_own_fields(inner, key) for inner in value]
        if isinstance(value, dict):
            hide = self._mask.hide_matches if key in ("signatures", "properties", "renamed") else str
            return {hide(name): self._redact_own_fields(inner, name) for name, inner in value.items()}
        return value if key in _OWN_WORDS else redact_strings(value, self._mask)


def _reply_texts(reply: Reply) -> Iterator[str]:
    for choice in (reply, *reply.other_choices):
        yield from (choice.text, choice.reasoning, choice.error or "")
        for call in choice.calls:
            yield call.name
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
