"""Turns a run's valid calls into the cases of a suite, for `turntap suite`."""

from collections import Counter
from collections.abc import Iterator

import orjson
import xxhash

from turntap.channels.errors import ChannelError
from turntap.replay.recorded_request import load_recorded_request
from turntap.store.database import DamagedRowError
from turntap.store.runs import Selection
from turntap.store.store import Store
from turntap.wire.apis.translation import chat_messages
from turntap.wire.tools import chat_tool
from turntap.wire.types import Json


def suite_entries(store: Store, selection: Selection, left_out: Counter[str]) -> Iterator[Json]:
    """Yield the lines of a suite that expects a run's valid calls. Count the other turns in `left_out`, by reason."""
    seen_questions: set[bytes] = set()
    current_tools = None  # a line of tools applies to the cases after it
    for turn in store.turns([selection]):
        if not (turn.counted and turn.valid and turn.faithful) or any(call.errors for call in turn.calls):
            left_out["with no valid call"] += 1
            continue
        try:
            request = load_recorded_request(store, turn.id).request
        except ChannelError as error:
            is_damaged = isinstance(error.__cause__, DamagedRowError)
            left_out["whose stored bytes are damaged" if is_damaged else "whose request is not whole"] += 1
            continue
        if not (request.tools and request.messages):
            left_out["with tools only in the prompt"] += 1
            continue
        tools = [chat_tool(tool)["function"] for tool in request.tools]
        messages = chat_messages(request.messages)
        question = xxhash.xxh3_128_digest(orjson.dumps([tools, messages]))
        if question in seen_questions:
            left_out["with an earlier turn's question"] += 1
            continue
        seen_questions.add(question)
        if tools != current_tools:
            current_tools = tools
            yield {"tools": tools}
        expect = [{"name": call.name, "arguments": call.arguments} for call in turn.calls]
        yield {"id": turn.id, "messages": messages, "expect": expect}
