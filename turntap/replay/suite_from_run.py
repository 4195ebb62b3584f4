"""A recorded run as a suite, with its valid calls as the reference."""

from collections import Counter
from collections.abc import Iterator

import orjson
import xxhash

from turntap.channels.errors import ChannelError
from turntap.replay.recorded_request import load_recorded_request
from turntap.store.runs import Selection
from turntap.store.store import Store
from turntap.wire.types import Json
from turntap.wire.writers.conversation import chat_messages, chat_tool


def suite_entries(store: Store, selection: Selection, left_out: Counter[str]) -> Iterator[Json]:
    """In our own format. `left_out` counts the other turns, by words that follow their number."""
    asked: set[bytes] = set()
    catalogue = None
    for turn in store.turns([selection]):
        if not (turn.counted and turn.valid and turn.faithful) or any(call.errors for call in turn.calls):
            left_out["with no valid call"] += 1
            continue
        try:
            request = load_recorded_request(store, turn.id).request
        except ChannelError:
            left_out["whose request is not whole"] += 1
            continue
        if not (request.tools and request.messages):
            left_out["with tools only in the prompt"] += 1
            continue
        tools = [chat_tool(tool)["function"] for tool in request.tools]
        messages = chat_messages(request.messages)
        question = xxhash.xxh3_128_digest(orjson.dumps([tools, messages]))
        if question in asked:
            left_out["with an earlier turn's question"] += 1
            continue
        asked.add(question)
        if tools != catalogue:
            catalogue = tools
            yield {"tools": tools}
        expect = [{"name": call.name, "arguments": call.arguments} for call in turn.calls]
        yield {"id": turn.id, "messages": messages, "expect": expect}
