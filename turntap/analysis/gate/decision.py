"""Deciding a gate: every row must stay within its budget, and what is unknown does not ship."""

from collections.abc import Iterator, Sequence
from dataclasses import asdict, dataclass, replace
from difflib import get_close_matches
from typing import Any

from turntap.analysis.gate.manifest import TOLERANCE, Manifest, round_up
from turntap.analysis.gate.summary import GateSummary, blocking_warning
from turntap.analysis.warnings import GateVerdict, ReportWarning
from turntap.text import counted, one_line

BUDGET_HEADLINES = {
    "below_noise": "Tighter than the noise, so an unchanged setting may fail",
    "below_one_case": "Tighter than one {unit}, so a single miss can fail",
    "cannot_fail": "So wide that nothing can fail",
}
"""The warnings about a row's budget, by code. They never block."""


@dataclass(frozen=True, kw_only=True)
class DecisionRow:
    """The verdict on one row, with the rates behind it."""

    name: str
    verdict: GateVerdict
    reason: str  # blank where it passes
    size: int | None  # the candidate's cases or episodes
    reference: float | None
    candidate: float | None
    budget_points: float | None
    change_points: float | None = None
    broken_cases: Sequence[str] = ()  # those that do worse in the candidate


@dataclass(frozen=True)
class GateDecision:
    """What `turntap gate` shows."""

    candidate: GateSummary
    reference: GateSummary
    rows: Sequence[DecisionRow]
    warnings: Sequence[ReportWarning]  # the blocking ones, and then those about budgets

    @property
    def blocking_warnings(self) -> list[ReportWarning]:
        return [warning for warning in self.warnings if warning.blocking]

    @property
    def verdict(self) -> GateVerdict:
        """The most severe verdict of any row or warning."""
        verdicts = {row.verdict for row in self.rows} | {warning.verdict for warning in self.warnings}
        return min(verdicts, key=list(GateVerdict).index)

    def record(self) -> dict[str, Any]:
        blocking = self.blocking_warnings
        return {
            "verdict": self.verdict,
            "candidate": self.candidate.model_dump(include={"run", "setting", "suite"}),
            "reference": self.reference.model_dump(include={"run", "setting", "suite"}),
            "rows": [asdict(row) for row in self.rows],
            "doubts": [{"code": w.code, "message": w.message, "verdict": w.verdict} for w in blocking],
            "warnings": [warning.record() for warning in self.warnings if not warning.blocking],
        }


def decide(candidate: GateSummary, reference: GateSummary, manifest: Manifest) -> GateDecision:
    """Check every row that either side or the manifest has."""
    names = dict.fromkeys([*reference.rows, *candidate.rows, *manifest.budgets])
    rows = [_decide_row(name, candidate, reference, manifest) for name in names]
    warnings = [*_blockers(candidate, reference, manifest), *_budget_warnings(reference, manifest)]
    return GateDecision(candidate, reference, rows, warnings)


def _decide_row(name: str, candidate: GateSummary, reference: GateSummary, manifest: Manifest) -> DecisionRow:
    new, old, budget = candidate.rows.get(name), reference.rows.get(name), manifest.budgets.get(name)
    row = DecisionRow(
        name=name,
        verdict=GateVerdict.TOO_LITTLE_DATA,
        reason=_why_undecidable(name, candidate, reference, manifest),
        size=new.size if new else None,
        reference=old.rate if old else None,
        candidate=new.rate if new else None,
        budget_points=budget,
    )
    if row.reason or not (new and old) or new.rate is None or old.rate is None or budget is None:
        return row
    change = round(100 * (new.rate - old.rate), 9) + 0.0  # not -0.0
    broken = [case for case, share in new.missed.items() if share < old.missed.get(case, 1)]
    row = replace(row, verdict=GateVerdict.PASS, change_points=change, broken_cases=broken)
    loss = change if candidate.lower_is_better(name) else -change
    if loss > budget + TOLERANCE:
        reason = f"{round_up(loss):g} points worse, and the budget is {budget:g}."
        return replace(row, verdict=GateVerdict.FAIL, reason=reason)
    # A harness gets only native calls, so a parser that broke must not hide behind those read from text.
    if new.native_rate is not None and old.native_rate is not None:
        loss = 100 * (old.native_rate - new.native_rate)
        if loss > budget + TOLERANCE:
            reason = f"{round_up(loss):g} points worse in native calls: the stack leaves right ones in text."
            return replace(row, verdict=GateVerdict.FAIL, reason=reason)
    return row


def _why_undecidable(name: str, candidate: GateSummary, reference: GateSummary, manifest: Manifest) -> str:
    """Say why the row cannot be decided. Return "" if it can."""
    if name not in candidate.rows and name not in reference.rows:
        close = get_close_matches(name, candidate.rows.keys() - manifest.budgets.keys(), n=1)
        return "Only the manifest has it." + (f" Did you mean {one_line(close[0], 60)}?" if close else "")
    for role, side in (("candidate", candidate), ("reference", reference)):
        row = side.rows.get(name)
        if row is None:
            return f"The {role} does not have it."
        if row.unanswered:
            return f"The {role} left {counted(row.unanswered, 'case')} unanswered."
        if row.rate is None:
            return f"No turn of the {role} counts toward it."
        if row.size < manifest.min_cases:
            return f"The {role} has {counted(row.size, side.unit)}, and min_cases is {manifest.min_cases:,}."
    if name not in manifest.budgets:
        return "The manifest has no budget for it."
    return "" if candidate.suite == reference.suite else "The two sides ran different cases."


def _blockers(candidate: GateSummary, reference: GateSummary, manifest: Manifest) -> Iterator[ReportWarning]:
    for warning in candidate.doubts:
        yield replace(warning, headline=f"In the candidate: {warning.message}")
    for warning in reference.doubts:  # never a fail, since it says nothing against the candidate
        yield blocking_warning(warning.code, f"In the reference: {warning.message}")
    ran = f"The candidate ran {_name_suite(candidate.suite)}"
    if candidate.suite != reference.suite:
        fix = "Run the same cases on both sides, and make the reference again after editing a suite."
        problem = f"{ran}, and the reference {_name_suite(reference.suite)}."
        yield blocking_warning("other_suite", f"{problem} {fix}")
    if manifest.suite_hash not in (None, candidate.suite):
        problem = f"{ran}, and the manifest is for {_name_suite(manifest.suite_hash)}."
        yield blocking_warning("stale_manifest", f"{problem} Review its budgets, then update its suite_hash.")


def _name_suite(digest: str | None) -> str:
    return f"suite {one_line(digest, 20)}" if digest else "no suite"


def _budget_warnings(reference: GateSummary, manifest: Manifest) -> Iterator[ReportWarning]:
    for name, budget in manifest.budgets.items():
        row, noise = reference.rows.get(name), manifest.noise.get(name, 0)
        if row is None or row.rate is None or not row.size:
            continue
        max_loss = 100 * (1 - row.rate if reference.lower_is_better(name) else row.rate)
        if budget + TOLERANCE >= max_loss:
            code, detail = "cannot_fail", f"only {round(max_loss, 1):g} to lose"
        elif budget + TOLERANCE < noise:
            code, detail = "below_noise", f"noise {noise:g}"
        elif budget + TOLERANCE < 100 / row.size:
            code, detail = "below_one_case", f"needs {round_up(100 / row.size):g}"
        else:
            continue
        yield ReportWarning(code, BUDGET_HEADLINES[code].format(unit=reference.unit), name, detail)
