"""What became of each group's turns, as shares of a bar."""

from collections.abc import Sequence

from matplotlib.colors import to_rgb
from matplotlib.figure import Figure
from matplotlib.patches import Patch, Rectangle

from turntap.analysis.group import ReportGroup
from turntap.classify.verdict import Outcome
from turntap.render.charts.palette import OUTCOME_COLOURS
from turntap.render.charts.rows import Name, beside, frame
from turntap.render.charts.style import INK, MUTED
from turntap.text import counted

_BAR = 0.17
_MOST_KEYS = 6  # on a line of the legend
_DIGIT = 0.016  # the share of a bar that one digit needs


def outcomes_chart(rows: Sequence[tuple[Name, ReportGroup]]) -> Figure:
    figure, [panel], places = frame([name for name, _ in rows], ["Share of turns"])
    for place, (_, group) in zip(places, rows, strict=True):
        start = 0.0
        for outcome, count in group.outcomes.items():
            if not count:
                continue
            share, colour, text = count / group.turns, OUTCOME_COLOURS[outcome], f"{count:,}"
            panel.add_artist(Rectangle((start, place - _BAR / 2), share, _BAR, facecolor=colour))
            if share > _DIGIT * (len(text) + 1):
                middle = start + share / 2
                panel.text(
                    middle, place, text, ha="center", va="center_baseline", size=7, color=_ink_on(colour)
                )
            start += share
        beside(panel, place, counted(group.turns, "turn"), MUTED)
    seen = [outcome for outcome in Outcome if any(group.outcomes[outcome] for _, group in rows)]
    keys = [Patch(facecolor=OUTCOME_COLOURS[outcome], label=outcome) for outcome in seen]
    columns = len(keys) if len(keys) <= _MOST_KEYS else -(-len(keys) // 2)
    figure.legend(handles=keys, loc="upper center", bbox_to_anchor=(0.5, 0), ncols=columns, handlelength=1)
    return figure


def _ink_on(colour: str) -> str:
    red, green, blue = to_rgb(colour)
    return INK if 0.3 * red + 0.59 * green + 0.11 * blue > 0.55 else "white"
