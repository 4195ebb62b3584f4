"""Decides which events of a reply can go out now, and edits those that are still held when it ends."""

import logging
from collections.abc import Callable
from dataclasses import replace
from functools import cache

from turntap.channels.repair.reply_calls import NativeCallWatcher
from turntap.channels.repair.reply_text import TextCallWatcher
from turntap.classify.live_repairs import LiveRepair
from turntap.classify.turn.answer import expects_structured_calls, has_ended
from turntap.wire.apis import APIS
from turntap.wire.apis.editors import EDITORS
from turntap.wire.apis.editors.base import ReplyEdit
from turntap.wire.apis.editors.held import EventReading, EventStage, FieldKind, HeldEvent, HeldEvents
from turntap.wire.apis.reply_builder import ReplyBuilder
from turntap.wire.apis.spec import ReplyWriter
from turntap.wire.events import DONE_PAYLOAD, Event, Signal
from turntap.wire.types import Api, Finish, Json, Reply, Request

_MAX_EMPTY_EVENTS = 4  # that wait with the start of a block of text
_TEXT_KINDS = (FieldKind.TEXT, FieldKind.REASONING)
_ENDING_STAGES = (EventStage.CLOSING, EventStage.LAST)

_log = logging.getLogger(__name__)


class EventQueue:
    """The events of one reply, on their way to the client. An event's *position* counts them from 0.

    The start of a block of text waits for the block's first words. If those are a call, the block can then be
    left out: clients refuse an empty one in a history.
    """

    def __init__(
        self, api: Api, get_request: Callable[[], Request], serial: str, accept_quoted: bool
    ) -> None:
        self._spec, self._editor, self._serial = APIS[api], EDITORS[api](), serial
        self._get_request = cache(get_request)
        self._text = TextCallWatcher(self._get_request, accept_quoted)
        self._calls: NativeCallWatcher | None = None  # once there is one, text is no longer watched
        self._ready: list[bytes] = []
        self._released = 0  # the position of the first held event
        self._block_start: int | None = None  # the position of one whose block has no words yet
        self._empty_events = 0  # since then
        self._block_starts: dict[int, int] = {}  # by the position of each event that one waits for
        self._closing_position: int | None = None
        self._closing: list[Json] = []
        self.held = HeldEvents()
        self.has_output = False
        self.is_over = False  # nothing more is held or edited
        self.live_repairs: list[LiveRepair] = []

    def add(self, raw: bytes, event: Event | None) -> None:
        """Take the next piece of the stream, or a whole document."""
        held = HeldEvent(raw, self._read(event), is_json=type(event) is dict)
        position = self._released + len(self.held)
        self.held.append(held)
        try:
            self._watch(held, event, position)
        except Exception as error:
            self._pass_after_fault(error)
        self._release(self._find_first_held())

    def end(self) -> None:
        """Take the end of a body that came whole. Some streams stop at the finish reason."""
        if self._closing and not self.is_over:
            try:
                self._repair(has_done_mark=False)
            except Exception as error:
                self._pass_after_fault(error)
        self.give_up()

    def give_up(self) -> None:
        """Release all that is held as it came, and hold no more."""
        self.is_over = True
        self._release(self._released + len(self.held))

    def take_ready(self) -> bytes:
        ready, self._ready = self._ready, []
        return b"".join(ready)

    def keep_alive(self) -> bytes:
        """Return an event that adds nothing, or the held ones if they only wait for their block's first words."""
        if self._block_start == self._released:
            self._block_start = None
            self._release(self._find_first_held())
        if self.held and not self._ready:
            try:
                self._ready.append(self._editor.keep_alive(next(iter(self.held)), self._new_writer()))
            except Exception as error:
                self._pass_after_fault(error)
        return self.take_ready()

    def _read(self, event: Event | None) -> EventReading:
        if type(event) is dict:
            try:
                return self._editor.read(event)
            except Exception as error:
                self._pass_after_fault(error)
        if event is None:
            return EventReading()
        return EventReading(EventStage.LAST if event is Signal.DONE else EventStage.UNEDITABLE)

    def _watch(self, held: HeldEvent, event: Event | None, position: int) -> None:
        (stage, fields, _), has_words = held.reading, False
        for each in fields:
            has_words = has_words or each.kind not in _TEXT_KINDS or not each.value.isspace()
        self.has_output |= has_words
        self.is_over |= stage is EventStage.UNEDITABLE
        if self.is_over:
            return
        for each in fields:
            if each.kind not in _TEXT_KINDS:
                self._calls = self._calls or NativeCallWatcher(self._get_request().tools)
                self._calls.add(each, held, position)
            elif self._calls is None:
                self._text.add(each, position)
        if self._block_start is not None or stage is EventStage.OPENS_TEXT:
            self._watch_block_start(held, position, has_words)
        if self._closing_position is not None or stage in _ENDING_STAGES:
            self._watch_ending(stage, event, position)
        elif self._calls or self._text.first_held is not None:
            self.is_over = not expects_structured_calls(self._get_request())

    def _watch_block_start(self, held: HeldEvent, position: int, has_words: bool) -> None:
        if self._block_start is None:
            self._block_start, self._empty_events = position, 0
        self._block_starts[position] = self._block_start
        self._empty_events += not held.raw.isspace()
        if has_words or self._empty_events > _MAX_EMPTY_EVENTS:
            self._block_start = None

    def _watch_ending(self, stage: EventStage, event: Event | None, position: int) -> None:
        may_need_repair = self._calls.first_held is not None if self._calls else self._text.may_have_call
        if not (may_need_repair and expects_structured_calls(self._get_request())):
            self.is_over = True
            return
        if self._closing_position is None:
            self._closing_position = position
        if type(event) is dict:
            self._closing.append(event)
        if stage is EventStage.LAST:
            self._repair(has_done_mark=event is Signal.DONE)

    def _find_first_held(self) -> int:
        end = self._released + len(self.held)
        if self.is_over:
            return end
        first = (self._calls or self._text).first_held
        if first is None:
            first = end if self._closing_position is None else self._closing_position
        if self._block_start is not None:
            first = min(first, self._block_start)
        return self._block_starts.get(first, first)

    def _release(self, until: int) -> None:
        while self._released < until:
            self._ready.append(self.held.take_first())
            self._released += 1

    def _repair(self, has_done_mark: bool) -> None:
        self.is_over = True
        ending, edit = self._read_ending(has_done_mark), ReplyEdit()
        if ending is None:
            return
        held, writer = self.held, self._new_writer()
        calls, text = self._calls, self._text
        repairs = calls.correct(held, edit) if calls else text.hand_over(ending, self._released, edit)
        if repairs:
            edit.added_calls = [
                replace(call, id=f"{writer.call_prefix}{self._serial}{number:02}")
                for number, call in enumerate(edit.added_calls)
            ]
            self._ready.append(self._editor.apply(edit, held, writer))
            self.live_repairs = repairs
            self._released += len(held)
            while held:  # no other thread would run while they were all freed at once
                held.take_first()

    def _read_ending(self, has_done_mark: bool) -> Reply | None:
        """Return what the closing events say, or None if the model may not have finished."""
        builder = ReplyBuilder(Reply())
        self._spec.merge_reply(self._closing, builder)
        ending = builder.reply
        if ending.finish is Finish.CALLS:
            ending.finish = Finish.STOP
        if ending.error is not None:
            return None
        if ending.finish is None:
            is_marked = has_done_mark and DONE_PAYLOAD in self._spec.last_event_marks
            is_whole = is_marked or ending.complete or (builder.recognised and not has_done_mark)
            return ending if is_whole else None
        return ending if has_ended(self._get_request(), ending) else None

    def _new_writer(self) -> ReplyWriter:
        assert self._spec.writer, "An API with an editor has a writer."
        return self._spec.writer(self._get_request(), self._serial)

    def _pass_after_fault(self, error: Exception) -> None:
        _log.warning("A reply was passed on unchanged, since repairing it raised %s.", type(error).__name__)
        self.has_output = True  # unknown, and a retry is the worse mistake
        self.give_up()
