"""`turntap diagnose --verify`: test a diagnosis by sending some failing and passing turns through each channel.

`verify_plan` chooses what to send. The *control* is the request as it was recorded.
"""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace

from turntap.analysis.diagnosis.channel_choice import NOT_SENT, GradedReply, SampledTurn, Trial
from turntap.analysis.diagnosis.expected_reply import ExpectedReply, Grade, expect_reply
from turntap.analysis.diagnosis.recorded_requests import follows_tool_result
from turntap.analysis.diagnosis.recovered_text import RecoveredText, explain_recovered_text
from turntap.analysis.diagnosis.verification import Verification
from turntap.analysis.stored_exchange import read_exchange
from turntap.channels.errors import ChannelError
from turntap.channels.registry import RepairChannel, get_channel
from turntap.channels.stream_filter import extract_answer
from turntap.channels.wording import Wording
from turntap.classify.catalogue import Cause, FindingCode
from turntap.classify.classified_turn import ClassifiedTurn
from turntap.classify.first_cause import first_cause
from turntap.classify.verdict import NATIVE_CHANNEL, Outcome
from turntap.errors import UnfinishedError
from turntap.index.indexer import IndexedStore
from turntap.replay.plan import Arm, ReplayPlan
from turntap.replay.recorded_request import load_recorded_request
from turntap.replay.sender import SendTotals, open_sender
from turntap.replay.tasks.trial import TrialRun
from turntap.replay.tasks.turn import recover_text
from turntap.store.recorder import new_run_name
from turntap.store.runs import Selection
from turntap.store.store import Store
from turntap.text import counted, one_line
from turntap.wire.exchange import Exchange
from turntap.workflows.verify_plan import VerificationPlan
from turntap.workflows.verify_prompts import check_tools_arrived, check_trial_prompts

_RUN_KIND = "verify"
_RECOVERY_ARM = "recovery"
_LIMIT_CAUSES = (Cause.CLIENT_TIMEOUT, Cause.CLIENT_LEFT, Cause.DEADLINE, Cause.TURN_CAP, Cause.LOOP_CAP)


async def run_verification(
    store: IndexedStore,
    plan: VerificationPlan,
    *,
    timeout: float = ReplayPlan.timeout,
    identify: bool = True,
    wording: Wording | None = None,
    advance: Callable[[], None] = lambda: None,
) -> Verification:
    """Send the plan's requests, and compare each channel with the control."""
    verifier = _Verifier(store, plan, timeout, identify, wording, advance)
    trial = await verifier.send_round(plan.arms, plan.failing, plan.passing)
    if trial.leader and (plan.more_failing or plan.more_passing):
        arms = [plan.arms[0], *(arm for arm in plan.arms if arm.channel == trial.leader)]
        trial = await verifier.send_round(arms, plan.more_failing, plan.more_passing)
    recovered = await verifier.recover_swallowed() if plan.swallowed else []
    expected = verifier.expected.values()
    result = Verification(
        run=verifier.run,
        upstream=plan.upstream.name,
        requests=verifier.totals.sent,
        trial=trial,
        control=trial.result(plan.arms[0].channel),
        channels=list(map(trial.result, trial.channels)),
        failing_episodes=plan.failing_episodes,
        with_recorded_call=sum(bool(each.calls) for each in expected),
        with_recorded_answer=sum(each.answer is not None for each in expected),
        template=str(plan.upstream.template) if plan.upstream.template else None,
        is_subset=plan.source.subset is not None,
        recovered=recovered,
    )
    return replace(result, notes=list(_make_notes(plan, verifier.totals, result)))


class _Verifier:
    """Sends the rounds of one verification into one run, and grades the replies."""

    def __init__(
        self,
        store: IndexedStore,
        plan: VerificationPlan,
        timeout: float,
        identify: bool,
        wording: Wording | None,
        advance: Callable[[], None],
    ) -> None:
        self._store, self._plan, self._timeout, self._identify = store, plan, timeout, identify
        self._wording, self._advance = wording, advance
        self.run = new_run_name(_RUN_KIND)  # always new: replies from before a fix must not be mixed in
        self.totals = SendTotals()
        self.expected: dict[str, ExpectedReply] = {}  # these two by the id of the recorded turn
        self._turns: dict[str, SampledTurn] = {}
        self._replies: dict[str, dict[str, GradedReply]] = {arm.channel: {} for arm in plan.arms}

    async def send_round(
        self, arms: Sequence[Arm], failing: Sequence[ClassifiedTurn], passing: Sequence[ClassifiedTurn]
    ) -> Trial:
        """Send these turns through these arms. Return the trial of all the rounds so far."""
        ids = tuple(turn.id for turn in (*failing, *passing))
        await self._send(arms, ids)
        for turns, failed in ((failing, True), (passing, False)):
            for turn in turns:
                self._turns[turn.id] = SampledTurn(turn.episode, failed)
                self.expected[turn.id] = _read_expected_reply(self._store, turn, failed)
        for arm in arms if self._identify else ():
            replies = self._read_replies(arm, ids).values()
            good = [turn for turn in replies if self._grade(turn).grade == Grade.GOOD]
            await check_trial_prompts(self._store, good, arm.upstream, self._timeout)
            await check_tools_arrived(self._store, good, arm.upstream, self._timeout)
        comparable = self._read_replies(arms[0], ids)
        for arm in arms:
            graded = {source: self._grade(turn) for source, turn in self._read_replies(arm, ids).items()}
            # A request that a channel cannot carry would fail in use too.
            self._replies[arm.channel] |= dict.fromkeys(comparable, GradedReply(NOT_SENT)) | graded
        channels = {name: dict(replies) for name, replies in self._replies.items()}
        control = channels.pop(arms[0].channel)
        if arms[0].channel == RepairChannel.name and self.totals.extra >= self._plan.extra_requests:
            # The budget cut the control's repairs short, so a passing turn that failed there shows nothing.
            lost = (turn for turn, reply in control.items() if reply.grade != Grade.GOOD)
            control |= {turn: GradedReply(Grade.UNCHECKED) for turn in lost if not self._turns[turn].failed}
        return Trial(self._plan.size, self._turns, control, channels, arms[0].channel == NATIVE_CHANNEL)

    async def _send(self, arms: Sequence[Arm], ids: tuple[str, ...]) -> None:
        replay = ReplayPlan(
            source=self._plan.source,
            arms=tuple(arms),
            turn_ids=ids,
            kind=_RUN_KIND,
            timeout=self._timeout,
            identify=self._identify,
            max_extra_requests=self._plan.extra_requests - self.totals.extra,
        )
        with TrialRun(self._store, replay, self.run) as run:
            totals = await run.run(self._wording, self._advance)
        if totals.dead:
            raise UnfinishedError(" ".join(totals.dead.values()) + " If it has moved, name it with --to.")
        self.totals.sent += totals.sent
        self.totals.extra += totals.extra
        self.totals.skipped += totals.skipped
        if not self._store.catch_up():
            raise UnfinishedError("The replies cannot be classified until the database can be written.")

    def _read_replies(self, arm: Arm, ids: Sequence[str]) -> dict[str, ClassifiedTurn]:
        sources, turns = set(ids), self._store.turns([Selection(self.run)])
        return {t.source_turn: t for t in turns if t.source_turn in sources and t.channel == arm.channel}

    def _grade(self, turn: ClassifiedTurn) -> GradedReply:
        parsed = read_exchange(self._store, turn) if turn.outcome is Outcome.NO_CALL else None
        prose = extract_answer(parsed.reply.text, get_channel(turn.channel).uses_envelope) if parsed else ""
        hide_tools = [FindingCode.TOOLS_DROPPED]
        if get_channel(turn.effective_channel).changes_requests:  # the tools are then in a message
            hide_tools.append(FindingCode.PROMPT_PART_LOST)
        is_cut = any(each.code is FindingCode.PROMPT_TRUNCATED for each in turn.findings)
        return GradedReply(
            self.expected[str(turn.source_turn)].grade(turn, prose),
            has_call=bool(turn.calls),
            is_cut=is_cut,
            lacks_tools=not is_cut
            and any(each.code in hide_tools and not each.guess for each in turn.findings),
            live_repairs=turn.live_repairs,
        )

    async def recover_swallowed(self) -> list[RecoveredText]:
        """Send each swallowed turn again, asking for its tokens, to see what the server's parser dropped."""
        recovered = []
        store, plan, timeout, identify = self._store, self._plan, self._timeout, self._identify
        async with open_sender(
            store.path, [plan.upstream], store.warn, deadline=timeout, identify=identify
        ) as sender:
            target = sender.targets[plan.upstream]
            for turn in plan.swallowed:
                model = plan.arms[0].model or turn.model
                try:
                    source = load_recorded_request(store, turn.id)
                    exchange = Exchange(run=self.run, path=source.exchange.path, request_body=source.body)
                    exchange.arm, exchange.source_turn = _RECOVERY_ARM, turn.id
                    text = await recover_text(target, source, model, exchange)
                except ChannelError as error:
                    self.totals.skipped[one_line(str(error))] += 1
                else:
                    self.totals.sent += 1
                    if text.strip():
                        # The server may have changed since the turn was recorded.
                        current = replace(turn, stack=await target.stack(model))
                        recovered.append(explain_recovered_text(current, source.request.tools, text))
                self._advance()
        store.catch_up()
        return recovered


def _read_expected_reply(store: Store, turn: ClassifiedTurn, failed: bool) -> ExpectedReply:
    parsed = read_exchange(store, turn)
    if parsed is None:  # its bytes are damaged, so it was not sent either
        return ExpectedReply()
    text = extract_answer(parsed.reply.text, get_channel(turn.channel).uses_envelope)
    if turn.outcome is Outcome.MALFORMED_CALL:
        text = parsed.reply.text
    return expect_reply(
        turn, parsed.request, text, failed=failed, follows_result=follows_tool_result(store, turn)
    )


def _make_notes(plan: VerificationPlan, totals: SendTotals, result: Verification) -> Iterator[str]:
    old_causes = {fault.cause for fault in map(first_cause, plan.failing) if fault}
    control = result.control
    new_cause = next(iter(control.faults), None)
    if new_cause == Cause.UNAUTHORIZED:
        yield "The server wants a key, and turntap stores none. Name its variable with --api-key-env."
    elif control.good and not old_causes.isdisjoint(_LIMIT_CAUSES):
        yield "A timeout or cap ended these turns, and it does not apply here. The fix above still stands."
    elif new_cause and old_causes and not control.good and old_causes.isdisjoint(control.faults):
        yield f"The unchanged request now fails for another reason: {new_cause}."
    elif 0 < control.good < control.failing:
        yield f"Sent unchanged, {control.good:,} of the failing turns passed, so the fault comes and goes."
    if plan.extra_requests and totals.extra >= plan.extra_requests:
        yield "`repair` used every request that --budget left for it, so it may do better than this."
    if plan.swallowed and not result.recovered:
        yield "The swallowed text could not be recovered: the server did not give its tokens out."
    for reason, count in totals.skipped.most_common(3):
        yield f"Skipped {counted(count, 'request')}: {reason}"
    if plan.failing_in_other_arms:
        others = f"Other arms have {counted(plan.failing_in_other_arms, 'failing turn')}"
        yield f"This covers {one_line(str(plan.source))}. {others}: name RUN:ARM to verify those."
