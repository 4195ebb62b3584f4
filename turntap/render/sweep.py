"""Shows a sweep's curves and the limit that each found, in the terminal and in Markdown."""

from collections import Counter
from collections.abc import Callable, Iterator
from typing import NamedTuple

from rich.console import Console
from rich.text import Text

from turntap.analysis.statistics import Rate, percent
from turntap.analysis.sweep_curves import Curve, LimitCause, Median, SweepResult, SweepStep
from turntap.render import markdown
from turntap.render.metrics import format_counts, format_interval, format_rate
from turntap.render.terminal import GridRow, print_grid, print_prose, print_warnings
from turntap.text import counted

_RATES = ("serving_failures", "calls", "right_tool")
_HEADINGS = ("tools>", "not served>", "calls>", "right tool>", "latency (s)>", "prompt>")


class _SweepCell(NamedTuple):
    value: str = "-"
    interval: str = ""


def print_curves(console: Console, sweep: SweepResult) -> None:
    for curve in sweep.curves:
        print_prose(console, curve.name, "blue")
        print_prose(console, _describe_scope(curve), "dim")
        console.print()
        columns = [_rate_column(curve, name, sweep.hold) for name in _RATES]
        columns.append(_align([_median_cell(step.latency, _format_seconds) for step in curve.steps]))
        columns.append([Text(_median_cell(step.prompt_tokens, _format_count).value) for step in curve.steps])
        rows = [GridRow(str(step.size), cells) for step, *cells in zip(curve.steps, *columns, strict=True)]
        print_grid(console, _HEADINGS, rows)
        console.print()
        print_prose(console, _describe_limit(curve), "bold")
        for sentence in _explain_limit(curve):
            print_prose(console, sentence)
        console.print()
    print_prose(console, _describe_method(sweep), "dim")
    print_warnings(console, list(sweep_warnings(sweep)))


def curves_markdown(sweep: SweepResult) -> str:
    blocks = []
    for curve in sweep.curves:
        blocks += [
            markdown.heading(2, curve.name),
            markdown.table((*_HEADINGS[:-1], "prompt tokens>"), map(_markdown_row, curve.steps)),
            markdown.paragraph(_describe_limit(curve), *_explain_limit(curve), _describe_scope(curve)),
        ]
    blocks += [markdown.paragraph(_describe_method(sweep)), markdown.paragraph(*sweep_warnings(sweep))]
    return markdown.document(blocks)


def _markdown_row(step: SweepStep) -> list[str]:
    medians = (_median_cell(step.latency, _format_seconds), _median_cell(step.prompt_tokens, _format_count))
    return [
        str(step.size),
        *(format_rate(getattr(step, name)) for name in _RATES),
        *(f"{cell.value} ({cell.interval})" if cell.interval else cell.value for cell in medians),
    ]


def _rate_column(curve: Curve, name: str, hold: float) -> list[Text]:
    """Return one rate's cells at every size, in red where it misses the goal."""
    rates: list[Rate | None] = [getattr(step, name) for step in curve.steps]
    cells = _align([_rate_cell(rate) for rate in rates])
    for rate, cell in zip(rates, cells, strict=True):
        if rate and (1 - rate.episode_mean if name == "serving_failures" else rate.episode_mean) < hold:
            cell.stylize("red")
    return cells


def _align(cells: list[_SweepCell]) -> list[Text]:
    """Pad cells so that values line up under values, and intervals under intervals."""
    width = max(len(cell.interval) for cell in cells) + 2
    padded = [(f"({cell.interval})" if cell.interval else "").rjust(width) for cell in cells]
    return [Text.assemble(cell.value, " ", (text, "dim")) for cell, text in zip(cells, padded, strict=True)]


def _rate_cell(rate: Rate | None) -> _SweepCell:
    return _SweepCell(percent(rate.episode_mean), format_interval(rate)) if rate else _SweepCell()


def _median_cell(median: Median | None, show: Callable[[float], str]) -> _SweepCell:
    if median is None:
        return _SweepCell()
    return _SweepCell(show(median.median), f"{show(median.ci_low)}–{show(median.ci_high)}")


def _format_seconds(value: float) -> str:
    decimals = sum(value < bound for bound in (0.1, 1, 10))  # two significant digits
    return f"{value:.{decimals}f}"


def _format_count(value: float) -> str:
    return f"{value:,.0f}"


def _describe_scope(curve: Curve) -> str:
    return f"{counted(curve.cases, 'case')} at each size, with {counted(curve.draws, 'draw')} of distractors."


def _describe_limit(curve: Curve) -> str:
    limit = curve.limit
    span = f"{limit.ci_low} or more" if limit.ci_high is None else f"{limit.ci_low}–{limit.ci_high}"
    if not limit.size:
        return f"No size holds (interval {span} tools)."
    return f"Holds up to {counted(limit.size, 'tool')} (interval {span})."


def _explain_limit(curve: Curve) -> Iterator[str]:
    limit = curve.limit
    step = next((step for step in curve.steps if step.size == limit.gave_out_at), None)
    if step is None:
        yield "No limit was reached. Try larger --sizes to find it."
    elif limit.gave_out is LimitCause.MODEL and step.right_tool:
        rate = percent(step.right_tool.episode_mean)
        yield f"At {counted(step.size, 'tool')} the model was the limit: it chose the right tool {rate} of the time."
    else:
        what = "context window" if limit.gave_out is LimitCause.CONTEXT_WINDOW else "stack"
        yield f"At {counted(step.size, 'tool')} the {what} was the limit, not the model."
    failures = sum((Counter(step.failures) for step in curve.steps), Counter())
    if failures:
        yield f"Not served, over all sizes: {format_counts(dict(failures.most_common()))}."


def _describe_method(sweep: SweepResult) -> str:
    share = f"{sweep.hold * 100:g}%"
    return (
        f"A size holds when {share} of its requests are served, and {share} of those call the right tool. "
        "In brackets: 95% intervals. Latency and prompt tokens are medians."
    )


def sweep_warnings(sweep: SweepResult) -> Iterator[str]:
    yield from (warning.message for warning in sweep.warnings)
    if sweep.unsent:
        yield f"Unfinished, with {counted(sweep.unsent, 'request')} unsent. Run the same command to resume."
    if any(curve.limit.size and not curve.limit.ci_low for curve in sweep.curves):
        yield "An interval starts at 0: there are too few cases to be sure that any size holds."
    if sweep.reuse_prefix:
        yield "The cases shared their distractors, so latency may be that of a cached prompt."
