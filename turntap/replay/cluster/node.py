"""What runs in a Ray worker. It sends, and writes nothing."""

import asyncio
from collections.abc import Sequence
from dataclasses import replace
from functools import lru_cache

import uvloop

from turntap.channels.errors import ChannelError
from turntap.classify.stack_info import StackInfo
from turntap.errors import InputError, TurntapError
from turntap.replay.cluster.addresses import as_seen_here
from turntap.replay.cluster.parcels import Attempt, Lookup, Report, Setup, pack, unpack
from turntap.replay.jobs import Errand, reason_to_skip
from turntap.replay.plan import Arm
from turntap.replay.sender import Sender
from turntap.replay.target import DeadTargetError, Target
from turntap.store import credentials
from turntap.wire.exchange import Exchange


def serve(setup: bytes, order: bytes) -> bytes:
    """An order is a method of `Station` and its arguments. The answer is its result, or the error to tell."""
    method, *arguments = unpack(order)
    try:
        station = _station(setup)
        return pack(station.runner.run(method(station, *arguments)))
    except TurntapError as error:
        return pack(error)


@lru_cache(maxsize=1)
def _station(setup: bytes) -> "Station":
    """It outlasts a task, so that connections, templates and look-ups serve many episodes."""
    try:
        return Station(unpack(setup))
    except InputError as error:
        raise InputError(f"{error} A node has the environment of its `ray start`.") from None


class Station:
    def __init__(self, setup: Setup) -> None:
        self.runner = asyncio.Runner(loop_factory=uvloop.new_event_loop)
        self._delivery = delivery = setup.delivery
        targets = {
            each: Target(as_seen_here(each), self, deadline=delivery.timeout, identify=delivery.identify)
            for each in delivery.upstreams
        }
        self._sender = Sender(targets, setup.wording, setup.templates)
        self._secrets = [
            secret
            for each in (target.upstream for target in targets.values())
            for secret in credentials.find_secrets(each.login() + each.credentials(), each.target("/"))
        ]
        self._attempt = Attempt()
        self._lookups: dict[str, Lookup] = {}

    async def check(self, models: Sequence[str]) -> dict[str, str]:
        return await self._sender.check(self._delivery.arms, models)

    async def send(self, arm: Arm, errands: Sequence[Errand]) -> Report:
        attempts = []
        for errand in errands:
            self._attempt = attempt = Attempt()
            attempts.append(attempt)
            try:
                await errand.run(self._sender, arm)
            except ChannelError as error:
                attempt.skipped = reason_to_skip(error)
            except DeadTargetError as error:
                attempt.dead = str(error)
                break
        used = {sent.lookup for attempt in attempts for sent in attempt.exchanges if sent.lookup}
        await self._sender.targets[arm.upstream].await_lookups(used)
        return Report(attempts, [self._lookups[each] for each in used if each in self._lookups])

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
        self._lookups[lookup_id] = Lookup(lookup_id, upstream, model, asked, stack)
