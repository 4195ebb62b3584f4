"""Sends a request through the `repair` channel: the attempts that the proxy would make, and the repairs to each."""

from collections import defaultdict
from collections.abc import Awaitable, Callable, Iterable
from dataclasses import replace

from turntap.channels.draft import RewriteOptions
from turntap.channels.errors import ChannelError
from turntap.channels.repair.attempts import TurnAttempts
from turntap.channels.repair.memory import PlanMemory
from turntap.channels.repair.plan import PlannedRequest
from turntap.channels.repair.reply import ReplyRepairer
from turntap.channels.response_translator import ResponseTranslator
from turntap.channels.rewriting import RewrittenRequest
from turntap.classify.live_repairs import LiveRepair, note_live_repairs
from turntap.classify.stack_info import StackInfo
from turntap.classify.turn.classifier import classify_exchange
from turntap.replay.plan import Arm
from turntap.stacks.registry import STACK_RULES
from turntap.wire.apis import detect_api
from turntap.wire.exchange import Ending, Exchange
from turntap.wire.types import Request

SendAttempt = Callable[[Exchange, RewrittenRequest], Awaitable[None]]  # fills in the id and the reply


class RepairLoop:
    """Remembers the plans that have worked, for each arm apart, so that no arm's result depends on another."""

    def __init__(self, max_extra_requests: int | None = None) -> None:
        self._memories = defaultdict[Arm, PlanMemory](PlanMemory)
        self._stacks: dict[tuple[Arm, str], StackInfo | None] = {}  # each model's latest look-up
        self._extra_left = max_extra_requests

    async def send(
        self,
        arm: Arm,
        template: Exchange,
        request: Request,
        options: RewriteOptions,
        send_attempt: SendAttempt,
    ) -> list[Exchange]:
        """Return the attempts, each a copy of `template` with its reply. A ChannelError means that none was sent."""
        model = options.model or request.model
        if self._stacks.setdefault((arm, model), options.stack) != options.stack:
            self._stacks[arm, model] = options.stack
            self._memories[arm].forget(model)
        attempts = TurnAttempts(self._memories[arm], request, options)
        planned: PlannedRequest | None = attempts.first()
        sent: list[Exchange] = []
        while planned:
            exchange = replace(template, notes=template.notes.copy())
            if sent:
                exchange.notes["repair_of"] = sent[-1].id
            sent.append(exchange)
            await send_attempt(exchange, planned.sent)
            has_streamed = _note_repairs(exchange, request, planned, options)
            classified = classify_exchange(exchange, STACK_RULES, options.stack)
            may_send = not has_streamed and self._extra_left != 0
            try:
                planned = attempts.after(classified, may_send=may_send) if classified else None
            except ChannelError:
                planned = None
            if planned and self._extra_left:
                self._extra_left -= 1
        for exchange in sent[1:] if attempts.gave_up else sent[1:-1]:
            exchange.notes["withheld"] = True
        return sent


def deciding_attempts(exchanges: Iterable[Exchange]) -> list[Exchange]:
    """Given the attempts of some turns in order, return for each turn the one whose reply a client would get."""
    deciding: list[Exchange] = []
    for exchange in exchanges:
        if "repair_of" not in exchange.notes:
            deciding.append(exchange)
        elif not exchange.notes.get("withheld"):
            deciding[-1] = exchange
    return deciding


def _note_repairs(
    exchange: Exchange, request: Request, planned: PlannedRequest, options: RewriteOptions
) -> bool:
    """List what was done to the request, and what the proxy would do to the reply.

    Return whether a client would have had some of its output already, after which no other attempt may follow.
    """
    # A replay to another kind of stack translates on every channel, so that is no repair.
    repairs = [
        each
        for each in planned.live_repairs
        if not (options.to_chat and each is LiveRepair.TRANSLATED_TO_CHAT)
    ]
    has_streamed = False
    if exchange.status is not None:
        editor: ReplyRepairer | ResponseTranslator = ReplyRepairer(
            request.api, lambda: request, exchange.id, accept_quoted=options.accept_quoted
        )
        if planned.needs_translator:
            api, body = detect_api("POST", exchange.upstream_path) or request.api, exchange.upstream_body
            editor = ResponseTranslator(
                request, planned.channel, api, body, exchange.id, options=options, correct=True
            )
        editor.begin(exchange.status, exchange.response_headers)
        has_streamed = bool(editor.feed(exchange.response_body)) and editor.has_output
        editor.end(whole=exchange.ending is Ending.COMPLETE)
        repairs += editor.live_repairs
    note_live_repairs(exchange.notes, repairs)
    return has_streamed
