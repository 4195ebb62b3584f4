"""Deciding a gate: every row must stay within its budget and above its floor, and what is unknown does not ship."""

from collections.abc import Iterator, Sequence
from dataclasses import asdict, dataclass, replace
from difflib import get_close_matches
from typing import Any

from turntap.analysis.gate.manifest import TOLERANCE, Manifest, round_up
from turntap.analysis.gate.summary import GateRow, GateSummary, SummaryRow, measure_name
from turntap.analysis.gate.warnings import gate_warning, list_warnings
from turntap.analysis.warnings import GateVerdict, ReportWarning
from turntap.text import counted, one_line

_LOOP_HINT = (
    "A closing answer lowers fidelity, and healthy rose by {:g} points. "
    "If a loop has ended, budget healthy and tool_use instead."
)


@dataclass(frozen=True, kw_only=True)
class DecisionRow:
    """The verdict on one row, with the values behind it."""

    name: str
    verdict: GateVerdict | None  # None where the manifest does not check it
    reason: str  # blank where it passes
    size: int | None  # the candidate's units
    reference: float | None  # these two are shares, or numbers of tools
    candidate: float | None
    budget_points: float | None
    change_points: float | None = None
    broken_cases: Sequence[str] = ()  # those that do worse in the candidate
    floor: float | None = None
    ceiling: float | None = None
    unit: str = "points"  # of the budget, change, floor and ceiling; or "tools"


@dataclass(frozen=True)
class GateDecision:
    """What `turntap gate` shows."""

    candidate: GateSummary
    reference: GateSummary | None
    rows: Sequence[DecisionRow]
    unchecked: Sequence[DecisionRow]  # measured, and not in the manifest
    warnings: Sequence[ReportWarning]  # the blocking ones first

    @property
    def blocking_warnings(self) -> list[ReportWarning]:
        return [warning for warning in self.warnings if warning.blocking]

    @property
    def verdict(self) -> GateVerdict:
        """The most severe verdict of any row or warning."""
        verdicts = {row.verdict for row in self.rows} | {warning.verdict for warning in self.warnings}
        return next(verdict for verdict in GateVerdict if verdict in verdicts)

    def record(self) -> dict[str, Any]:
        blocking = self.blocking_warnings
        return {
            "verdict": self.verdict,
            "candidate": self.candidate.model_dump(include={"run", "setting", "suite"}),
            "reference": self.reference and self.reference.model_dump(include={"run", "setting", "suite"}),
            "rows": [asdict(row) for row in self.rows],
            "unchecked": [asdict(row) for row in self.unchecked],
            "doubts": [{"code": w.code, "message": w.message, "verdict": w.verdict} for w in blocking],
            "warnings": [warning.record() for warning in self.warnings if not warning.blocking],
        }


def decide(candidate: GateSummary, reference: GateSummary | None, manifest: Manifest) -> GateDecision:
    """Check the rows that the manifest names, and those that it should. Without a reference, budgets cannot pass."""
    sides = [reference, candidate] if reference else [candidate]
    known = list(dict.fromkeys(name for side in sides for name in side.all_rows))
    checked = {*manifest.named_rows, *_required_rows(candidate, reference, manifest)}
    names = dict.fromkeys([*known, *manifest.named_rows])
    rows = [_decide_row(name, candidate, reference, manifest) for name in names if name in checked]
    unchecked = [
        _describe_row(name, candidate, reference, manifest)
        for name, row in candidate.all_rows.items()
        if name not in checked and row.value is not None and not _is_covered(name, checked, candidate)
    ]
    warnings = list_warnings(candidate, reference, manifest)
    warnings += [gate_warning("not_checked", row.name, _describe_change(row)) for row in unchecked]
    return GateDecision(candidate, reference, rows, unchecked, warnings)


def _required_rows(
    candidate: GateSummary, reference: GateSummary | None, manifest: Manifest
) -> Iterator[str]:
    """Yield the rows without which the manifest is incomplete."""
    for side in filter(None, (reference, candidate)):
        if _needs_every_row(side, manifest):
            yield from side.rows
    # With --provider, a pass would be read as a pass of the executed calls.
    if candidate.drift is not None:
        yield candidate.executable_row


def _needs_every_row(side: GateSummary, manifest: Manifest) -> bool:
    """Whether the manifest must name all the side's categories, or both `fidelity` and `serving_failures`.

    It must if it gives one category a budget, or if it has budgets and names no measure besides those two.
    """
    if any(map(side.is_category, manifest.budgets)):
        return True
    others = set(GateRow) - {GateRow.FIDELITY, GateRow.SERVING_FAILURES}
    names_another = any(measure_name(name, side.rows) in manifest.named_rows for name in others)
    return bool(manifest.budgets) and not names_another


def _is_covered(name: str, checked: set[str], candidate: GateSummary) -> bool:
    """Whether a checked row says what this one would."""
    if candidate.is_category(name):
        return False
    if name == measure_name(GateRow.SCORE, candidate.rows):
        return checked.issuperset(candidate.rows)
    alternatives = {GateRow.FIDELITY, GateRow.TOOL_USE}
    return name in alternatives and not checked.isdisjoint(alternatives)


def _describe_row(
    name: str, candidate: GateSummary, reference: GateSummary | None, manifest: Manifest
) -> DecisionRow:
    """Return the row with no verdict."""
    new, old = candidate.all_rows.get(name), reference.all_rows.get(name) if reference else None
    row = DecisionRow(
        name=name,
        verdict=None,
        reason="",
        size=new.size if new else None,
        reference=old.value if old else None,
        candidate=new.value if new else None,
        budget_points=manifest.budgets.get(name),
        floor=manifest.floors.get(name),
        ceiling=manifest.ceilings.get(name),
        unit="tools" if any(each and each.sweep for each in (new, old)) else "points",
    )
    if not (reference and new and old) or new.value is None or old.value is None:
        return row
    if _why_incomparable(name, candidate, reference, manifest) or _find_gap(name, candidate, manifest):
        return row
    change = round(new.scale * (new.value - old.value), 9) + 0.0  # not -0.0
    same_units = old.histogram is None and (candidate.suite or candidate.source == reference.source)
    broken = [unit for unit, share in new.missed.items() if same_units and share < old.missed.get(unit, 1)]
    left_out = set(old.left_out)
    return replace(row, change_points=change, broken_cases=[unit for unit in broken if unit not in left_out])


def _decide_row(
    name: str, candidate: GateSummary, reference: GateSummary | None, manifest: Manifest
) -> DecisionRow:
    row = _describe_row(name, candidate, reference, manifest)
    doubt = _why_undecidable(row, candidate, reference, manifest)
    if doubt:
        return replace(
            row, verdict=GateVerdict.TOO_LITTLE_DATA, reason=doubt, change_points=None, broken_cases=()
        )
    failure = _why_out_of_bounds(row, candidate.all_rows[name])
    if row.budget_points is not None:
        doubt = _why_incomparable(name, candidate, reference, manifest)
        if reference and not doubt:
            failure = " ".join(filter(None, (_why_over_budget(row, candidate, reference), failure)))
    verdict = GateVerdict.FAIL if failure else GateVerdict.TOO_LITTLE_DATA if doubt else GateVerdict.PASS
    return replace(row, verdict=verdict, reason=failure or doubt)


def _why_over_budget(row: DecisionRow, candidate: GateSummary, reference: GateSummary) -> str:
    new, old, budget = candidate.all_rows[row.name], reference.all_rows[row.name], row.budget_points or 0
    loss = candidate.loss(row.name, row.change_points)
    if loss > budget + TOLERANCE:
        reason = f"{round_up(loss):g} {row.unit} worse, and the budget is {budget:g}."
        before, now = (side.measures.get(GateRow.HEALTHY) for side in (reference, candidate))
        if row.name == GateRow.FIDELITY and before and now and (now.rate or 0) > (before.rate or 0):
            reason += " " + _LOOP_HINT.format(round(100 * ((now.rate or 0) - (before.rate or 0)), 1))
        return reason
    # A harness gets only native calls, so a parser that broke must not hide behind those read from text.
    if new.native_rate is not None and old.native_rate is not None:
        loss = 100 * (old.native_rate - new.native_rate)
        if loss > budget + TOLERANCE:
            return f"{round_up(loss):g} points worse in native calls: the stack leaves right ones in text."
    return ""


def _why_out_of_bounds(row: DecisionRow, new: SummaryRow) -> str:
    value, unit = new.scale * (new.value or 0), " tools" if new.sweep else "%"
    if row.ceiling is not None and value > row.ceiling + TOLERANCE:
        return f"{round_up(value):g}{unit} is above the ceiling of {row.ceiling:g}."
    if row.floor is None:
        return ""
    if value < row.floor - TOLERANCE:
        return f"{_round_down(value):g}{unit} is below the floor of {row.floor:g}."
    if new.native_rate is not None and 100 * new.native_rate < row.floor - TOLERANCE:
        problem = (
            f"{_round_down(100 * new.native_rate):g}% in native calls is below the floor of {row.floor:g}"
        )
        return f"{problem}: the stack leaves right ones in text."
    return ""


def _round_down(points: float) -> float:
    return abs(round_up(-points))


def _why_undecidable(
    row: DecisionRow, candidate: GateSummary, reference: GateSummary | None, manifest: Manifest
) -> str:
    """Say why neither a budget nor a floor can decide the row. Return "" if one can."""
    name = row.name
    if name not in candidate.all_rows:
        if name == candidate.executable_row and candidate.kind == "bench":
            return "No call was executed. Give --provider."
        if not (reference and name in reference.all_rows):
            close = get_close_matches(name, candidate.all_rows.keys() - set(manifest.named_rows), n=1)
            return "Only the manifest has it." + (f" Did you mean {one_line(close[0], 60)}?" if close else "")
    if gap := _find_gap(name, candidate, manifest):
        return gap
    if name not in manifest.named_rows:
        return (
            reference and _find_gap(name, reference, manifest, "reference")
        ) or "The manifest has no budget for it."
    if candidate.lower_is_better(name) and row.floor is not None:
        return "Lower is better here, so a floor means nothing. Move it to [ceilings]."
    if not candidate.lower_is_better(name) and row.ceiling is not None:
        return "Higher is better here, so a ceiling means nothing. Move it to [floors]."
    return ""


def _find_gap(name: str, side: GateSummary, manifest: Manifest, role: str = "candidate") -> str:
    """Say what one side lacks for the row. Return "" if nothing."""
    row = side.all_rows.get(name)
    if row is None:
        advice = _advise_saving(name, side) if role == "reference" else ""
        return f"The {role} does not have it.{advice}"
    if row.unanswered:
        state = "unfinished" if side.kind == "study" else "unanswered"
        return f"The {role} left {counted(row.unanswered, side.unit)} {state}."
    if row.value is None:
        return f"No turn of the {role} counts toward it."
    if row.size < manifest.min_cases:
        return f"The {role} has {counted(row.size, side.unit)}, and min_cases is {manifest.min_cases:,}."
    return ""


def _advise_saving(name: str, reference: GateSummary) -> str:
    """Say how to get a row that the reference lacks. Return "" if saving it again would not add the row."""
    if reference.suite:
        return (
            " Save it again, with --provider." if name == reference.executable_row and reference.rows else ""
        )
    is_newer = name in (GateRow.HEALTHY, GateRow.CALL_VALIDITY, GateRow.TOOL_USE)
    return " Save it again." if is_newer and reference.turntap_reference == 1 else ""


def _why_incomparable(
    name: str, candidate: GateSummary, reference: GateSummary | None, manifest: Manifest
) -> str:
    """Say why the candidate's row cannot be compared with the reference's. Return "" if it can."""
    if reference is None:
        return "Its budget needs a reference."
    if gap := _find_gap(name, reference, manifest, "reference"):
        return gap
    if candidate.suite != reference.suite:
        return f"The two sides ran different {'tasks' if candidate.kind == 'study' else 'cases'}."
    new, old = candidate.all_rows[name].sweep, reference.all_rows[name].sweep
    rules = [sweep.rule if sweep else "no sweep" for sweep in (new, old)]
    if rules[0] != rules[1]:
        return f"The candidate's limit rests on {rules[0]}, and the reference's on {one_line(rules[1])}."
    return ""


def _describe_change(row: DecisionRow) -> str:
    if row.change_points is None:
        return f"{row.candidate:g} tools" if row.unit == "tools" else f"now {100 * (row.candidate or 0):.3g}%"
    return f"{round(row.change_points, 1):+g} {row.unit}" if row.change_points else "unchanged"
