"""The gate's rows that are rates over turns: those of a recording, a replay or a study."""

from collections import Counter
from collections.abc import Sequence

import numpy as np

from turntap.analysis.gate.summary import GateRow, SummaryRow
from turntap.analysis.health import is_healthy
from turntap.analysis.statistics import Measure, call_validity, fidelity
from turntap.classify.classified_turn import TurnKind
from turntap.classify.turn_table import Column, EpisodeGroups, TurnTable, combine_labels
from turntap.classify.verdict import ANSWERED, Outcome

NO_UNIT = -1  # of a turn that is left out


def _is_serving_failure(turn: TurnKind) -> bool | None:
    """Whether the server gave no answer, or hid part of the request. A client that leaves does not count."""
    if turn.outcome is Outcome.CANCELLED:
        return None
    return turn.outcome not in ANSWERED or (turn.offered and not turn.measurable)


def summarise_turns(
    table: TurnTable, units: Column | None, names: Sequence[str], plays: Column | None = None
) -> dict[str, SummaryRow]:
    """Return a row for each rate.

    Where another run can have the same units, `units` numbers each turn's from 0, and `names` names them. The
    episodes of one unit, or in a study its `plays`, are then its repeats. Otherwise each episode is a unit.
    """
    episodes = table["episode"] if plays is None else plays
    # A title would otherwise weigh as much as the whole session that it names.
    families = table.families if plays is None and table.families is not None else episodes
    measures: dict[GateRow, tuple[Measure, Column]] = {
        GateRow.FIDELITY: (fidelity, episodes),
        GateRow.SERVING_FAILURES: (_is_serving_failure, episodes),
        GateRow.HEALTHY: (lambda turn: is_healthy(table.example(turn)), families),
        GateRow.CALL_VALIDITY: (call_validity, episodes),
        # The repeats of a replayed episode are one episode, and a call in one of them says nothing of the others.
        GateRow.TOOL_USE: (fidelity, combine_labels(families, table["repeat"])),
    }
    rows = {}
    for name, (measure, groups) in measures.items():
        results = table.evaluate(measure, float)  # NaN where the turn does not count
        counted = np.flatnonzero(~np.isnan(results) & (units is None or units != NO_UNIT))
        if not len(counted):
            rows[name.value] = SummaryRow(rate=None, size=0)
            continue
        grouped = EpisodeGroups(groups[counted])
        rates = grouped.means(results[counted])
        if name is GateRow.TOOL_USE:
            rates = np.ceil(rates)
        shares = 1 - rates if name is GateRow.SERVING_FAILURES else rates
        if units is None:
            histogram = dict(sorted(Counter(np.rint(100 * shares).astype(int).tolist()).items()))
            rows[name.value] = SummaryRow(rate=float(rates.mean()), size=len(rates), histogram=histogram)
        else:
            owners = units[counted][grouped.firsts]
            # A replay's rate is over its episodes, as its report's is. A study's is over its tasks.
            rate = (rates if plays is None else EpisodeGroups(owners).means(rates)).mean()
            rows[name.value] = _row_by_unit(float(rate), shares, owners, names)
    return rows


def _row_by_unit(rate: float, shares: Column, units: Column, names: Sequence[str]) -> SummaryRow:
    sizes, sums = np.bincount(units, minlength=len(names)), np.bincount(units, shares, len(names))
    by_unit = sorted(zip(names, sizes.tolist(), sums.tolist(), strict=True))
    return SummaryRow(
        rate=rate,
        size=int(np.count_nonzero(sizes)),
        missed={name: round(total / size, 6) for name, size, total in by_unit if total < size - 1e-9},
        left_out=tuple(name for name, size, _ in by_unit if not size),
    )
