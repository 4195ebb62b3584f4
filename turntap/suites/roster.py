"""Which cases a run was meant to hold. It is kept in the run's plan, so that those with no turn can be named."""

from collections.abc import Iterable
from typing import NamedTuple

from turntap.suites.case import Case, arm_of
from turntap.wire.neutral import Json


class Entry(NamedTuple):
    arm: str  # with the case's variant
    id: str
    category: str
    digest: str


def roster(arms: Iterable[str], cases: Iterable[Case]) -> Json:
    listed = [[case.id, case.variant, case.category, case.digest] for case in cases]
    return {"arms": list(arms), "cases": listed}


def joined(earlier: Json, later: Json) -> Json:
    """A run may be given more arms and more cases."""
    return {
        "arms": list(dict.fromkeys([*earlier["arms"], *later["arms"]])),
        "cases": list(dict.fromkeys(map(tuple, [*earlier["cases"], *later["cases"]]))),
    }


def entries(plan: Json | None) -> list[Entry]:
    if not plan or "cases" not in plan:
        return []
    return [
        Entry(arm_of(arm, variant), case, category, digest)
        for arm in plan["arms"]
        for case, variant, category, digest in plan["cases"]
    ]
