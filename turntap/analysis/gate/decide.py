"""The gate's decision. Every row must hold, and what is unknown does not ship."""

from collections.abc import Iterator, Sequence
from dataclasses import asdict, dataclass, replace
from difflib import get_close_matches
from typing import Any

from turntap.analysis.gate.manifest import ROUNDING, Manifest, round_up
from turntap.analysis.gate.summary import Doubt, Figure, Ruling, Summary
from turntap.text import counted, one_line


@dataclass(frozen=True, kw_only=True)
class Row:
    name: str
    verdict: Ruling
    reason: str  # blank where it passes
    size: int | None  # the candidate's cases or episodes
    reference: float | None
    candidate: float | None
    budget: float | None
    change: float | None = None  # in points
    broken: Sequence[str] = ()  # cases that do worse in the candidate

    def record(self) -> dict[str, Any]:
        plainer = {"change": "change_points", "budget": "budget_points", "broken": "broken_cases"}
        return {plainer.get(name, name): value for name, value in asdict(self).items()}


@dataclass(frozen=True)
class Advice:
    """About a budget. It never changes the verdict."""

    code: str
    row: str
    detail: str

    def record(self, unit: str) -> dict[str, str]:
        """With the fields of a report's warnings."""
        message = f"{ADVICE[self.code].format(unit=unit)} ({self.row}: {self.detail})"
        return {"code": self.code, "subject": self.row, "detail": self.detail, "message": message}


ADVICE = {
    "below_noise": "Tighter than the noise, so an unchanged setting may fail",
    "below_one_case": "Tighter than one {unit}, so a single miss can fail",
    "cannot_fail": "So wide that nothing can fail",
}


@dataclass(frozen=True)
class Decision:
    candidate: Summary
    reference: Summary
    rows: Sequence[Row]
    doubts: Sequence[Doubt]
    warnings: Sequence[Advice]

    @property
    def verdict(self) -> Ruling:
        found = {row.verdict for row in self.rows} | {doubt.verdict for doubt in self.doubts}
        return min(found, key=list(Ruling).index)

    def record(self) -> dict[str, Any]:
        sides = {"candidate": self.candidate, "reference": self.reference}
        return {
            "verdict": self.verdict,
            **{name: side.model_dump(include={"run", "setting", "suite"}) for name, side in sides.items()},
            "rows": [row.record() for row in self.rows],
            "doubts": [doubt.model_dump() for doubt in self.doubts],
            "warnings": [warning.record(self.reference.unit) for warning in self.warnings],
        }


def decide(candidate: Summary, reference: Summary, manifest: Manifest) -> Decision:
    doubts = [
        *_about("candidate", candidate),
        *_about("reference", reference),
        *_about_suites(candidate, reference, manifest),
    ]
    names = dict.fromkeys([*reference.rows, *candidate.rows, *manifest.budgets])
    rows = [_judge(name, candidate, reference, manifest) for name in names]
    return Decision(candidate, reference, rows, doubts, list(_advise(reference, manifest)))


def _about(role: str, side: Summary) -> Iterator[Doubt]:
    for doubt in side.doubts:
        # A fault in the reference says nothing against the candidate.
        verdict = doubt.verdict if role == "candidate" else Ruling.TOO_LITTLE_DATA
        yield Doubt(code=doubt.code, message=f"In the {role}: {doubt.message}", verdict=verdict)


def _about_suites(candidate: Summary, reference: Summary, manifest: Manifest) -> Iterator[Doubt]:
    ran = f"The candidate ran {_suite(candidate.suite)}"
    if candidate.suite != reference.suite:
        yield Doubt(
            code="other_suite",
            message=f"{ran}, and the reference {_suite(reference.suite)}. Run the same cases on both "
            "sides, and make the reference again after editing a suite.",
        )
    if manifest.suite_hash not in (None, candidate.suite):
        yield Doubt(
            code="stale_manifest",
            message=f"{ran}, and the manifest is for {_suite(manifest.suite_hash)}. "
            "Review its budgets, then update its suite_hash.",
        )


def _suite(digest: str | None) -> str:
    return f"suite {one_line(digest, 20)}" if digest else "no suite"


def _judge(name: str, candidate: Summary, reference: Summary, manifest: Manifest) -> Row:
    new, old, budget = candidate.rows.get(name), reference.rows.get(name), manifest.budgets.get(name)
    row = Row(
        name=name,
        verdict=Ruling.TOO_LITTLE_DATA,
        reason=_unknown(name, candidate, reference, manifest),
        size=new.size if new else None,
        reference=old.rate if old else None,
        candidate=new.rate if new else None,
        budget=budget,
    )
    if row.reason or not (new and old) or new.rate is None or old.rate is None or budget is None:
        return row
    change = round(100 * (new.rate - old.rate), 9) + 0.0  # not -0.0
    broken = [case for case, share in new.missed.items() if share < old.missed.get(case, 1)]
    row = replace(row, verdict=Ruling.PASS, change=change, broken=broken)
    loss = change if candidate.lower_is_better(name) else -change
    if loss > budget + ROUNDING:
        reason = f"{round_up(loss):g} points worse, and the budget is {budget:g}."
        return replace(row, verdict=Ruling.FAIL, reason=reason)
    # A harness gets only native calls, so a parser that broke must not hide behind those read from text.
    if new.native_rate is not None and old.native_rate is not None:
        loss = 100 * (old.native_rate - new.native_rate)
        if loss > budget + ROUNDING:
            reason = f"{round_up(loss):g} points worse in native calls: the stack leaves right ones in text."
            return replace(row, verdict=Ruling.FAIL, reason=reason)
    return row


def _unknown(name: str, candidate: Summary, reference: Summary, manifest: Manifest) -> str:
    """Why the row cannot be judged; blank if it can."""
    if name not in candidate.rows and name not in reference.rows:
        close = get_close_matches(name, candidate.rows.keys() - manifest.budgets.keys(), n=1)
        return "Only the manifest has it." + (f" Did you mean {one_line(close[0], 60)}?" if close else "")
    for role, side in (("candidate", candidate), ("reference", reference)):
        if gap := _gap(side.rows.get(name), role, side.unit, manifest.min_cases):
            return gap
    if name not in manifest.budgets:
        return "The manifest has no budget for it."
    return "" if candidate.suite == reference.suite else "The two sides ran different cases."


def _gap(figure: Figure | None, role: str, unit: str, least: int) -> str:
    if figure is None:
        return f"The {role} does not have it."
    if figure.unanswered:
        return f"The {role} left {counted(figure.unanswered, 'case')} unanswered."
    if figure.rate is None:
        return f"No turn of the {role} counts toward it."
    if figure.size < least:
        return f"The {role} has {counted(figure.size, unit)}, and min_cases is {least:,}."
    return ""


def _advise(reference: Summary, manifest: Manifest) -> Iterator[Advice]:
    for name, budget in manifest.budgets.items():
        figure, noise = reference.rows.get(name), manifest.noise.get(name, 0)
        if figure is None or figure.rate is None or not figure.size:
            continue
        room = 100 * (1 - figure.rate if reference.lower_is_better(name) else figure.rate)
        if budget + ROUNDING >= room:
            yield Advice("cannot_fail", name, f"only {round(room, 1):g} to lose")
        elif budget + ROUNDING < noise:
            yield Advice("below_noise", name, f"noise {noise:g}")
        elif budget + ROUNDING < 100 / figure.size:
            yield Advice("below_one_case", name, f"needs {round_up(100 / figure.size):g}")
