"""What runs in a Ray worker. It sends, and writes nothing."""

import asyncio
import os
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace
from functools import lru_cache

import uvloop

from turntap.channels.errors import ChannelError
from turntap.classify.stack_info import StackInfo
from turntap.errors import InputError, TurntapError
from turntap.replay.engines.base import Task, skip_reason
from turntap.replay.engines.ray.messages import NodeLookup, NodeReport, NodeSetup, TaskResult, pack, unpack
from turntap.replay.plan import Arm
from turntap.replay.sender import Sender
from turntap.replay.target import DeadTargetError, TargetServer
from turntap.stacks.upstream import Upstream, parse_url
from turntap.store import credentials
from turntap.wire.exchange import Exchange


def serve(setup: bytes, order: bytes) -> bytes:
    """An order is a method of `NodeSender` and its arguments. The answer is its result, or the error to tell."""
    method, *arguments = unpack(order)
    try:
        station = _station(setup)
        return pack(station.runner.run(method(station, *arguments)))
    except TurntapError as error:
        return pack(error)


@lru_cache(maxsize=1)
def _station(setup: bytes) -> "NodeSender":
    """It outlasts a task, so that connections, templates and look-ups serve many episodes."""
    try:
        return NodeSender(unpack(setup))
    except InputError as error:
        raise InputError(f"{error} A node has the environment of its `ray start`.") from None


class NodeSender:
    def __init__(self, setup: NodeSetup) -> None:
        self.runner = asyncio.Runner(loop_factory=uvloop.new_event_loop)
        self._delivery = delivery = setup.delivery
        targets = {
            each: TargetServer(
                local_upstream(each), self, deadline=delivery.timeout, identify=delivery.identify
            )
            for each in delivery.upstreams
        }
        self._sender = Sender(targets, setup.wording, setup.templates)
        self._secrets = [
            secret
            for each in (target.upstream for target in targets.values())
            for secret in credentials.find_secrets(each.login() + each.credentials(), each.target("/"))
        ]
        self._attempt = TaskResult()
        self._lookups: dict[str, NodeLookup] = {}

    async def check(self, models: Sequence[str]) -> dict[str, str]:
        return await self._sender.check(self._delivery.arms, models)

    async def send(self, arm: Arm, errands: Sequence[Task]) -> NodeReport:
        attempts = []
        for errand in errands:
            self._attempt = attempt = TaskResult()
            attempts.append(attempt)
            try:
                await errand.run(self._sender, arm)
            except ChannelError as error:
                attempt.skipped = skip_reason(error)
            except DeadTargetError as error:
                attempt.dead = str(error)
                break
        used = {sent.lookup for attempt in attempts for sent in attempt.exchanges if sent.lookup}
        await self._sender.targets[arm.upstream].await_lookups(used)
        return NodeReport(attempts, [self._lookups[each] for each in used if each in self._lookups])

    def keep(self, exchange: Exchange) -> None:
        """Keys are taken out here, since Ray may spill a report to disk."""
        reply = credentials.redact_headers(exchange.response_headers), exchange.response_body
        if (exchange.status or 0) >= 300:
            reply = credentials.unpack_if_echoed(*reply, self._secrets)
        headers, body = credentials.redact_echoes(*reply, self._secrets)
        asked = credentials.redact_headers(exchange.request_headers)
        self._attempt.exchanges.append(
            replace(exchange, request_headers=asked, response_headers=headers, response_body=body)
        )

    def lookup(self, lookup_id: str, upstream: str, model: str, asked: float, stack: StackInfo) -> None:
        self._lookups[lookup_id] = NodeLookup(lookup_id, upstream, model, asked, stack)


UPSTREAMS_VARIABLE = "TURNTAP_NODE_UPSTREAMS"


def local_upstream(upstream: Upstream) -> Upstream:
    """At the address that this node names for it, if any. Its name stays, and with that its arms'."""
    for entry in os.environ.get(UPSTREAMS_VARIABLE, "").split():
        name, _, url = entry.partition("=")
        try:
            moved = parse_url(url, upstream.name)
        except ValueError:  # the entry is not quoted, since it may hold a password
            raise InputError(
                f"${UPSTREAMS_VARIABLE} is wrong. Write it like vllm=http://127.0.0.1:8001, with spaces between several."
            ) from None
        if _names(name, upstream):
            return replace(moved, api_key_env=upstream.api_key_env)
    return upstream


def _names(name: str, upstream: Upstream) -> bool:
    """A URL may be spelt with or without its scheme and /v1."""
    with suppress(ValueError):
        if parse_url(name).name == upstream.name:
            return True
    return name == upstream.name
