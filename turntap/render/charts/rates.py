"""Rates as points with their intervals. What was not measured is said in words, and has no point."""

from collections.abc import Sequence

from matplotlib.figure import Figure

from turntap.analysis import scores
from turntap.analysis.group import ReportGroup
from turntap.analysis.rates import NOT_MEASURED, Rate, percent
from turntap.classify.verdict import FindingCode, Outcome
from turntap.render.charts.rows import Name, beside, frame
from turntap.render.charts.style import GOOD, MUTED, STRIPE

Cell = Rate | str
"""A rate, or why there is none."""

_BAND = 0.085


def rates_chart(rows: Sequence[tuple[Name, ReportGroup]]) -> Figure:
    return _chart(
        [name for name, _ in rows],
        {
            "Fidelity": [group.fidelity or _why_no_rate(group) for _, group in rows],
            "Call validity": [group.call_validity or _why_no_rate(group) for _, group in rows],
        },
    )


def scores_chart(rows: Sequence[tuple[Name, scores.Group]]) -> Figure:
    cells = [group.score or ("no answer" if group.unanswered else "not sent") for _, group in rows]
    return _chart([name for name, _ in rows], {"Cases passed": cells})


def _why_no_rate(group: ReportGroup) -> str:
    if group.fidelity:
        return "unknown tools" if group.unjudged else "no calls"
    reason = max(group.left_out, key=group.left_out.__getitem__)
    if reason == "unanswered":
        return "refused" if 2 * group.outcomes[Outcome.REJECTION] > group.left_out[reason] else "no answer"
    if reason == "prompt_lost":
        return "tools dropped" if FindingCode.TOOLS_DROPPED in group.findings else "prompt cut"
    return "no tools"


def _chart(names: Sequence[Name], columns: dict[str, list[Cell]]) -> Figure:
    figure, panels, places = frame(names, [f"{title}, with 95% interval" for title in columns])
    for panel, cells in zip(panels, columns.values(), strict=True):
        for place, cell in zip(places, cells, strict=True):
            if isinstance(cell, str):
                panel.axhspan(place - _BAND, place + _BAND, -0.01, 1.01, facecolor=STRIPE, clip_on=False)
                words = f"{NOT_MEASURED}: {cell}"
                panel.text(0.5, place, words, ha="center", va="center_baseline", size=7, color=MUTED)
                continue
            ends = [cell.ci_low, cell.ci_high]
            panel.plot(ends, [place] * 2, color=GOOD, alpha=0.4, linewidth=2.5, solid_capstyle="butt")
            panel.plot(cell.episode_mean, place, "o", color=GOOD, markersize=4.5, clip_on=False)
            beside(panel, place, percent(cell.episode_mean))
    return figure
