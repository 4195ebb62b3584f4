"""Draws one curve of a sweep: its rates and its costs, against the number of tools."""

from collections.abc import Sequence
from itertools import groupby, pairwise
from math import nan

from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator, PercentFormatter, StrMethodFormatter

from turntap.analysis.statistics import NOT_MEASURED, Rate, percent
from turntap.analysis.sweep_curves import Curve, Judge, Median
from turntap.render.charts.style import BAD, GOOD, MUTED, STRIPE, WIDTH, wrap_name

_HEIGHT = 2.5  # inches
_RIGHT = {Judge.TOOL: "right tool", Judge.ARGUMENTS: "right arguments", Judge.EXECUTION: "executed"}
_Estimates = Sequence[Rate | Median | None]


def sweep_chart(curve: Curve, hold: float) -> Figure:
    figure = Figure(figsize=(WIDTH, _HEIGHT))
    grid = {"left": 0.055, "right": 0.995, "top": 0.87, "bottom": 0.19, "wspace": 0.26}
    rates, latency, tokens = figure.subplots(1, 3, width_ratios=(2, 1, 1), gridspec_kw=grid)
    figure.text(0, 0.995, wrap_name(curve.name, 105), va="bottom", color=MUTED)
    judge, steps, sizes = curve.judge, curve.steps, [step.size for step in curve.steps]

    _plot(rates, sizes, [step.rate(judge) for step in steps], GOOD, "o", f"{_RIGHT[judge]}, of those served")
    rates.axhline(hold, color=MUTED, linewidth=0.8, linestyle=(0, (4, 3)), label=f"goal of {percent(hold)}")
    _plot(rates, sizes, [step.serving_failures for step in steps], BAD, "x", "not served")
    rates.set(title="Share of requests, with 95% intervals", ylim=(0, 1), yticks=[0, 0.25, 0.5, 0.75, 1])
    rates.yaxis.set_major_formatter(PercentFormatter(1))
    for panel, title, medians in (
        (latency, "Median latency (s)", [step.latency for step in steps]),
        (tokens, "Prompt tokens", [step.prompt_tokens for step in steps]),
    ):
        _plot(panel, sizes, medians, MUTED, "o")
        panel.set(title=title, ylim=(0, None))
        panel.yaxis.set_major_locator(MaxNLocator(4, steps=[1, 2, 5, 10], integer=panel is tokens))
        panel.yaxis.set_major_formatter(StrMethodFormatter("{x:,.10g}"))
        if not any(medians):
            panel.set_yticks([])
            panel.text(0.5, 0.5, NOT_MEASURED, ha="center", color=MUTED, transform=panel.transAxes)

    margin = max(0.05 * (sizes[-1] - sizes[0]), 1)
    edges = [sizes[0] - margin, *((low + high) / 2 for low, high in pairwise(sizes)), sizes[-1] + margin]
    for panel in (rates, latency, tokens):
        panel.set(xlabel="tools offered", xlim=(edges[0], edges[-1]))
        max_ticks = 10 if panel is rates else 5
        panel.xaxis.set_major_locator(MaxNLocator(max_ticks, steps=[1, 2, 5, 10], integer=True))
        panel.grid(axis="y")
        _shade_unmeasured(panel, edges, [step.rate(judge) is None for step in steps])
    handles, labels = rates.get_legend_handles_labels()
    keys = dict(zip(labels, handles, strict=True))
    figure.legend(keys.values(), keys, loc="upper center", bbox_to_anchor=(0.5, 0), ncols=4)
    return figure


def _plot(panel: Axes, xs: list[int], values: _Estimates, colour: str, marker: str, label: str = "") -> None:
    """Plot values with their intervals, leaving a gap wherever nothing was measured."""
    known = [(x, each.ci_low, each.ci_high) for x, each in zip(xs, values, strict=True) if each]
    if known:
        panel.vlines(*zip(*known, strict=True), color=colour, alpha=0.3, linewidth=2.5)
    ys = [nan if value is None else _main_value(value) for value in values]
    panel.plot(xs, ys, marker=marker, color=colour, markersize=4, linewidth=1.2, label=label, clip_on=False)


def _main_value(value: Rate | Median) -> float:
    return value.episode_mean if isinstance(value, Rate) else value.median


def _shade_unmeasured(panel: Axes, edges: Sequence[float], unmeasured: Sequence[bool]) -> None:
    """Shade each stretch of sizes at which the model was not measured. `edges` lie between the sizes."""
    for is_unmeasured, indexes in groupby(range(len(unmeasured)), key=unmeasured.__getitem__):
        if is_unmeasured:
            stretch = list(indexes)
            left, right = edges[min(stretch)], edges[max(stretch) + 1]
            panel.axvspan(left, right, facecolor=STRIPE, zorder=0, label=f"model {NOT_MEASURED}")
