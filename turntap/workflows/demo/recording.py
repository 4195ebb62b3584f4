"""Play back the recording of real servers that ships with the demo. scripts/record_demo.py makes it."""

from collections.abc import AsyncIterator
from contextlib import AsyncExitStack, asynccontextmanager
from importlib.resources import files

import orjson

from turntap.classify.stack_info import StackInfo
from turntap.errors import UnfinishedError
from turntap.http.access import AccessPolicy
from turntap.proxy.playback import open_playback
from turntap.proxy.playback_index import PlaybackIndex
from turntap.stacks.upstream import Upstream, parse_url
from turntap.wire.exchange_json import exchange_from_json
from turntap.workflows.demo.scenario import MODEL

RECORDING = files(__package__) / "recording.jsonl"


def recorded_stacks() -> dict[str, StackInfo]:
    """Return what each recorded server was, by the name of its upstream."""
    lines = map(orjson.loads, RECORDING.read_bytes().splitlines())
    return {line["exchange"]["upstream"]: StackInfo(**line["stack"]) for line in lines}


@asynccontextmanager
async def serve_recording() -> AsyncIterator[dict[str, Upstream]]:
    """Start a playback server on loopback for each recorded server, and yield them by name."""
    lines = map(orjson.loads, RECORDING.read_bytes().splitlines())
    by_id = {line["exchange"]["id"]: exchange_from_json(line["exchange"]) for line in lines}
    upstreams, misses = {}, list[str]()
    async with AsyncExitStack() as servers:
        for name, stack in recorded_stacks().items():
            ids = [exchange.id for exchange in by_id.values() if exchange.upstream == name]
            index = PlaybackIndex(ids, by_id.__getitem__, {MODEL: stack})
            url = await servers.enter_async_context(open_playback(index, AccessPolicy(), 0, misses.append))
            upstreams[name] = parse_url(url, name)
        yield upstreams
    if misses:
        raise UnfinishedError(f"The demo's recording is out of date: run scripts/record_demo.py. {misses[0]}")
