"""The errand of a bench: one pass through a case."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import orjson

from turntap.channels.base import Channel
from turntap.channels.registry import get_channel
from turntap.channels.stream_filter import ToolCallStreamFilter
from turntap.replay.plan import Arm
from turntap.replay.sender import Sender
from turntap.replay.toolbox import Toolbox
from turntap.suites import Case
from turntap.suites.case import arm_of
from turntap.suites.case_run import classify_case_reply
from turntap.suites.conversation import Conversation
from turntap.suites.key import NOTE
from turntap.wire.apis import PATHS, read_request
from turntap.wire.exchange import Exchange
from turntap.wire.types import Api, Json
from turntap.wire.writers.reply import Part


@dataclass(frozen=True, kw_only=True)
class Asking:
    """How every case of a run is put."""

    temperature: float = 0.0
    max_tokens: int | None = None
    max_steps: int = 8  # in one round of a multi-turn case


@dataclass(frozen=True, kw_only=True)
class Question:
    run_name: str
    case: Case
    repeat: int
    asking: Asking
    toolbox: Toolbox | None
    answered: Sequence[Exchange]  # a case that was interrupted goes on from the replies that it already has

    async def run(self, sender: Sender, arm: Arm) -> None:
        provider = self.toolbox.provider if self.toolbox else None
        conversation = Conversation(self.case, self.asking.max_steps, provider)
        answered = iter(self.answered)
        while key := conversation.key:
            exchange = next(answered, None)
            if exchange is None:
                exchange = self._exchange(arm, conversation.fields())
                exchange.notes[NOTE] = orjson.loads(orjson.dumps(key))
                await sender.send(arm, exchange, read_request(Api.CHAT, exchange.request_body))
            if not self.case.multi_turn:
                return
            reading = classify_case_reply(key, exchange)
            words = _words(reading.reply.text, get_channel(arm.channel))
            conversation.heard(key, reading.verdict.outcome, reading.verdict.calls, words)

    def after(self, kept: Sequence[Exchange]) -> "Question":
        return replace(self, answered=[*self.answered, *kept])

    def _exchange(self, arm: Arm, fields: Json) -> Exchange:
        body = {"model": arm.model, **fields, "temperature": self.asking.temperature}
        if self.asking.max_tokens:
            body["max_tokens"] = self.asking.max_tokens
        return Exchange(
            run=self.run_name,
            arm=arm_name(arm, self.case),
            episode_label=self.case.id,
            repeat=self.repeat,
            path=PATHS[Api.CHAT],
            request_body=orjson.dumps(body),
        )


def arm_name(arm: Arm, case: Case) -> str:
    return arm_of(arm.name(""), case.variant)


def _words(text: str, channel: Channel) -> str:
    """An answer as a harness would keep it: without thinking, and out of its envelope."""
    sieve = ToolCallStreamFilter(
        {}, enveloped=channel.uses_envelope and not channel.forces_call, json_answer=False, thinking=False
    )
    pieces = sieve.feed(text) + sieve.close("", read_calls=False)[0]
    return "".join(piece.text for piece in pieces if piece.part is Part.TEXT)
