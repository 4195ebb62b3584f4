"""Applies a rewritten request to a live turn, for --channel and for --repair."""

from collections.abc import Callable
from dataclasses import dataclass, field

from turntap.channels.draft import RewriteOptions
from turntap.channels.registry import Channel
from turntap.channels.response_translator import ResponseTranslator
from turntap.channels.rewriting import RewrittenRequest
from turntap.classify.live_repairs import REPAIR_CHANNEL
from turntap.http.headers import header
from turntap.proxy.hooks import LiveTurn
from turntap.proxy.reply_adapters import TranslatorAdapter
from turntap.text import one_line
from turntap.wire.apis import APIS, detect_api, path_prefix

_MAX_WARNINGS = 32


@dataclass
class TurnRewriter:
    """Rewrites turns, and warns once of each thing that they lose. `name` is the channel that the user chose."""

    name: str
    warn: Callable[[str], None]
    _warned_of: set[str] = field(default_factory=set)

    def rewrite(self, turn: LiveTurn, sent: RewrittenRequest) -> None:
        """Have the upstream get `sent` in place of the client's request."""
        if sent.body is None:
            return
        key = header(turn.headers, "x-api-key")
        if sent.path and key and header(turn.headers, "authorization") is None:
            turn.headers.append(("Authorization", f"Bearer {key}"))  # where the other API looks for it
        turn.rewrite(sent.body, path_prefix(turn.exchange.path, turn.api) + sent.path if sent.path else None)
        turn.exchange.notes |= sent.notes
        self._note_lost(turn, list(sent.lost))

    def translate_reply(
        self, turn: LiveTurn, channel: Channel, options: RewriteOptions, *, correct: bool = False
    ) -> TranslatorAdapter:
        """Return the adapter that gives the reply to a rewritten request the shape that the client asked for."""
        request, exchange = turn.request, turn.exchange
        sent_api = detect_api("POST", exchange.upstream_path) or turn.api
        translator = ResponseTranslator(
            request, channel, sent_api, turn.body, exchange.id, options=options, correct=correct
        )
        if APIS[turn.api].stores_responses:
            exchange.notes["response_id"] = translator.writer.id
        self._note_lost(turn, [name for name in ("logprobs", "top_logprobs") if request.body.get(name)])
        return TranslatorAdapter(translator, same_api=sent_api is turn.api)

    def _note_lost(self, turn: LiveTurn, lost: list[str]) -> None:
        if not lost:
            return
        turn.exchange.notes["lost"] = [*turn.exchange.notes.get("lost", ()), *lost]
        new = [each for each in dict.fromkeys(lost) if each not in self._warned_of]
        if new and len(self._warned_of) < _MAX_WARNINGS:
            self._warned_of.update(new[:_MAX_WARNINGS])
            self.warn(
                f"turntap rewrites the request for {self._reason}, and sends it without: {one_line(', '.join(new))}."
            )

    @property
    def _reason(self) -> str:
        return "--repair" if self.name == REPAIR_CHANNEL else f"the {self.name} channel"
