"""The hook behind --repair: sends a turn under the remembered plan, judges its reply, and sends it again if need be."""

import asyncio
import logging
import time
from collections.abc import Awaitable, Callable, Coroutine
from dataclasses import replace
from functools import partial
from typing import Any

from turntap.channels.draft import RewriteOptions
from turntap.channels.errors import ChannelError
from turntap.channels.repair import quick_checks
from turntap.channels.repair.attempts import TurnAttempts
from turntap.channels.repair.memory import PlanMemory
from turntap.channels.repair.plan import PlannedRequest
from turntap.channels.repair.reply import ReplyRepairer
from turntap.classify.live_repairs import LiveRepair, note_live_repairs
from turntap.classify.turn.classifier import classify_exchange
from turntap.proxy.channel_rewrite import TurnRewriter
from turntap.proxy.editing_filter import EditingFilter
from turntap.proxy.hooks import LiveTurn, ReplyFilter
from turntap.proxy.offload import run_by_size, run_in_thread
from turntap.proxy.reply_adapters import RepairerAdapter, ReplyAdapter
from turntap.proxy.server_watch import ServerWatch
from turntap.stacks.registry import STACK_RULES
from turntap.wire.apis import APIS, detect_api, read_reply

_CONNECT_TIME = 0.005  # by then a new connection has taken the request, and the model has yet to answer
_FIRST_LOOKUP_TIME = 0.5  # from the request's start, so a real model's first output seldom has to wait
_LOOKUP_POLL = 0.005
_DROPPED = "turntap dropped this reply, since the look-up showed that the model had not been given its tools."

_log = logging.getLogger(__name__)


class RepairHook:
    """Holds what the turns share. A request for which nothing is known goes out at once, unparsed."""

    def __init__(
        self,
        options: RewriteOptions,
        rewriter: TurnRewriter,
        server: ServerWatch,
        warn: Callable[[str], None],
    ) -> None:
        self.options, self.rewriter, self.server = options, rewriter, server
        self.memory = PlanMemory()
        self._warn = warn
        self._has_reported_bug = False
        self._tasks: set[asyncio.Task[None]] = set()
        self._learning: dict[asyncio.Task[Any], str] = {}  # the model, for each task that may change its plan
        server.on_change = self.memory.forget

    def __call__(self, turn: LiveTurn) -> ReplyFilter | Awaitable[ReplyFilter] | None:
        if APIS[turn.api].writer is None:
            return None
        turn.flow.delay_saving()
        if turn.is_compressed or turn.needs_history or turn.model in self._learning.values():
            return self._start_with_plan(turn)
        return self._start_with_plan(turn) if self._may_have_plan(turn) else _RepairFilter(self, turn)

    def new_attempts(self, turn: LiveTurn) -> TurnAttempts:
        # The stack cannot continue a response that it never made, so a restored history goes as a chat.
        options = replace(self.options, stack=self.server.stack(turn.model), to_chat=turn.needs_history)
        return TurnAttempts(self.memory, turn.request, options)

    def in_background(self, work: Coroutine[Any, Any, None]) -> None:
        task = asyncio.create_task(work)
        self._tasks.add(task)
        task.add_done_callback(self._tasks.discard)

    def hold_turns_of(self, model: str) -> None:
        """Make the model's new turns wait for the present task, which may learn a plan for them."""
        if task := asyncio.current_task():
            self._learning[task] = model
            task.add_done_callback(self._learning.pop)

    def watch_if_learned(self, turn: LiveTurn) -> None:
        if self.memory.has_plan(turn.model, turn.api):
            self.server.watch_for_restart()

    def report_bug(self, error: Exception) -> None:
        _log.debug("--repair failed", exc_info=error)
        if not self._has_reported_bug:
            self._has_reported_bug = True
            self._warn(f"--repair failed on a turn, and left it as it was ({error!r}). Please report that.")

    def _may_have_plan(self, turn: LiveTurn) -> bool:
        stack = self.server.stack(turn.model)
        return self.memory.has_plan(turn.model, turn.api) or quick_checks.stack_may_drop_tools(
            stack, turn.api, turn.plain_body
        )

    async def _start_with_plan(self, turn: LiveTurn) -> ReplyFilter:
        await turn.read_request()
        if learning := [task for task, model in self._learning.items() if model == turn.model]:
            await asyncio.wait(learning)
        if not (turn.needs_history or self._may_have_plan(turn)):
            return _RepairFilter(self, turn)
        await self.server.current_stack(turn.model, turn.headers)
        self.watch_if_learned(turn)
        attempts = self.new_attempts(turn)
        try:
            return _RepairFilter(self, turn, attempts, await turn.run(attempts.first))
        except ChannelError:
            return _RepairFilter(self, turn)
        except Exception as error:
            self.report_bug(error)
            turn.undo_rewrite()
            return _RepairFilter(self, turn)


class _RepairFilter(EditingFilter):
    """Carries one turn through its attempts."""

    def __init__(
        self,
        hook: RepairHook,
        turn: LiveTurn,
        attempts: TurnAttempts | None = None,
        planned: PlannedRequest | None = None,
    ) -> None:
        self.turn, self._hook, self._attempts = turn, hook, attempts
        self._seen_stack = hook.server.stack(turn.model)
        self._first: ReplyAdapter | None = None  # the first reply, once another attempt has taken its place
        self._lookup_deadline = time.monotonic() + _FIRST_LOOKUP_TIME
        self._apply(planned or PlannedRequest())
        super().__init__(turn)

    async def relay(self) -> None:
        self._parse_early()
        try:
            while await self._run_attempt():
                pass
        except Exception as error:
            self._hook.memory.forget(self.turn.model)  # so that the client's retry passes as it is
            if self.released or not self._first:
                raise
            self._hook.report_bug(error)
            self._give_first_reply(self._first)

    def cancel(self) -> None:
        super().cancel()
        if self.released:  # a client may leave at the last event, or at an error event
            self._hook.in_background(self._learn())

    async def before_first_output(self, adapter: ReplyAdapter) -> None:
        """Wait briefly for a model's first look-up, which may show that this reply was written without the tools."""
        turn, server = self.turn, self._hook.server
        if not server.awaits_first_answer(turn.model) or adapter.is_error:
            return
        if quick_checks.may_offer_tools(turn.plain_body) and not quick_checks.may_hold_native_call(
            adapter.body
        ):
            while server.awaits_first_answer(turn.model) and time.monotonic() < self._lookup_deadline:
                await asyncio.sleep(_LOOKUP_POLL)

    def note_repairs(self, adapter: ReplyAdapter) -> None:
        note_live_repairs(self.turn.exchange.notes, [*self._request_repairs, *adapter.live_repairs])

    async def _run_attempt(self) -> bool:
        """Take one reply. Return whether the turn was sent again."""
        adapter = self._adapter
        if not await self.pump(adapter, hold=True, should_stop=self._lookup_has_news):
            if planned := await self._guarded(self._plan_for_lookup()):
                self._send_again(planned)
            return True
        self.note_repairs(adapter)
        was_released = self.released
        if not was_released and (planned := await self._guarded(self._judge(may_send=True))):
            self._first = self._first or adapter
            self._send_again(planned)
            return True
        if (
            self._first
            and not was_released
            and (not adapter.head or (self._attempts and self._attempts.gave_up))
        ):
            self._give_first_reply(self._first)
            return False
        self.turn.flow.save()
        if was_released:
            self._hook.in_background(self._learn())
        self.deliver(adapter)
        return False

    def _apply(self, planned: PlannedRequest) -> None:
        """Rewrite the exchange that is about to be sent, and prepare for its reply."""
        turn, hook = self.turn, self._hook
        hook.rewriter.rewrite(turn, planned.sent)
        self._request_repairs: list[LiveRepair] = planned.live_repairs
        self._adapter: ReplyAdapter
        if planned.needs_translator:
            options = replace(hook.options, stack=hook.server.stack(turn.model))
            self._adapter = hook.rewriter.translate_reply(turn, planned.channel, options, correct=True)
        else:
            repairer = ReplyRepairer(
                turn.api, lambda: turn.request, turn.exchange.id, accept_quoted=hook.options.accept_quoted
            )
            self._adapter = RepairerAdapter(repairer, hook.report_bug)
        self.note_repairs(self._adapter)

    def _send_again(self, planned: PlannedRequest) -> None:
        self._mark_withheld()
        self.expect_reply()
        self.turn.flow.send_again(partial(self._apply, planned), _DROPPED)

    def _give_first_reply(self, first: ReplyAdapter) -> None:
        self._mark_withheld()
        self.turn.flow.save()
        self.deliver(first)

    def _mark_withheld(self) -> None:
        if self._first and self._first is not self._adapter:
            self.turn.exchange.notes["withheld"] = True

    def _parse_early(self) -> None:
        """Parse the request while the model reads it, so that the first output does not wait for that."""
        if self.turn.flow.has_sent():
            self.turn.start_parsing()
        else:
            self._loop.call_later(_CONNECT_TIME, self.turn.start_parsing)

    def _lookup_has_news(self) -> bool:
        turn, stack = self.turn, self._hook.server.stack(self.turn.model)
        if stack is self._seen_stack or (self.head and self.head.status >= 300):
            return False
        self._seen_stack = stack
        return quick_checks.stack_may_drop_tools(stack, turn.api, turn.plain_body)

    async def _plan_for_lookup(self) -> PlannedRequest | None:
        attempts, stack = await self._get_attempts(), self._seen_stack
        return await self.turn.run(partial(attempts.after_lookup, stack)) if stack else None

    async def _get_attempts(self) -> TurnAttempts:
        await self.turn.read_request()
        self._attempts = self._attempts or self._hook.new_attempts(self.turn)
        return self._attempts

    async def _learn(self) -> None:
        await self._guarded(self._judge(may_send=False))

    async def _judge(self, *, may_send: bool) -> PlannedRequest | None:
        """Classify the attempt, unless it is plainly healthy, and return the request that should follow it."""
        turn, hook, adapter = self.turn, self._hook, self._adapter
        is_trying = self._attempts is not None and self._attempts.is_trying
        if not is_trying and not await self._may_be_broken(adapter):
            return None
        if not may_send:
            hook.hold_turns_of(turn.model)
        stack = await hook.server.current_stack(turn.model, turn.headers)
        attempts = await self._get_attempts()

        def decide() -> PlannedRequest | None:
            exchange = replace(
                turn.exchange, request_body=turn.client_body, response_body=bytes(adapter.body)
            )
            classified = classify_exchange(exchange, STACK_RULES, stack)
            return attempts.after(classified, may_send=may_send) if classified else None

        planned = await run_in_thread(decide)
        hook.watch_if_learned(turn)
        return planned

    async def _may_be_broken(self, adapter: ReplyAdapter) -> bool:
        turn, head = self.turn, adapter.head
        if head is None or quick_checks.is_beyond_repair(head.status):
            return False
        if (adapter.reply and adapter.reply.calls) or adapter.live_repairs:
            return False
        await self.before_first_output(adapter)
        api = detect_api("POST", turn.exchange.upstream_path) or turn.api
        read = partial(read_reply, api, bytes(adapter.body), head.headers, head.status)
        reply = await run_by_size(adapter.size, read)
        if reply.calls and not reply.error:
            self._hook.memory.note_parsed_call(turn.model, turn.api)
        body = turn.exchange.sent_body or turn.plain_body
        return quick_checks.may_be_broken(reply, body, self._hook.server.stack(turn.model))

    async def _guarded(self, decision: Awaitable[PlannedRequest | None]) -> PlannedRequest | None:
        try:
            return await decision
        except ChannelError:
            return None
        except Exception as error:
            self._hook.report_bug(error)
            return None
