"""Sends turntap's own requests, and stores them. Every task sends through here.

The `Sender` rewrites a request for its arm, a `TargetServer` sends it, and the `RunWriter` stores the exchange.
"""

import asyncio
import logging
from collections import Counter, defaultdict
from collections.abc import AsyncIterator, Callable, Collection, Iterable, Iterator, Mapping, Sequence
from contextlib import AsyncExitStack, aclosing, asynccontextmanager, contextmanager
from dataclasses import dataclass, field
from pathlib import Path
from typing import NamedTuple, Protocol

from turntap.channels.draft import RewriteOptions
from turntap.channels.registry import RepairChannel, get_channel
from turntap.channels.rewriting import RewrittenRequest, rewrite_request
from turntap.channels.wording import Wording
from turntap.classify.stack_info import StackInfo
from turntap.errors import InputError, UnfinishedError
from turntap.http.client import Client
from turntap.index.indexer_process import open_recorder
from turntap.replay.plan import Arm, load_template_files
from turntap.replay.repair_loop import RepairLoop, deciding_attempts
from turntap.stacks.lookups import LookupScheduler
from turntap.stacks.metadata_client import MetadataClient
from turntap.stacks.send import send_exchange
from turntap.stacks.template import fetch_template
from turntap.stacks.upstream import Upstream
from turntap.store.echoes import EchoFilter
from turntap.store.recorder import Recorder, new_id
from turntap.text import one_line
from turntap.wire.apis import path_prefix
from turntap.wire.chat_template import ChatTemplate
from turntap.wire.exchange import Ending, Exchange
from turntap.wire.types import Json, Request, Tool

_log = logging.getLogger(__name__)

_HEADERS = [("Content-Type", "application/json"), ("User-Agent", "turntap")]
_ANTHROPIC_VERSION = ("anthropic-version", "2023-06-01")
_GATEWAY_FAILURES = (502, 503, 504)
_MAX_UNANSWERED = 10
_LOOKUP_WAIT_SECONDS = 10.0


class DeadTargetError(UnfinishedError):
    """The server does not answer, so sending more would measure nothing."""


class FinishedLookup(NamedTuple):
    """What a server said about itself and one of its models."""

    id: str
    upstream: str
    model: str
    asked_at: float
    stack: StackInfo


class ExchangeSink(Protocol):
    """Takes a target's exchanges and look-ups: the run's writer, or on a Ray node the report for it."""

    def add_exchange(self, exchange: Exchange) -> None: ...

    def add_lookup(self, lookup: FinishedLookup) -> None: ...


async def check_alive(upstream: Upstream) -> None:
    """Open a connection, and send nothing. Raise DeadTargetError if that fails."""
    try:
        (await Client(upstream).connect()).retire()
    except OSError as error:
        raise DeadTargetError(upstream.explain_connect_error(error)) from None


def is_unanswered(exchange: Exchange) -> bool:
    return exchange.status is None or exchange.status in _GATEWAY_FAILURES


class FailureStreak:
    """Counts the requests in a row that one server has not answered."""

    _length = 0

    def count(self, exchange: Exchange, server: str) -> str | None:
        """Count an exchange. Return why to give the server up, once the streak is too long."""
        self._length = self._length + 1 if is_unanswered(exchange) else 0
        if self._length < _MAX_UNANSWERED:
            return None
        last = exchange.fault or f"It got status {exchange.status}."
        return f"{server} answered none of the last {_MAX_UNANSWERED} requests. {last} Check the server."


class TargetServer:
    """A server that turntap itself sends to, with its connections and its look-ups."""

    def __init__(self, upstream: Upstream, sink: ExchangeSink, deadline: float, identify: bool) -> None:
        self.upstream, self._sink, self._deadline = upstream, sink, deadline
        self._client = Client(upstream)
        self._credentials = upstream.api_key_headers()
        self._echoes = EchoFilter()
        self._echoes.add_credentials(upstream.login_headers(), upstream.request_target("/"))
        self._lookups = LookupScheduler(upstream, self._client, self._on_lookup) if identify else None
        self._stacks: defaultdict[str, asyncio.Future[StackInfo]] = defaultdict(asyncio.Future)  # by look-up
        self._streak = FailureStreak()

    def metadata_client(self) -> MetadataClient:
        return MetadataClient(self.upstream, self._credentials)

    async def aclose(self) -> None:
        if self._lookups:
            await self._lookups.close()
        self._client.close()

    async def stack(self, model: str) -> StackInfo:
        """Return what serves this model, waiting for the look-up if need be."""
        lookup_id = self._current_lookup_id(model)
        if lookup_id is None:
            return StackInfo()
        answer = self._stacks[lookup_id]
        return answer.result() if answer.done() else await asyncio.shield(answer)

    async def await_lookups(self, ids: Collection[str]) -> None:
        """Give these look-ups a few seconds to finish."""
        unfinished = [self._stacks[each] for each in ids if not self._stacks[each].done()]
        if unfinished:
            await asyncio.wait(unfinished, timeout=_LOOKUP_WAIT_SECONDS)

    async def send(self, exchange: Exchange, model: str) -> None:
        """Send a request once, and record it. One that reached no stack is not recorded, and so stays to be sent."""
        await self.ask(exchange, model)
        self.record([exchange])

    async def ask(self, exchange: Exchange, model: str) -> None:
        """Send a request once, and fill in its reply. Raise DeadTargetError if it reached no stack."""
        exchange.id, exchange.upstream = new_id(), self.upstream.name
        exchange.lookup = self._current_lookup_id(model)
        exchange.request_headers = _HEADERS + self._credentials
        if exchange.upstream_path.endswith("/messages"):
            keys = [("x-api-key", value.removeprefix("Bearer ")) for _, value in self._credentials]
            exchange.request_headers += [_ANTHROPIC_VERSION, *keys]
        await send_exchange(self._client, exchange, self._deadline)
        self._redact_reply(exchange)
        _log.debug("Sent %s to %s: %s, %s", exchange.id, exchange.upstream, exchange.status, exchange.ending)
        is_wrong_port = exchange.ending is Ending.INVALID_HTTP and exchange.status is None
        if exchange.ending is Ending.UNREACHABLE or is_wrong_port:
            raise DeadTargetError(exchange.fault)

    def record(self, attempts: Sequence[Exchange]) -> None:
        """Record one turn's attempts together, so that a run that is resumed never finds half a turn."""
        for exchange in attempts:
            self._sink.add_exchange(exchange)
        if reason := self._streak.count(attempts[-1], self.upstream.url):
            raise DeadTargetError(reason)

    def _redact_reply(self, exchange: Exchange) -> None:
        """Redact the keys that a reply quotes. The recorder does so only in its own copy, and tasks print this one."""
        piece = self._echoes.redact(exchange, exchange.response_body, ended=True)
        exchange.response_headers, exchange.response_body = piece.headers, piece.body
        exchange.fault = piece.fault

    def _current_lookup_id(self, model: str) -> str | None:
        return self._lookups.current_id(model, self._credentials) if self._lookups else None

    def _on_lookup(self, lookup_id: str, upstream: str, model: str, asked: float, stack: StackInfo) -> None:
        self._stacks[lookup_id].set_result(stack)  # first, so that a fault in recording leaves nobody waiting
        self._sink.add_lookup(FinishedLookup(lookup_id, upstream, model, asked, stack))


class Sender:
    """Holds a target for each upstream, and the chat templates that its arms need."""

    def __init__(
        self,
        targets: dict[Upstream, TargetServer],
        wording: Wording,
        files: Mapping[Upstream, ChatTemplate],
        max_extra_requests: int | None = None,
    ) -> None:
        self.targets, self._wording, self._template_files = targets, wording, files
        self._repairs = RepairLoop(max_extra_requests)
        self._templates: dict[tuple[Upstream, str], ChatTemplate] = {}

    async def aclose(self) -> None:
        async with AsyncExitStack() as closing:
            for target in self.targets.values():
                closing.push_async_callback(target.aclose)

    async def find_dead_upstreams(self, arms: Iterable[Arm], models: Sequence[str]) -> dict[str, str]:
        """Return the dead, with reasons. Also fetch templates, so that a missing one fails now, not hours later."""
        dead = {}
        for upstream, target in self.targets.items():
            try:
                await check_alive(target.upstream)
            except DeadTargetError as error:
                dead[upstream.name] = str(error)
        for arm in arms:
            if get_channel(arm.channel).needs_template and arm.upstream.name not in dead:
                for model in [arm.model] if arm.model else models:
                    await self._find_template(arm, model)
        return dead

    async def send(
        self,
        arm: Arm,
        exchange: Exchange,
        parsed: Request,
        to_chat: bool = False,
        tools: Iterable[Tool] = (),
        prompt_messages: Sequence[Json] | None = None,
    ) -> Exchange:
        """Send `exchange`, whose body is `parsed`. A ChannelError means that nothing was sent.

        Return it with its reply filled in. On `repair` each attempt is a copy, and the deciding one is returned.
        """
        target, channel = self.targets[arm.upstream], get_channel(arm.channel)
        model, is_repair = arm.model or parsed.model, channel.name == RepairChannel.name
        options = RewriteOptions(arm.model, arm.stream, self._wording, to_chat=to_chat, tools=list(tools))
        options.prompt_messages = prompt_messages
        if channel.needs_template:
            options.template = await self._find_template(arm, model)
        if channel.changes_requests or is_repair or to_chat:
            options.stack = await target.stack(model)
        exchange.arm, exchange.channel = exchange.arm or arm.name(parsed.model), channel.name
        # The verdict on a quoted call depends on this note, as it does in the proxy.
        if channel.changes_requests or is_repair:
            exchange.notes["accept_quoted"] = options.accept_quoted
        if model != parsed.model:
            exchange.notes["model"] = model

        async def send_attempt(attempt: Exchange, sent: RewrittenRequest) -> None:
            attempt.sent_body = sent.body
            attempt.sent_path = sent.path and path_prefix(attempt.path, parsed.api) + sent.path
            attempt.notes |= sent.notes
            if sent.lost:
                attempt.notes["lost"] = sent.lost
            await target.ask(attempt, model)

        attempts = [exchange]
        if is_repair:
            attempts = await self._repairs.send(arm, exchange, parsed, options, send_attempt)
        else:
            await send_attempt(exchange, rewrite_request(parsed, channel, options))
        target.record(attempts)
        return deciding_attempts(attempts)[0]

    async def _find_template(self, arm: Arm, model: str) -> ChatTemplate:
        upstream, target = arm.upstream, self.targets[arm.upstream]
        if (upstream, model) not in self._templates:
            from_file = self._template_files.get(upstream)
            template = from_file or await fetch_template(target.metadata_client(), model)
            if template is None:
                await check_alive(target.upstream)
                raise InputError(
                    f"The {arm.channel} channel needs the chat template of {model}, and {upstream.name} does not "
                    "give it out. Name the model's tokenizer_config.json or Jinja file with --template."
                )
            self._templates[upstream, model] = template
        return self._templates[upstream, model]


class RecordingSender(Sender):
    """A sender for a caller that makes up its requests as it goes, and so starts its own run."""

    recorder: Recorder


@asynccontextmanager
async def open_sender(
    database: Path,
    upstreams: Iterable[Upstream],
    warn: Callable[[str], None],
    *,
    deadline: float,
    identify: bool = True,
    wording: Wording | None = None,
) -> AsyncIterator[RecordingSender]:
    """Open a sender that records into `database`, with no engine."""
    distinct = list(dict.fromkeys(upstreams))
    for upstream in distinct:
        upstream.api_key_headers()  # raises for a missing key, before a database is made
    with open_run_writer(database, distinct, warn, advance=lambda: None) as writer:
        targets = {each: TargetServer(each, writer, deadline, identify) for each in distinct}
        sender = RecordingSender(targets, wording or Wording(), load_template_files(distinct))
        sender.recorder = writer.recorder
        async with aclosing(sender):
            yield sender


@dataclass
class SendTotals:
    """How much of a run was sent, and why the rest was not."""

    sent: int = 0
    extra: int = 0  # of those, the further attempts that `repair` made
    skipped: Counter[str] = field(default_factory=Counter)  # by reason
    lost: Counter[str] = field(default_factory=Counter)  # requests, by what their translation left out
    dead: dict[str, str] = field(default_factory=dict)  # upstreams that were given up, with the reason


@dataclass
class RunWriter:
    """The `ExchangeSink` that writes to the spool."""

    recorder: Recorder
    advance: Callable[[], None]  # moves the progress bar by one job
    totals: SendTotals = field(default_factory=SendTotals)

    def add_exchange(self, exchange: Exchange) -> None:
        exchange.connection = self.recorder.name
        if not self.recorder.write_exchange(exchange):
            raise UnfinishedError("A reply could not be recorded. Free some disk space.")
        self.totals.sent += 1
        self.totals.extra += "repair_of" in exchange.notes
        self.totals.lost.update(exchange.notes.get("lost", ()))

    def add_lookup(self, lookup: FinishedLookup) -> None:
        self.recorder.write_lookup(lookup.id, lookup.upstream, lookup.model, lookup.asked_at, lookup.stack)

    def finish_job(self, skip_reason: str | None = None) -> None:
        """Count a job as over: sent, or skipped for this reason."""
        if skip_reason:
            self.totals.skipped[one_line(skip_reason)] += 1
        self.advance()


@contextmanager
def open_run_writer(
    db: Path, upstreams: Iterable[Upstream], warn: Callable[[str], None], advance: Callable[[], None]
) -> Iterator[RunWriter]:
    """Open a recorder that keeps these upstreams' credentials out of all that it stores."""
    with open_recorder(db, warn, print_turns=False) as recorder:
        for upstream in upstreams:
            recorder.hide_credentials(upstream.login_headers(), upstream.request_target("/"))
        yield RunWriter(recorder, advance)
