"""The code that runs on a node, and the messages to and from it. A node sends requests, and stores nothing."""

import asyncio
import os
import pickle
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace
from functools import lru_cache
from typing import Any, NamedTuple

import uvloop
import zstandard

from turntap.channels.errors import ChannelError
from turntap.channels.wording import Wording
from turntap.errors import InputError, TurntapError
from turntap.replay.engines import Task
from turntap.replay.plan import Arm, SendPlan
from turntap.replay.sender import DeadTargetError, FinishedLookup, Sender, TargetServer
from turntap.stacks.upstream import Upstream, parse_url
from turntap.store.echoes import EchoFilter
from turntap.wire.chat_template import ChatTemplate
from turntap.wire.exchange import Exchange

# Each request of an episode repeats the one before, so the window must reach back over a whole request.
_COMPRESSION = zstandard.ZstdCompressionParameters.from_level(1, window_log=26, enable_ldm=True)
UPSTREAMS_VARIABLE = "TURNTAP_NODE_UPSTREAMS"


class NodeSetup(NamedTuple):
    """What holds for the whole run. It goes with every order."""

    plan: SendPlan
    wording: Wording
    templates: dict[Upstream, ChatTemplate]


class CheckOrder(NamedTuple):
    """Asks a node which of its upstreams are dead."""

    models: Sequence[str]


class SendOrder(NamedTuple):
    """Asks a node to do the tasks of one episode, in order."""

    arm: Arm
    tasks: Sequence[Task]


@dataclass
class NodeResult:
    """What became of one task."""

    exchanges: list[Exchange] = field(default_factory=list)
    skip_reason: str | None = None
    dead_reason: str | None = None  # why the stack was given up. The order's later tasks were not tried.


class NodeReport(NamedTuple):
    """A node's answer to a `SendOrder`."""

    results: list[NodeResult]
    lookups: list[FinishedLookup]


def pack(value: object) -> bytes:
    return zstandard.ZstdCompressor(compression_params=_COMPRESSION).compress(pickle.dumps(value))


def unpack(packed: bytes) -> Any:
    return pickle.loads(zstandard.decompress(packed))


def handle_order(packed_setup: bytes, packed_order: bytes) -> bytes:
    """Carry out an order, and return its packed answer, or the packed error for the driver to raise."""
    order = unpack(packed_order)
    try:
        node = _get_node_sender(packed_setup)
        return pack(node.runner.run(node.answer(order)))
    except TurntapError as error:
        return pack(error)


@lru_cache(maxsize=1)  # so that connections, templates and look-ups serve many episodes
def _get_node_sender(packed_setup: bytes) -> "NodeSender":
    try:
        return NodeSender(unpack(packed_setup))
    except InputError as error:
        raise InputError(f"{error} A node has the environment of its `ray start`.") from None


class NodeSender:
    """Sends to this node's own stacks. As their `ExchangeSink`, it gathers the exchanges into a report."""

    def __init__(self, setup: NodeSetup) -> None:
        self.runner = asyncio.Runner(loop_factory=uvloop.new_event_loop)
        self._plan = plan = setup.plan
        targets, self._echoes = {}, EchoFilter()
        for upstream in plan.upstreams:
            local = local_upstream(upstream)
            targets[upstream] = TargetServer(local, self, plan.timeout, plan.identify)
            keys = local.login_headers() + local.api_key_headers()
            self._echoes.add_credentials(keys, local.request_target("/"))
        self._sender = Sender(targets, setup.wording, setup.templates)
        self._result = NodeResult()  # of the task under way
        self._lookups: dict[str, FinishedLookup] = {}

    async def answer(self, order: CheckOrder | SendOrder) -> dict[str, str] | NodeReport:
        if isinstance(order, CheckOrder):
            return await self._sender.find_dead_upstreams(self._plan.arms, order.models)
        results = []
        for task in order.tasks:
            self._result = NodeResult()
            results.append(self._result)
            try:
                await task.run(self._sender, order.arm)
            except ChannelError as error:
                self._result.skip_reason = str(error)
            except DeadTargetError as error:
                self._result.dead_reason = str(error)
                break
        used = {exchange.lookup for result in results for exchange in result.exchanges if exchange.lookup}
        await self._sender.targets[order.arm.upstream].await_lookups(used)
        return NodeReport(results, [self._lookups[each] for each in used if each in self._lookups])

    def add_exchange(self, exchange: Exchange) -> None:
        """Add an exchange to the report, without its keys: Ray may spill a report to disk."""
        redacted = replace(exchange)
        self._echoes.redact_exchange(redacted)
        self._result.exchanges.append(redacted)

    def add_lookup(self, lookup: FinishedLookup) -> None:
        self._lookups[lookup.id] = lookup


def local_upstream(upstream: Upstream) -> Upstream:
    """Move an upstream to the address that this node names for it, if any. Its name, and so its arms', stays."""
    for entry in os.environ.get(UPSTREAMS_VARIABLE, "").split():
        name, _, url = entry.partition("=")
        try:
            moved = parse_url(url, upstream.name)
        except ValueError:  # the entry is not quoted, since it may hold a password
            advice = "Write it like vllm=http://127.0.0.1:8001, with spaces between several."
            raise InputError(f"${UPSTREAMS_VARIABLE} is wrong. {advice}") from None
        spellings = [name]
        with suppress(ValueError):  # a URL may be spelt with or without its scheme and /v1
            spellings.append(parse_url(name).name)
        if upstream.name in spellings:
            return replace(moved, api_key_env=upstream.api_key_env)
    return upstream
