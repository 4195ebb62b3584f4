"""Asks a model the cases of a suite, for `turntap bench` and `turntap sweep`."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import asdict, dataclass, replace
from functools import cache, cached_property, partial
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import orjson

from turntap.channels.registry import BfclPromptChannel, get_channel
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
from turntap.suites import bfcl_multi_turn
from turntap.suites.answer_key import ANSWER_KEY_NOTE
from turntap.suites.bfcl_package import load_prompt_sentences
from turntap.suites.case import SuiteCase, interleave, merge_plans, plan_cases, variant_arm
from turntap.suites.case_run import CaseRun, classify_case_reply, collect_case_runs
from turntap.suites.conversation import CaseConversation
from turntap.suites.provider import Provider, load_provider
from turntap.text import one_line
from turntap.wire.apis import PATHS, read_request
from turntap.wire.exchange import Exchange
from turntap.wire.types import Api, Json

_MAX_STEPS = 8


@dataclass(frozen=True, kw_only=True)
class SamplingOptions:
    """How every case of a run is asked."""

    temperature: float = 0.0
    max_tokens: int | None = None
    max_steps: int | None = None  # in one round of a multi-turn case. None: the default for its kind

    def step_limit(self, *, simulated: bool) -> int:
        return self.max_steps or (bfcl_multi_turn.MAX_STEPS if simulated else _MAX_STEPS)

    def record(self) -> Json:
        """Return what the run's plan keeps of these."""
        return asdict(self) | {"max_steps": self.step_limit(simulated=False)}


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
    asks_again: bool = False  # the request after those was sent before, and got no answer

    async def run(self, sender: Sender, arm: Arm) -> None:
        provider = self.tools.provider if self.tools else None
        sentences = load_prompt_sentences() if arm.channel == BfclPromptChannel.name else None
        max_steps = self.sampling.step_limit(simulated=self.case.scenario is not None)
        conversation = CaseConversation(self.case, max_steps, provider, sentences)
        channel, answered, asks_again = get_channel(arm.channel), iter(self.answered), self.asks_again
        while key := conversation.key:
            exchange = next(answered, None)
            if exchange is None:
                exchange = self._new_exchange(arm, conversation.request_fields())
                exchange.notes[ANSWER_KEY_NOTE] = replace(key, asked_again=asks_again).as_note()
                request, asks_again = read_request(Api.CHAT, exchange.request_body), False
                exchange = await sender.send(
                    arm, exchange, request, prompt_messages=conversation.prompt_messages
                )
            if not self.case.multi_turn:
                return
            classified = classify_case_reply(key, exchange)
            verdict, answer = classified.verdict, classified.reply.text
            if not sentences:  # Prompt mode gives a reply back as it was written
                answer = extract_answer(answer, channel.uses_envelope and not channel.forces_call)
            conversation.add_reply(key, verdict.outcome, verdict.corrected_calls or verdict.calls, answer)

    def remainder(self, stored: Sequence[Exchange]) -> "BenchTask":
        answered = [*self.answered, *deciding_attempts(stored)]
        return replace(self, answered=answered, asks_again=self.asks_again and not stored)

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
    `extra_plan` is added to the run's stored plan. With `ask_again`, a resumed run also sends the requests that got
    no answer.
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
        ask_again: bool = False,
    ) -> None:
        self._cases, self._sampling, self._tools = list(cases), sampling or SamplingOptions(), tool_provider
        arms = arms_with_models(matrix, config)
        if any(arm.channel == BfclPromptChannel.name for arm in arms):
            load_prompt_sentences()  # fails now, and not after the other arms
        record = plan_cases((arm.name("") for arm in arms), self._cases) | (extra_plan or {})
        provider = self._tools.provider.name if self._tools else None
        record |= {"repeat": matrix.repeat, "asking": self._sampling.record(), "provider": provider}
        if any(case.scenario for case in self._cases):
            record["simulated_steps"] = self._sampling.step_limit(simulated=True)
        if kind == "bench":  # a sweep has its own order, which lets a server reuse its cache
            self._cases = interleave(self._cases)
        self._asks_again = ask_again
        super().__init__(store, matrix.send_plan(arms, kind, identify), record, name)
        if ask_again and not self.resumed:
            advice = "Name it with --as, or leave out --ask-again."
            raise InputError(
                f"--ask-again needs a run that exists{f', and {one_line(name)} does not' if name else ''}. {advice}"
            )
        self._begun: dict[tuple[str, str, int | None], CaseRun] = {}  # by arm, case and repeat
        if self.resumed:
            self._resume()

    def _resume(self) -> None:
        """Check that the run was begun with the same settings and cases, and load what it holds."""
        earlier, name, store = self._earlier_record, one_line(self.name), self._store
        if not earlier or "cases" not in earlier:
            raise InputError(f"Run {name} was not made from a suite. Give --as another name.")
        settings = {"asking", "provider", "simulated_steps"} & earlier.keys() & self._record.keys()
        if any(earlier[setting] != self._record[setting] for setting in settings):
            raise InputError(
                f"Run {name} has another temperature, limit or provider. Give the same, or give --as another name."
            )
        digests = {(case, variant): digest for case, variant, _, digest in earlier["cases"]}
        for case in self._cases:
            if digests.get((case.id, case.variant), case.digest) != case.digest:
                shown = one_line(case.id)
                raise InputError(f"Case {shown} has changed since run {name} began. Give --as another name.")
        self._record |= merge_plans(earlier, self._record)
        if "simulated_steps" in earlier:
            self._record["simulated_steps"] = earlier["simulated_steps"]
        turns, notes = store.turns([Selection(self.name)]), store.notes(self.name, ANSWER_KEY_NOTE)
        for begun in collect_case_runs(turns, notes):
            self._begun[begun.last.arm, begun.key.id, begun.last.repeat] = begun

    def _list_jobs(self, arm: Arm) -> Iterator[Job]:
        for case in self._cases:
            arm_name = variant_arm(arm.name(""), case.variant)
            for repeat in range(1, self._send_plan.repeat + 1):
                begun = self._begun.get((arm_name, case.id, repeat))
                if not (begun and begun.finished) or (self._asks_again and begun.unanswered):
                    yield Job(arm_name, case.id, partial(self._load_task, case, repeat, begun))

    def _load_task(self, case: SuiteCase, repeat: int, begun: CaseRun | None) -> BenchTask:
        turns, asks_again = [turn for _, turn in begun.steps] if begun else [], False
        # The model gets no second try at what it answered.
        if begun and self._asks_again and begun.unanswered:
            turns, asks_again = begun.answered_turns, True
        answered = [self._store.deciding_exchange(turn.id) for turn in turns]
        return BenchTask(self.name, case, repeat, self._sampling, self._tools, answered, asks_again)


def arms_with_models(matrix: Matrix, config: Config) -> tuple[Arm, ...]:
    """Return the matrix's arms. Each must name a model, since a suite, unlike a recording, has none."""
    arms = matrix.arms(config)
    for arm in arms:
        if arm.model is None:
            raise InputError(f"Name the model to ask on {arm.upstream.name} with --model.")
    return arms
