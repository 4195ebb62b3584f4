"""The recording that the demo ships, and the servers that play it."""

from collections.abc import AsyncIterator
from contextlib import AsyncExitStack, asynccontextmanager
from dataclasses import asdict
from importlib.resources import files

import orjson

from turntap.classify.stack_info import StackInfo
from turntap.errors import UnfinishedError
from turntap.http.access import AccessPolicy
from turntap.proxy.playback import playing
from turntap.proxy.playback_index import Library
from turntap.stacks.upstream import Upstream, parse_url
from turntap.store.runs import Selection
from turntap.store.store import Store
from turntap.wire.exchange_json import exchange_from_json, exchange_to_json
from turntap.workflows.demo.agent import MODEL

TAPE = files(__package__) / "tape.jsonl"


def tape_of(store: Store) -> bytes:
    """A line for each turn: the exchange, and what its server said of itself."""
    turns = store.turns([Selection(run.name) for run in store.runs()])
    lines = (
        {"stack": asdict(turn.stack), "exchange": exchange_to_json(store.deciding_exchange(turn.id))}
        for turn in turns
    )
    return b"".join(orjson.dumps(line) + b"\n" for line in lines)


def recorded_stacks() -> dict[str, StackInfo]:
    lines = map(orjson.loads, TAPE.read_bytes().splitlines())
    return {line["exchange"]["upstream"]: StackInfo(**line["stack"]) for line in lines}


@asynccontextmanager
async def played_back() -> AsyncIterator[dict[str, Upstream]]:
    """A server on loopback for each one that was recorded, under its name."""
    recorded = [exchange_from_json(orjson.loads(line)["exchange"]) for line in TAPE.read_bytes().splitlines()]
    by_id = {exchange.id: exchange for exchange in recorded}
    upstreams, misses = {}, list[str]()
    async with AsyncExitStack() as servers:
        for name, stack in recorded_stacks().items():
            ids = [exchange.id for exchange in recorded if exchange.upstream == name]
            library = Library(ids, by_id.__getitem__, {MODEL: stack})
            url = await servers.enter_async_context(playing(library, AccessPolicy(), 0, misses.append))
            upstreams[name] = parse_url(url, name)
        yield upstreams
    if misses:
        raise UnfinishedError(f"The demo's recording is out of date: run scripts/record_demo.py. {misses[0]}")
