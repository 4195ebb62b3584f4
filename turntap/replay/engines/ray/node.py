"""The code that runs on a node, in a Ray worker. It sends requests, and stores nothing."""

import asyncio
import os
from contextlib import suppress
from dataclasses import replace
from functools import lru_cache

import uvloop

from turntap.channels.errors import ChannelError
from turntap.errors import InputError, TurntapError
from turntap.replay.engines.ray.messages import (
    CheckOrder,
    NodeReport,
    NodeSetup,
    SendOrder,
    TaskResult,
    pack,
    unpack,
)
from turntap.replay.sender import Sender
from turntap.replay.target import DeadTargetError, FinishedLookup, TargetServer
from turntap.stacks.upstream import Upstream, parse_url
from turntap.store import credentials
from turntap.wire.exchange import Exchange

UPSTREAMS_VARIABLE = "TURNTAP_NODE_UPSTREAMS"


def handle_order(packed_setup: bytes, packed_order: bytes) -> bytes:
    """Carry out an order, and return its packed answer, or the packed error for the driver to raise."""
    order = unpack(packed_order)
    try:
        node = _get_node_sender(packed_setup)
        work = node.check(order) if isinstance(order, CheckOrder) else node.send(order)
        return pack(node.runner.run(work))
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
        targets, self._secrets = {}, []
        for upstream in plan.upstreams:
            local = local_upstream(upstream)
            targets[upstream] = TargetServer(local, self, plan.timeout, plan.identify)
            self._secrets += credentials.find_secrets(
                local.login_headers() + local.api_key_headers(), local.request_target("/")
            )
        self._sender = Sender(targets, setup.wording, setup.templates)
        self._result = TaskResult()  # of the task under way
        self._lookups: dict[str, FinishedLookup] = {}

    async def check(self, order: CheckOrder) -> dict[str, str]:
        return await self._sender.find_dead_upstreams(self._plan.arms, order.models)

    async def send(self, order: SendOrder) -> NodeReport:
        results = []
        for task in order.tasks:
            self._result = TaskResult()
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
        headers, body = credentials.redact_headers(exchange.response_headers), exchange.response_body
        if (exchange.status or 0) >= 300:
            headers, body = credentials.unpack_if_echoed(headers, body, self._secrets)
        headers, body = credentials.redact_echoes(headers, body, self._secrets)
        request_headers = credentials.redact_headers(exchange.request_headers)
        self._result.exchanges.append(
            replace(exchange, request_headers=request_headers, response_headers=headers, response_body=body)
        )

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
