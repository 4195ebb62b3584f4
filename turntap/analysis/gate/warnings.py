"""The gate's warnings: reasons not to ship that belong to no row, and doubts about the manifest."""

from collections.abc import Iterator
from dataclasses import replace

from turntap.analysis.gate.manifest import TOLERANCE, Manifest, round_up
from turntap.analysis.gate.summary import GateRow, GateSummary, blocking_warning
from turntap.analysis.warnings import GateVerdict, ReportWarning
from turntap.text import counted, one_line

GATE_HEADLINES = {
    "not_checked": "Not checked, since the manifest has no budget or floor for it",
    "not_executed": "No call was executed, so give --provider",
    "catalog_drift": "The tools that the model was shown differ from the provider's",
    "other_source": "The two sides replay different recordings, so the tasks may differ as well",
    "other_repeats": "The two sides have different numbers of repeats, so their noise differs",
    "below_noise": "Tighter than the noise, so an unchanged setting may fail",
    "below_one_case": "Tighter than one {unit}, so a single miss can fail",
    "cannot_fail": "So wide that nothing can fail",
    "floor_as_share": "A floor is a percentage, and this one is almost 0%",
}
"""The warnings that never block, by code."""

_MAX_DRIFT_NAMED = 3


def list_warnings(
    candidate: GateSummary, reference: GateSummary | None, manifest: Manifest
) -> list[ReportWarning]:
    """Return the warnings, the blocking ones first."""
    return [*_blockers(candidate, reference, manifest), *_cautions(candidate, reference, manifest)]


def _blockers(
    candidate: GateSummary, reference: GateSummary | None, manifest: Manifest
) -> Iterator[ReportWarning]:
    for warning in candidate.doubts:
        yield replace(warning, headline=f"In the candidate: {warning.message}")
    ran = f"The candidate ran {_name_suite(candidate.suite)}"
    if reference:
        for warning in reference.doubts:  # never a fail, since it says nothing against the candidate
            yield blocking_warning(warning.code, f"In the reference: {warning.message}")
        if candidate.suite != reference.suite:
            fix = "Run the same cases on both sides, and make the reference again after editing a suite."
            problem = f"{ran}, and the reference {_name_suite(reference.suite)}."
            yield blocking_warning("other_suite", f"{problem} {fix}")
    if manifest.suite_hash not in (None, candidate.suite):
        problem = f"{ran}, and the manifest is for {_name_suite(manifest.suite_hash)}."
        yield blocking_warning("stale_manifest", f"{problem} Review its budgets, then update its suite_hash.")
    new_drift = _new_drift(candidate, reference)
    if new_drift:
        named = "; ".join(one_line(each, 120) for each in new_drift[:_MAX_DRIFT_NAMED])
        more = (
            f"; and {len(new_drift) - _MAX_DRIFT_NAMED:,} more" if len(new_drift) > _MAX_DRIFT_NAMED else ""
        )
        message = f"{GATE_HEADLINES['catalog_drift']}: {named}{more}. Bring them into line."
        yield ReportWarning("catalog_drift", message, verdict=GateVerdict.FAIL)


def _new_drift(candidate: GateSummary, reference: GateSummary | None) -> list[str]:
    """Return the candidate's drift, except what was accepted by making it the reference.

    None is accepted where no call works: a reference run meets the same provider, so no budget would show that.
    """
    executed = candidate.measures.get(candidate.executable_row)
    accepted = set(reference.drift or ()) if reference and not (executed and executed.rate == 0) else set()
    return [each for each in candidate.drift or () if each not in accepted]


def _name_suite(digest: str | None) -> str:
    return f"suite {one_line(digest, 20)}" if digest else "no suite"


def gate_warning(code: str, subject: str, detail: str, unit: str = "") -> ReportWarning:
    """Make one of the warnings in `GATE_HEADLINES`."""
    return ReportWarning(code, GATE_HEADLINES[code].format(unit=unit), subject, detail)


def _cautions(
    candidate: GateSummary, reference: GateSummary | None, manifest: Manifest
) -> Iterator[ReportWarning]:
    if candidate.provider and candidate.drift is None:
        yield gate_warning(
            "not_executed", GateRow.EXECUTABLE_SCORE.value, f"the run used {candidate.provider}"
        )
    for name, floor in manifest.floors.items():
        if 0 < floor <= 1 and name != GateRow.TOOL_LIMIT:
            yield gate_warning("floor_as_share", name, f"for {100 * floor:g}%, write {100 * floor:g}")
    if reference is None:
        return
    if candidate.drift and not _new_drift(candidate, reference):
        yield gate_warning("catalog_drift", counted(len(candidate.drift), "tool"), "as in the reference")
    if candidate.source and reference.source not in (None, candidate.source):
        yield gate_warning("other_source", candidate.run, f"against {reference.run}")
    if reference.turntap_reference > 1 and candidate.repeats != reference.repeats:
        yield gate_warning(
            "other_repeats", candidate.run, f"{candidate.repeats:,} against {reference.repeats:,}"
        )
    yield from _budget_warnings(reference, manifest)


def _budget_warnings(reference: GateSummary, manifest: Manifest) -> Iterator[ReportWarning]:
    for name, budget in manifest.budgets.items():
        row, noise = reference.all_rows.get(name), manifest.noise.get(name, 0)
        if row is None or row.value is None or not row.size:
            continue
        max_loss, one_miss = reference.most_to_lose(name), 100 / (row.size * reference.repeats)
        if budget + TOLERANCE >= max_loss:
            if not manifest.floors.get(name) and manifest.ceilings.get(name, 100) == 100:
                yield gate_warning("cannot_fail", name, f"only {round(max_loss, 1):g} to lose")
        elif budget + TOLERANCE < noise:
            yield gate_warning("below_noise", name, f"noise {noise:g}")
        elif budget + TOLERANCE < one_miss and not row.sweep:
            yield gate_warning("below_one_case", name, f"needs {round_up(one_miss):g}", reference.unit)
