"""Suggesting a manifest from two runs of one setting, for a stated rate of false alarms over all its rows."""

import re
from collections.abc import Iterator
from dataclasses import dataclass
from math import ceil

from turntap.analysis.gate import noise
from turntap.analysis.gate.manifest import TOLERANCE, Manifest, round_up
from turntap.analysis.gate.summary import GateRow, GateSummary, SummaryRow, measure_name
from turntap.errors import InputError
from turntap.text import counted, json_text, one_line

DEFAULT_FALSE_ALARMS = 0.05
_AIM = 0.8  # of the rate asked for: the noise of a small row is only roughly known
_MIN_DRAWS = 6000
_DRAWS_PAST_BUDGETS = 300  # enough for the error of the draws to be well within that margin
_NOT_EXECUTED = (
    "A provider was used, so the gate will need --provider, and the executable score's budget is a guess. "
    "Give --provider here and to --save-reference, or delete that budget."
)


@dataclass(frozen=True)
class Suggestion:
    """What `turntap gate --suggest` prints."""

    manifest: Manifest
    text: str  # the manifest as TOML
    messages: list[str]  # reasons not to rely on it, which the text also has as comments


def suggest_manifest(
    first: GateSummary, second: GateSummary, false_alarms: float = DEFAULT_FALSE_ALARMS
) -> Suggestion:
    """Find budgets under which a third run of the same setting fails with a chance of at most `false_alarms`."""
    _check_alike(first, second)
    # A reference file of format 1 lacks most rates of turns. The second run alone gives those a floor.
    lacking = {} if first.suite else {n: row for n, row in second.measures.items() if n not in first.measures}
    if lacking:
        first = GateSummary.model_validate(first.model_dump() | {"measures": first.measures | lacking})
    budgets = _find_budgets(_choose_rows(first, second), first, second, false_alarms)
    messages = list(_list_caveats(budgets, first, second))
    noises = {name: _difference(name, first, second) for name in budgets if name not in lacking}
    floors = {name: _floor(second, name, budgets.pop(name)) for name in lacking if name in budgets}
    if floors:
        messages.append(
            f"The reference lacks {_name_all(list(floors))}. Save it again to get budgets, not floors."
        )
    if _lacks_execution(first, second):
        # Without the row, a gate that is not given --provider would pass calls that no longer run.
        score = measure_name(GateRow.SCORE, first.rows)
        budgets[first.executable_row] = budgets.get(score, max(budgets.values()))
        messages.append(_NOT_EXECUTED)
    manifest = Manifest(budgets=budgets, floors=floors, noise=noises, suite_hash=first.suite)
    return Suggestion(manifest, _write_toml(manifest, first, second, false_alarms, messages), messages)


def _find_budgets(
    names: list[str], first: GateSummary, second: GateSummary, false_alarms: float
) -> dict[str, float]:
    """Return what each row may lose: as much as chance allows, and at least one miss and the difference seen."""
    draws = max(_MIN_DRAWS, ceil(_DRAWS_PAST_BUDGETS / false_alarms))
    # The categories together get as much of the rate as one measure does, since each of them sees little.
    weights = (1 / len(first.rows) if first.is_category(name) else 1 for name in names)
    losses = (_predict(name, first, second, draws) for name in names)
    by_chance = noise.share_false_alarms(zip(losses, weights, strict=True), _AIM * false_alarms)
    budgets = {}
    for name, budget in zip(names, by_chance, strict=True):
        one, other = first.all_rows[name], second.all_rows[name]
        one_miss = 0 if one.sweep else 100 / (min(one.size, other.size) * min(first.repeats, second.repeats))
        budgets[name] = round_up(max(budget, _difference(name, first, second), one_miss))
    return budgets


def _floor(side: GateSummary, name: str, budget: float) -> float:
    """Return the row's percentage less its budget, rounded down to a tenth."""
    return max(0, -round_up(budget - side.most_to_lose(name)))


def _lacks_execution(first: GateSummary, second: GateSummary) -> bool:
    """Whether a side was run or gated with a provider, and yet one has no executable score."""
    sides = (first, second)
    has_provider = any(side.provider or side.drift is not None for side in sides)
    return bool(first.rows) and has_provider and any(side.drift is None for side in sides)


def _check_alike(first: GateSummary, second: GateSummary) -> None:
    first.check_complete()
    second.check_complete()
    runs = f"{one_line(first.run)} and {one_line(second.run)}"
    if first.suite != second.suite:
        problem = f"{runs} are not runs of one suite"
        raise InputError(f"{problem}, so their difference is not noise. Run the same suite twice.")
    for name in first.rows.keys() - second.rows.keys():
        raise InputError(f"{one_line(second.run)} has no {one_line(name)}. Run the same suite twice.")
    one, other = (side.measures.get(GateRow.TOOL_LIMIT) for side in (first, second))
    if (one or other) and _sweep_plan(one) != _sweep_plan(other):
        raise InputError(f"{runs} are not sweeps with the same sizes and rule. Run the same sweep twice.")


def _sweep_plan(row: SummaryRow | None) -> tuple[str, list[int]] | None:
    return (row.sweep.rule, [each.size for each in row.sweep.sizes]) if row and row.sweep else None


def _measured_rows(side: GateSummary) -> list[str]:
    return [name for name, row in side.all_rows.items() if row.value is not None and row.size]


def _choose_rows(first: GateSummary, second: GateSummary) -> list[str]:
    in_second = set(_measured_rows(second))
    names = [name for name in _measured_rows(first) if name in in_second]
    if not names:
        raise InputError(f"{one_line(first.run)} and {one_line(second.run)} have no measured row in common.")
    if first.is_category(names[0]):  # the score of a suite's only category needs no second row
        return names if len(first.rows) > 1 else [n for n in names if n != measure_name("score", first.rows)]
    if GateRow.TOOL_USE not in names:
        return names
    # A loop raises fidelity, so that row is fair only where both sides had the same turns, and neither looped.
    are_replays = second.kind == "replay" and first.kind in ("replay", None)  # format 1 has no kind
    unfit = GateRow.TOOL_USE if are_replays and not (first.loops or second.loops) else GateRow.FIDELITY
    return [name for name in names if name != unfit]


def _predict(name: str, first: GateSummary, second: GateSummary, draws: int) -> noise.Losses:
    one, other = first.all_rows[name], second.all_rows[name]
    if one.sweep and other.sweep:
        return noise.predict_limit_losses(one.sweep, other.sweep, draws)
    checks = []
    for native in (False, True) if _differs_natively(one) or _differs_natively(other) else (False,):
        own = _find_noise(name, first, second, native=native)
        if first.is_category(name):
            suite = _find_noise(measure_name(GateRow.SCORE, first.rows), first, second, native=native)
            checks.append(noise.predict_category_losses(own, suite, draws))
        else:
            checks.append(noise.predict_losses(own, own.units, draws))
    return noise.either_loss(checks)


def _differs_natively(row: SummaryRow) -> bool:
    return row.native_rate is not None and abs(row.native_rate - (row.rate or 0)) > TOLERANCE


def _find_noise(name: str, first: GateSummary, second: GateSummary, *, native: bool) -> noise.Noise:
    rows = [side.all_rows[name] for side in (first, second)]
    paired = bool(first.suite or (first.source and first.source == second.source))
    paired &= not any(row.histogram for row in rows)
    for at, row in enumerate(rows):
        if native and _differs_natively(row):
            paired &= row.missed_native is not None  # a file of format 1 has only the rate
            rows[at] = SummaryRow(rate=row.native_rate, size=row.size, missed=row.missed_native or {})
    if not paired:
        return noise.unpaired_noise(*rows)
    # Repeats make a unit steadier only if they are drawn apart, which identical repeats do not show.
    # Nor does a rate of turns, which may be a fraction in every repeat.
    all_or_nothing = first.kind == "study" and name in (GateRow.TASK_SUCCESS, GateRow.TOOL_USE)
    all_or_nothing |= bool(first.suite and first.rows)
    varied = all_or_nothing and any(0 < share < 1 for row in rows for share in row.missed.values())
    return noise.paired_noise(rows[0], rows[1], min(first.repeats, second.repeats) if varied else 1)


def _difference(name: str, first: GateSummary, second: GateSummary) -> float:
    one, other = first.all_rows[name], second.all_rows[name]
    pairs = [(one.value, other.value), (one.native_rate, other.native_rate)]
    return round_up(one.scale * max(abs(a - b) for a, b in pairs if a is not None and b is not None))


def _list_caveats(budgets: dict[str, float], first: GateSummary, second: GateSummary) -> Iterator[str]:
    if first == second:
        yield "Both sides seem to be one run, which shows no noise. The rate holds only for two runs."
    elif first.setting != second.setting:
        yield "The two runs differ in model, stack or channel. That counts as noise, and widens the budgets."
    wide = [name for name, each in budgets.items() if each + TOLERANCE >= first.most_to_lose(name)]
    if wide:
        rows = "No row can" if len(wide) == len(budgets) else f"{_name_all(wide)} cannot"
        yield f"{rows} fail within these budgets. Add {first.unit}s or repeats, raise --false-alarms, or set floors."


def _name_all(names: list[str]) -> str:
    return ", ".join(one_line(name, 60) for name in names)


def _write_toml(
    manifest: Manifest, first: GateSummary, second: GateSummary, false_alarms: float, messages: list[str]
) -> str:
    def key(name: str) -> str:
        # TOML forbids DEL in a string, and JSON does not.
        return name if re.fullmatch(r"[\w-]+", name, re.ASCII) else json_text(name).replace("\x7f", r"\u007f")

    runs = f"{one_line(first.run)} and {one_line(second.run)}"
    lines = [f"# From {runs}, for at most {100 * false_alarms:g}% of false alarms over all rows."]
    lines += [f"# {message}" for message in messages]
    if manifest.suite_hash:
        lines.append(f"suite_hash = {json_text(manifest.suite_hash)}")
    unit = "tools" if GateRow.TOOL_LIMIT in first.measures else "points"
    lines += ["", f"# The {unit} that each row may lose.", "[budgets]"]
    for name, budget in manifest.budgets.items():
        size = min((side.all_rows[name].size for side in (first, second) if name in side.all_rows), default=0)
        lines.append(f"{key(name)} = {budget:g}  # {counted(size, first.unit) if size else 'not measured'}")
    if manifest.floors:
        lines += ["", "# The lowest percentages that pass.", "[floors]"]
        lines += [f"{key(name)} = {floor:g}" for name, floor in manifest.floors.items()]
    lines += ["", "# How far the two runs differ. The gate warns of a budget below this.", "[noise]"]
    lines += [f"{key(name)} = {amount:g}" for name, amount in manifest.noise.items()]
    return "\n".join(lines)
