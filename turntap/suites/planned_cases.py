"""Which cases a run was meant to hold. It is kept in the run's plan, so that those with no turn can be named."""

from collections.abc import Iterable
from typing import NamedTuple

from turntap.suites.case import SuiteCase, variant_arm
from turntap.wire.types import Json


class PlannedCase(NamedTuple):
    arm: str  # with the case's variant
    id: str
    category: str
    digest: str


def plan_cases(arms: Iterable[str], cases: Iterable[SuiteCase]) -> Json:
    listed = [[case.id, case.variant, case.category, case.digest] for case in cases]
    return {"arms": list(arms), "cases": listed}


def merge_plans(earlier: Json, later: Json) -> Json:
    """A run may be given more arms and more cases."""
    return {
        "arms": list(dict.fromkeys([*earlier["arms"], *later["arms"]])),
        "cases": list(dict.fromkeys(map(tuple, [*earlier["cases"], *later["cases"]]))),
    }


def read_planned_cases(plan: Json | None) -> list[PlannedCase]:
    if not plan or "cases" not in plan:
        return []
    return [
        PlannedCase(variant_arm(arm, variant), case, category, digest)
        for arm in plan["arms"]
        for case, variant, category, digest in plan["cases"]
    ]
