"""The steps of `diagnose --verify`, from its flags. The command and the Python API show their results differently."""

from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import Any

from turntap.analysis.diagnosis.build import Diagnoses
from turntap.analysis.diagnosis.verification import CheckedPrompt, Verification
from turntap.channels.wording import Wording
from turntap.index.indexer import IndexedStore
from turntap.replay.arm import Arm
from turntap.replay.matrix_file import load_settings
from turntap.replay.plan import Matrix
from turntap.stacks.config import load_config
from turntap.store.runs import Selection
from turntap.workflows.verify import run_verification
from turntap.workflows.verify_plan import (
    DEFAULT_BUDGET,
    DEFAULT_CHANNELS,
    VerificationPlan,
    plan_verification,
)
from turntap.workflows.verify_prompts import check_failing_prompts


class VerifySteps:
    """Check prompts, plan and send, in that order. `flags` are keys of a matrix, with None where not given."""

    def __init__(
        self,
        store: IndexedStore,
        selections: Sequence[Selection],
        flags: Mapping[str, Any],
        config: Path | None,
        *,
        identify: bool,
    ) -> None:
        self._store, self._selections, self._identify = store, selections, identify
        self._flags = {name: value for name, value in flags.items() if value is not None}
        self._config = load_config(config)
        self._timeout = load_settings(Matrix, None, self._flags).timeout

    async def check_prompts(self, found: Diagnoses) -> list[CheckedPrompt]:
        """Ask for the prompts of some failing turns. If any come, their verdicts may have changed."""
        return await check_failing_prompts(self._store, found.diagnoses, self._choose_arm, self._timeout)

    def plan(
        self, channels: Sequence[str], budget: int | None, sample: int | None
    ) -> VerificationPlan | None:
        """Return None if no turn that offered tools fails."""
        return plan_verification(
            self._store,
            self._selections,
            self._choose_arm,
            budget or DEFAULT_BUDGET,
            channels=channels or DEFAULT_CHANNELS,
            sample=sample,
            keep_model="model" not in self._flags,
        )

    async def send(self, plan: VerificationPlan, advance: Callable[[], None] = lambda: None) -> Verification:
        wording = Wording.from_config(self._config.wording)
        return await run_verification(
            self._store,
            plan,
            timeout=self._timeout,
            identify=self._identify,
            wording=wording,
            advance=advance,
        )

    def _choose_arm(self, recorded: str) -> Arm:
        (arm,) = load_settings(Matrix, None, {"to": recorded} | self._flags).arms(self._config)
        return arm
