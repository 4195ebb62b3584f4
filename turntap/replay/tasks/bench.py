"""The jobs of a bench or a sweep."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import asdict, dataclass, replace
from functools import cache, cached_property, partial
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import orjson

from turntap.channels.base import Channel
from turntap.channels.registry import get_channel
from turntap.channels.stream_filter import ToolCallStreamFilter
from turntap.errors import InputError
from turntap.replay.engines.base import Job
from turntap.replay.matrix import Matrix
from turntap.replay.plan import Arm, SendPlan
from turntap.replay.resumable_run import ResumableRun
from turntap.replay.sender import Sender
from turntap.stacks.config import Config
from turntap.store.runs import Selection
from turntap.store.store import Store
from turntap.suites import Case
from turntap.suites.case import arm_of
from turntap.suites.case_run import CaseRun, classify_case_reply, collect_case_runs
from turntap.suites.conversation import Conversation
from turntap.suites.key import NOTE
from turntap.suites.loading import load_provider
from turntap.suites.provider import Provider
from turntap.suites.roster import joined, roster
from turntap.text import one_line
from turntap.wire.apis import PATHS, read_request
from turntap.wire.exchange import Exchange
from turntap.wire.types import Api, Json
from turntap.wire.writers.reply import Part


class PicklableProvider:
    """A file travels as its source, since live objects may not pickle. A module must be installed there."""

    def __init__(self, spec: str) -> None:
        self.provider = load_provider(spec)
        self._where, _, self._object = spec.rpartition(":")
        self._source = Path(self._where).expanduser().read_bytes() if self._where.endswith(".py") else None

    @cached_property
    def provider(self) -> Provider:
        return _load_once(self._where, self._object, self._source)

    def __getstate__(self) -> dict[str, Any]:
        return {name: value for name, value in vars(self).items() if name != "provider"}


@cache
def _load_once(where: str, name: str, source: bytes | None) -> Provider:
    if source is None:
        return load_provider(f"{where}:{name}")
    with TemporaryDirectory() as folder:
        copy = Path(folder, Path(where).name)
        copy.write_bytes(source)
        return load_provider(f"{copy}:{name}")


Toolbox = PicklableProvider  # SHIM


@dataclass(frozen=True, kw_only=True)
class SamplingOptions:
    """How every case of a run is put."""

    temperature: float = 0.0
    max_tokens: int | None = None
    max_steps: int = 8  # in one round of a multi-turn case


@dataclass(frozen=True, kw_only=True)
class BenchTask:
    run_name: str
    case: Case
    repeat: int
    asking: SamplingOptions
    toolbox: PicklableProvider | None
    answered: Sequence[Exchange]  # a case that was interrupted goes on from the replies that it already has

    async def run(self, sender: Sender, arm: Arm) -> None:
        provider = self.toolbox.provider if self.toolbox else None
        conversation = Conversation(self.case, self.asking.max_steps, provider)
        answered = iter(self.answered)
        while key := conversation.key:
            exchange = next(answered, None)
            if exchange is None:
                exchange = self._exchange(arm, conversation.fields())
                exchange.notes[NOTE] = orjson.loads(orjson.dumps(key))
                await sender.send(arm, exchange, read_request(Api.CHAT, exchange.request_body))
            if not self.case.multi_turn:
                return
            reading = classify_case_reply(key, exchange)
            words = _words(reading.reply.text, get_channel(arm.channel))
            conversation.heard(key, reading.verdict.outcome, reading.verdict.calls, words)

    def after(self, kept: Sequence[Exchange]) -> "BenchTask":
        return replace(self, answered=[*self.answered, *kept])

    def _exchange(self, arm: Arm, fields: Json) -> Exchange:
        body = {"model": arm.model, **fields, "temperature": self.asking.temperature}
        if self.asking.max_tokens:
            body["max_tokens"] = self.asking.max_tokens
        return Exchange(
            run=self.run_name,
            arm=arm_name(arm, self.case),
            episode_label=self.case.id,
            repeat=self.repeat,
            path=PATHS[Api.CHAT],
            request_body=orjson.dumps(body),
        )


def arm_name(arm: Arm, case: Case) -> str:
    return arm_of(arm.name(""), case.variant)


def _words(text: str, channel: Channel) -> str:
    """An answer as a harness would keep it: without thinking, and out of its envelope."""
    sieve = ToolCallStreamFilter(
        {}, enveloped=channel.uses_envelope and not channel.forces_call, json_answer=False, thinking=False
    )
    pieces = sieve.feed(text) + sieve.close("", read_calls=False)[0]
    return "".join(piece.text for piece in pieces if piece.part is Part.TEXT)


Asking = SamplingOptions  # SHIM


class BenchRun(ResumableRun):
    """`Bench(...).run()` sends what the run does not yet hold. A case's `variant` ends its arm's name.

    Of the matrix it takes the arms, `repeat`, `concurrency`, `timeout` and `ray`; choosing cases is the caller's.
    `about` is kept in the run's plan.
    """

    def __init__(
        self,
        store: Store,
        cases: Iterable[Case],
        matrix: Matrix,
        config: Config,
        name: str | None,
        *,
        asking: SamplingOptions | None = None,
        toolbox: PicklableProvider | None = None,
        identify: bool = True,
        kind: str = "bench",
        about: Json | None = None,
    ) -> None:
        self.cases = list(cases)
        self._asking, self._toolbox = asking or SamplingOptions(), toolbox
        arms = arms_with_models(matrix, config)
        delivery = SendPlan(
            arms=arms,
            repeat=matrix.repeat,
            concurrency=matrix.concurrency,
            timeout=matrix.timeout,
            identify=identify,
            kind=kind,
            ray=matrix.ray,
        )
        record = roster((arm.name("") for arm in arms), self.cases) | (about or {})
        record |= {
            "repeat": matrix.repeat,
            "asking": asdict(self._asking),
            "provider": toolbox and toolbox.provider.name,
        }
        super().__init__(store, delivery, record, name)
        self._takes: dict[tuple[str, str, int | None], CaseRun] = {}
        if self.resumed:
            self._take_up()

    def _take_up(self) -> None:
        earlier, name = self._earlier_plan, one_line(self.name)
        if not earlier or "cases" not in earlier:
            raise InputError(f"Run {name} was not made from a suite. Give --as another name.")
        if any(earlier[setting] != self._record[setting] for setting in ("asking", "provider")):
            raise InputError(
                f"Run {name} has another temperature, limit or provider. Give the same, or give --as another name."
            )
        digests = {(case, variant): digest for case, variant, _, digest in earlier["cases"]}
        for case in self.cases:
            if digests.get((case.id, case.variant), case.digest) != case.digest:
                raise InputError(
                    f"Case {one_line(case.id)} has changed since run {name} began. Give --as another name."
                )
        self._record |= joined(earlier, self._record)
        store = self._store
        takes = collect_case_runs(
            store.turns([Selection(self.name)]), store.notes(self.name, NOTE), store.exchange
        )
        self._takes = {(take.last.arm, take.key.id, take.last.repeat): take for take in takes}

    def _jobs(self, arm: Arm) -> Iterator[Job]:
        for case in self.cases:
            name = arm_name(arm, case)
            for repeat in range(1, self._delivery.repeat + 1):
                take = self._takes.get((name, case.id, repeat))
                if not (take and take.finished):
                    yield Job(name, case.id, partial(self._errand, case, repeat, take))

    def _errand(self, case: Case, repeat: int, take: CaseRun | None) -> BenchTask:
        return BenchTask(
            run_name=self.name,
            case=case,
            repeat=repeat,
            asking=self._asking,
            toolbox=self._toolbox,
            answered=[self._store.exchange(turn.id) for _, turn in (take.steps if take else ())],
        )


def arms_with_models(matrix: Matrix, config: Config) -> tuple[Arm, ...]:
    """A suite, unlike a recording, has no model of its own."""
    arms = matrix.arms(config)
    if nameless := next((arm for arm in arms if arm.model is None), None):
        raise InputError(f"Name the model to ask on {nameless.upstream.name} with --model.")
    return arms


Bench = BenchRun  # SHIM
named_arms = arms_with_models  # SHIM
