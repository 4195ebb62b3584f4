"""The cases that a run was meant to hold. They are kept in its plan, so that those with no turn can be named."""

from collections.abc import Iterable
from typing import NamedTuple

from turntap.suites.case import SuiteCase, variant_arm
from turntap.wire.types import Json


class PlannedCase(NamedTuple):
    """One case, on one arm."""

    arm: str  # with the case's variant
    id: str
    category: str
    digest: str


def plan_cases(arms: Iterable[str], cases: Iterable[SuiteCase]) -> Json:
    """Return the part of a run's plan that puts every case to every arm."""
    return {
        "arms": list(arms),
        "cases": [[case.id, case.variant, case.category, case.digest] for case in cases],
    }


def merge_plans(earlier: Json, later: Json) -> Json:
    """Return the arms and cases of both plans, since a later command may add to a run."""
    return {
        "arms": list(dict.fromkeys([*earlier["arms"], *later["arms"]])),
        "cases": list(dict.fromkeys(map(tuple, [*earlier["cases"], *later["cases"]]))),
    }


def read_planned_cases(plan: Json | None) -> list[PlannedCase]:
    if not plan or "cases" not in plan:
        return []
    return [
        PlannedCase(variant_arm(arm, variant), case_id, category, digest)
        for arm in plan["arms"]
        for case_id, variant, category, digest in plan["cases"]
    ]
