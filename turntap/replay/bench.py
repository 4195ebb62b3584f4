"""The jobs of a bench or a sweep."""

from collections.abc import Iterable, Iterator
from dataclasses import asdict
from functools import partial

from turntap.errors import InputError
from turntap.replay.batch import Batch
from turntap.replay.jobs import Job
from turntap.replay.matrix import Matrix
from turntap.replay.plan import Arm, Delivery
from turntap.replay.question import Asking, Question, arm_name
from turntap.replay.toolbox import Toolbox
from turntap.stacks.config import Config
from turntap.store.runs import Selection
from turntap.store.store import Store
from turntap.suites import Case
from turntap.suites.case_run import CaseRun, collect_case_runs
from turntap.suites.key import NOTE
from turntap.suites.roster import joined, roster
from turntap.text import one_line
from turntap.wire.types import Json


class Bench(Batch):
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
        asking: Asking | None = None,
        toolbox: Toolbox | None = None,
        identify: bool = True,
        kind: str = "bench",
        about: Json | None = None,
    ) -> None:
        self.cases = list(cases)
        self._asking, self._toolbox = asking or Asking(), toolbox
        arms = named_arms(matrix, config)
        delivery = Delivery(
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

    def _errand(self, case: Case, repeat: int, take: CaseRun | None) -> Question:
        return Question(
            run_name=self.name,
            case=case,
            repeat=repeat,
            asking=self._asking,
            toolbox=self._toolbox,
            answered=[self._store.exchange(turn.id) for _, turn in (take.steps if take else ())],
        )


def named_arms(matrix: Matrix, config: Config) -> tuple[Arm, ...]:
    """A suite, unlike a recording, has no model of its own."""
    arms = matrix.arms(config)
    if nameless := next((arm for arm in arms if arm.model is None), None):
        raise InputError(f"Name the model to ask on {nameless.upstream.name} with --model.")
    return arms
