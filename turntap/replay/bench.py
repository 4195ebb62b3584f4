"""Running cases through each arm of a matrix."""

from collections import Counter
from collections.abc import Iterable, Iterator
from dataclasses import asdict, dataclass
from typing import NamedTuple

import orjson

from turntap.channels import Channel
from turntap.channels.sieve import Sieve
from turntap.errors import InputError
from turntap.replay.engine import Batch
from turntap.replay.matrix import Matrix
from turntap.replay.plan import Arm, Delivery
from turntap.replay.sender import Sender
from turntap.stacks.config import Config
from turntap.store.runs import Selection
from turntap.store.store import Store
from turntap.suites import Case
from turntap.suites.case import arm_of
from turntap.suites.conversation import Conversation
from turntap.suites.key import NOTE
from turntap.suites.provider import Provider
from turntap.suites.roster import joined, roster
from turntap.suites.takes import Take, gather, read_reply
from turntap.text import one_line
from turntap.wire.apis import PATHS, read_request
from turntap.wire.exchange import Exchange
from turntap.wire.neutral import Api, Json
from turntap.wire.writers.reply import Part


@dataclass(frozen=True, kw_only=True)
class Asking:
    """How every case of a run is put."""

    temperature: float = 0.0
    max_tokens: int | None = None
    max_steps: int = 8  # in one round of a multi-turn case


class Job(NamedTuple):
    case: Case
    repeat: int


class Bench(Batch[Job]):
    """`Bench(...).run()` sends what the run does not yet hold. A case's `variant` ends its arm's name.

    Of the matrix it takes the arms, `repeat`, `concurrency` and `timeout`; choosing cases is the caller's.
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
        asking: Asking | None = None,
        provider: Provider | None = None,
        identify: bool = True,
        kind: str = "bench",
        about: Json | None = None,
    ) -> None:
        self.cases = list(cases)
        self._asking, self._provider = asking or Asking(), provider
        arms = named_arms(matrix, config)
        delivery = Delivery(
            arms=arms,
            repeat=matrix.repeat,
            concurrency=matrix.concurrency,
            timeout=matrix.timeout,
            identify=identify,
            kind=kind,
        )
        record = roster((arm.name("") for arm in arms), self.cases) | (about or {})
        record |= {
            "repeat": matrix.repeat,
            "asking": asdict(self._asking),
            "provider": provider and provider.name,
        }
        super().__init__(store, delivery, record, name)
        self._takes: dict[tuple[str, str, int | None], Take] = {}
        if self.resumed:
            self._take_up()

    def pending(self) -> Counter[str]:
        """The number of cases still to run, by arm. Each repeat counts."""
        return Counter(_arm_name(arm, job.case) for arm in self._delivery.arms for job in self._jobs(arm))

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
        takes = gather(store.turns([Selection(self.name)]), store.notes(self.name, NOTE), store.exchange)
        self._takes = {(take.last.arm, take.key.id, take.last.repeat): take for take in takes}

    def _jobs(self, arm: Arm) -> Iterator[Job]:
        for case in self.cases:
            for repeat in range(1, self._delivery.repeat + 1):
                take = self._takes.get((_arm_name(arm, case), case.id, repeat))
                if not (take and take.finished):
                    yield Job(case, repeat)

    async def _do(self, sender: Sender, arm: Arm, job: Job) -> None:
        conversation = Conversation(job.case, self._asking.max_steps, self._provider)
        # A case that was interrupted goes on from the replies that it already has.
        take = self._takes.get((_arm_name(arm, job.case), job.case.id, job.repeat))
        recorded = (self._store.exchange(turn.id) for _, turn in (take.steps if take else ()))
        while key := conversation.key:
            exchange = next(recorded, None)
            if exchange is None:
                exchange = self._exchange(arm, job, conversation.fields())
                exchange.notes[NOTE] = orjson.loads(orjson.dumps(key))
                await sender.send(arm, exchange, read_request(Api.CHAT, exchange.request_body))
                self._count(exchange)
            if not job.case.multi_turn:
                return
            reading = read_reply(key, exchange)
            words = _words(reading.reply.text, arm.channel)
            conversation.heard(key, reading.verdict.outcome, reading.verdict.calls, words)

    def _exchange(self, arm: Arm, job: Job, fields: Json) -> Exchange:
        body = {"model": arm.model, **fields, "temperature": self._asking.temperature}
        if self._asking.max_tokens:
            body["max_tokens"] = self._asking.max_tokens
        return Exchange(
            run=self.name,
            arm=_arm_name(arm, job.case),
            episode_label=job.case.id,
            repeat=job.repeat,
            path=PATHS[Api.CHAT],
            request_body=orjson.dumps(body),
        )


def named_arms(matrix: Matrix, config: Config) -> tuple[Arm, ...]:
    """A suite, unlike a recording, has no model of its own."""
    arms = matrix.arms(config)
    if nameless := next((arm for arm in arms if arm.model is None), None):
        raise InputError(f"Name the model to ask on {nameless.upstream.name} with --model.")
    return arms


def _arm_name(arm: Arm, case: Case) -> str:
    return arm_of(arm.name(""), case.variant)


def _words(text: str, channel: Channel) -> str:
    """An answer as a harness would keep it: without thinking, and out of its envelope."""
    sieve = Sieve({}, enveloped=channel is Channel.CONSTRAINED, json_answer=False, thinking=False)
    pieces = sieve.feed(text) + sieve.close("", read_calls=False)[0]
    return "".join(piece.text for piece in pieces if piece.part is Part.TEXT)
