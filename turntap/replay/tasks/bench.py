"""Asks a model the cases of a suite, for `turntap bench` and `turntap sweep`."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import asdict, dataclass, replace
from functools import cache, cached_property, partial
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import orjson

from turntap.channels.registry import get_channel
from turntap.channels.stream_filter import extract_answer
from turntap.errors import InputError
from turntap.replay.engines import Job
from turntap.replay.plan import Arm, Matrix
from turntap.replay.repair_loop import deciding_attempts
from turntap.replay.resumable_run import ResumableRun
from turntap.replay.sender import Sender
from turntap.stacks.config import Config
from turntap.store.runs import Selection
from turntap.store.store import Store
from turntap.suites.answer_key import ANSWER_KEY_NOTE
from turntap.suites.case import SuiteCase, merge_plans, plan_cases, variant_arm
from turntap.suites.case_run import CaseRun, classify_case_reply, collect_case_runs
from turntap.suites.conversation import CaseConversation
from turntap.suites.provider import Provider, load_provider
from turntap.text import one_line
from turntap.wire.apis import PATHS, read_request
from turntap.wire.exchange import Exchange
from turntap.wire.types import Api, Json


@dataclass(frozen=True, kw_only=True)
class SamplingOptions:
    """How every case of a run is asked. The fields are stored in the run's plan."""

    temperature: float = 0.0
    max_tokens: int | None = None
    max_steps: int = 8  # in one round of a multi-turn case


class PicklableProvider:
    """A provider of tools that can follow its cases to another machine.

    A file travels as its source, since live objects may not pickle. A module must be installed there.
    """

    def __init__(self, spec: str) -> None:
        self.provider = load_provider(spec)
        self._module, _, self._object = spec.rpartition(":")
        self._source = Path(self._module).expanduser().read_bytes() if self._module.endswith(".py") else None

    @cached_property
    def provider(self) -> Provider:
        return _load_provider_once(self._module, self._object, self._source)

    def __getstate__(self) -> dict[str, Any]:
        return {name: value for name, value in vars(self).items() if name != "provider"}


@cache
def _load_provider_once(module: str, name: str, source: bytes | None) -> Provider:
    if source is None:
        return load_provider(f"{module}:{name}")
    with TemporaryDirectory() as folder:
        copy = Path(folder, Path(module).name)
        copy.write_bytes(source)
        return load_provider(f"{copy}:{name}")


@dataclass(frozen=True)
class BenchTask:
    """Takes a model through one case, once."""

    run_name: str
    case: SuiteCase
    repeat: int
    sampling: SamplingOptions
    tools: PicklableProvider | None
    answered: Sequence[Exchange]  # a case that was interrupted goes on from the replies that it already has

    async def run(self, sender: Sender, arm: Arm) -> None:
        provider = self.tools.provider if self.tools else None
        conversation = CaseConversation(self.case, self.sampling.max_steps, provider)
        channel, answered = get_channel(arm.channel), iter(self.answered)
        while key := conversation.key:
            exchange = next(answered, None)
            if exchange is None:
                exchange = self._new_exchange(arm, conversation.request_fields())
                exchange.notes[ANSWER_KEY_NOTE] = orjson.loads(orjson.dumps(key))
                exchange = await sender.send(arm, exchange, read_request(Api.CHAT, exchange.request_body))
            if not self.case.multi_turn:
                return
            classified = classify_case_reply(key, exchange)
            answer = extract_answer(classified.reply.text, channel.uses_envelope and not channel.forces_call)
            verdict = classified.verdict
            conversation.add_reply(key, verdict.outcome, verdict.corrected_calls or verdict.calls, answer)

    def remainder(self, stored: Sequence[Exchange]) -> "BenchTask":
        return replace(self, answered=[*self.answered, *deciding_attempts(stored)])

    def _new_exchange(self, arm: Arm, fields: Json) -> Exchange:
        body = {"model": arm.model, **fields, "temperature": self.sampling.temperature}
        if self.sampling.max_tokens:
            body["max_tokens"] = self.sampling.max_tokens
        return Exchange(
            run=self.run_name,
            arm=variant_arm(arm.name(""), self.case.variant),
            episode_label=self.case.id,
            repeat=self.repeat,
            path=PATHS[Api.CHAT],
            request_body=orjson.dumps(body),
        )


class BenchRun(ResumableRun):
    """The run of a bench or a sweep. A case's `variant` ends its arm's name.

    Of the matrix it takes the arms, `repeat`, `concurrency`, `timeout` and `ray`: the caller chooses the cases.
    `extra_plan` is added to the run's stored plan.
    """

    def __init__(
        self,
        store: Store,
        cases: Iterable[SuiteCase],
        matrix: Matrix,
        config: Config,
        name: str | None,
        *,
        sampling: SamplingOptions | None = None,
        tool_provider: PicklableProvider | None = None,
        identify: bool = True,
        kind: str = "bench",
        extra_plan: Json | None = None,
    ) -> None:
        self._cases, self._sampling, self._tools = list(cases), sampling or SamplingOptions(), tool_provider
        arms = arms_with_models(matrix, config)
        record = plan_cases((arm.name("") for arm in arms), self._cases) | (extra_plan or {})
        provider = self._tools.provider.name if self._tools else None
        record |= {"repeat": matrix.repeat, "asking": asdict(self._sampling), "provider": provider}
        super().__init__(store, matrix.send_plan(arms, kind, identify), record, name)
        self._begun: dict[tuple[str, str, int | None], CaseRun] = {}  # by arm, case and repeat
        if self.resumed:
            self._resume()

    def _resume(self) -> None:
        """Check that the run was begun with the same settings and cases, and load what it holds."""
        earlier, name, store = self._earlier_record, one_line(self.name), self._store
        if not earlier or "cases" not in earlier:
            raise InputError(f"Run {name} was not made from a suite. Give --as another name.")
        if any(earlier[setting] != self._record[setting] for setting in ("asking", "provider")):
            raise InputError(
                f"Run {name} has another temperature, limit or provider. Give the same, or give --as another name."
            )
        digests = {(case, variant): digest for case, variant, _, digest in earlier["cases"]}
        for case in self._cases:
            if digests.get((case.id, case.variant), case.digest) != case.digest:
                shown = one_line(case.id)
                raise InputError(f"Case {shown} has changed since run {name} began. Give --as another name.")
        self._record |= merge_plans(earlier, self._record)
        turns, notes = store.turns([Selection(self.name)]), store.notes(self.name, ANSWER_KEY_NOTE)
        for begun in collect_case_runs(turns, notes):
            self._begun[begun.last.arm, begun.key.id, begun.last.repeat] = begun

    def _list_jobs(self, arm: Arm) -> Iterator[Job]:
        for case in self._cases:
            arm_name = variant_arm(arm.name(""), case.variant)
            for repeat in range(1, self._send_plan.repeat + 1):
                begun = self._begun.get((arm_name, case.id, repeat))
                if not (begun and begun.finished):
                    yield Job(arm_name, case.id, partial(self._load_task, case, repeat, begun))

    def _load_task(self, case: SuiteCase, repeat: int, begun: CaseRun | None) -> BenchTask:
        answered = [self._store.deciding_exchange(turn.id) for _, turn in begun.steps] if begun else []
        return BenchTask(self.name, case, repeat, self._sampling, self._tools, answered)


def arms_with_models(matrix: Matrix, config: Config) -> tuple[Arm, ...]:
    """Return the matrix's arms. Each must name a model, since a suite, unlike a recording, has none."""
    arms = matrix.arms(config)
    for arm in arms:
        if arm.model is None:
            raise InputError(f"Name the model to ask on {arm.upstream.name} with --model.")
    return arms
