"""What it means when the AST score and the executable score disagree."""

from collections import defaultdict
from collections.abc import Iterable
from typing import NamedTuple

from turntap.analysis.scores.rows import Row
from turntap.suites.execution import Reason

_MEANINGS = {
    "catalog_or_provider": (
        "The call was right, and even the reference does not run. That is not the model's fault: "
        "bring the advertised tools, the suite and the provider into line."
    ),
    "lenient_match": (
        "The call matched, and had another effect. Matching forgives a spelling that the tool does not, "
        "or order matters: give the parameter an enum, or make the tool accept it."
    ),
    "strict_suite": (
        "The calls did not match, and had the right effect. The model found another way, or made a harmless "
        "extra call: trust the executable score, or widen what the case accepts."
    ),
}


class Gap(NamedTuple):
    code: str
    cases: list[str]
    meaning: str


def gaps(rows: Iterable[Row]) -> list[Gap]:
    found: defaultdict[str, dict[str, None]] = defaultdict(dict)
    for row in rows:
        if row.passed and row.fault:
            drifted = row.fault.reason is Reason.REFERENCE_FAILED
            found["catalog_or_provider" if drifted else "lenient_match"][row.case] = None
        elif row.executed and not row.passed:
            found["strict_suite"][row.case] = None
    return [Gap(code, list(found[code]), meaning) for code, meaning in _MEANINGS.items() if code in found]
