"""Sending a trial, and reading what came back."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace

from turntap.analysis.diagnosis.recovered import Recovered, read_recovered
from turntap.analysis.diagnosis.verification import Tried, Verification, judge_channel
from turntap.channels.errors import ChannelError
from turntap.channels.wording import Wording
from turntap.classify.catalogue import Cause
from turntap.classify.first_cause import first_cause
from turntap.errors import UnfinishedError
from turntap.replay.plan import ReplayPlan
from turntap.replay.recorded_request import load_recorded_request
from turntap.replay.run_writer import SendTotals
from turntap.replay.sender import open_sender
from turntap.replay.tasks.recover import recover_text
from turntap.replay.tasks.turn import ReplayRun
from turntap.store.recorder import new_run_name
from turntap.store.runs import Selection
from turntap.store.store import Store
from turntap.text import counted, one_line
from turntap.wire.exchange import Exchange
from turntap.workflows.verify.trial import Trial

_KIND = "verify"
_RECOVERY_ARM = "recovery"
_OWN_LIMITS = (Cause.CLIENT_TIMEOUT, Cause.CLIENT_LEFT, Cause.DEADLINE, Cause.TURN_CAP, Cause.LOOP_CAP)


async def run_trial(
    store: Store,
    trial: Trial,
    *,
    timeout: float = ReplayPlan.timeout,
    identify: bool = True,
    wording: Wording | None = None,
    advance: Callable[[], None] = lambda: None,
) -> Verification:
    """Always into a new run: answers from before the server was mended must not be mixed in."""
    sample, upstream = trial.sample, trial.upstream
    only = (*sample.failing, *sample.passing)
    plan = ReplayPlan(
        source=trial.source, arms=tuple(trial.arms), only=only, kind=_KIND, timeout=timeout, identify=identify
    )
    with ReplayRun(store, plan, new_run_name(_KIND)) as job:
        result = await job.run(wording, advance)
    if result.dead:
        raise UnfinishedError(" ".join(result.dead.values()) + " If it has moved, name it with --to.")
    recovered = await _recover(store, trial, job, advance) if trial.swallowed else []
    if not store.catch_up():
        raise UnfinishedError("The replies cannot be judged until the database can be written.")

    answers = [turn for turn in store.turns([Selection(job.name)]) if turn.arm != _RECOVERY_ARM]
    unchanged, *others = ([turn for turn in answers if turn.channel == arm.channel] for arm in trial.arms)
    control = judge_channel(trial.arms[0].channel, unchanged, sample)
    return Verification(
        run=job.name,
        upstream=upstream.name,
        requests=result.sent,
        sample=sample,
        control=control,
        channels=[
            judge_channel(arm.channel, turns, sample, unchanged)
            for arm, turns in zip(trial.arms[1:], others, strict=True)
        ],
        template=str(upstream.template) if upstream.template else None,
        recovered=recovered,
        notes=list(_notes(trial, result, control, recovered)),
    )


async def _recover(
    store: Store, trial: Trial, job: ReplayRun, advance: Callable[[], None]
) -> list[Recovered]:
    recovered = []
    async with open_sender(
        store.path, [trial.upstream], store.warn, deadline=job.plan.timeout, identify=job.plan.identify
    ) as sender:
        target = sender.targets[trial.upstream]
        for turn in trial.swallowed:
            model = trial.arms[0].model or turn.model
            try:
                source = load_recorded_request(store, turn.id)
                exchange = Exchange(
                    run=job.name,
                    arm=_RECOVERY_ARM,
                    source_turn=turn.id,
                    path=source.exchange.path,
                    request_body=source.body,
                )
                text = await recover_text(target, source, model, exchange)
            except ChannelError as error:
                job.result.skipped[one_line(str(error))] += 1
            else:
                job.result.sent += 1
                if text.strip():
                    now = replace(turn, stack=await target.stack(model))
                    recovered.append(read_recovered(now, source.request.tools, text))
            advance()
    return recovered


def _notes(trial: Trial, result: SendTotals, control: Tried, recovered: Sequence[Recovered]) -> Iterator[str]:
    recorded = {fault.cause for fault in map(first_cause, trial.failing) if fault}
    now = next(iter(control.faults), None)
    if now == Cause.UNAUTHORIZED:
        yield "The server wants a key, and turntap stores none. Name its variable with --api-key-env."
    elif control.good and not recorded.isdisjoint(_OWN_LIMITS):
        yield "A timeout or cap ended these turns, and it does not apply here. The fix above still stands."
    elif now and recorded and not control.good and recorded.isdisjoint(control.faults):
        yield f"The unchanged request now fails for another reason: {now}."
    elif 0 < control.good < control.failing:
        yield f"Sent unchanged, {control.good:,} of the failing turns passed, so the fault comes and goes."
    if trial.swallowed and not recovered:
        yield "The swallowed text could not be recovered: the server did not give its tokens out."
    for reason, count in result.skipped.most_common(3):
        yield f"Skipped {counted(count, 'request')}: {reason}"
    if trial.elsewhere:
        yield (
            f"This covers {one_line(str(trial.source))}. Other arms have "
            f"{counted(trial.elsewhere, 'failing turn')}: name RUN:ARM to verify those."
        )
