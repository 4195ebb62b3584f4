"""Shows a sweep's curves and the limit that each found, in the terminal and in Markdown."""

from collections import Counter
from collections.abc import Callable, Iterator
from typing import NamedTuple

from rich.console import Console
from rich.text import Text

from turntap.analysis.statistics import Rate, format_interval, format_rate, percent
from turntap.analysis.sweep_curves import Curve, Judge, LimitCause, Median, SweepResult, SweepStep
from turntap.render import markdown
from turntap.render.terminal import GridRow, print_grid, print_prose, print_warnings
from turntap.text import counted, format_counts, one_line

_HEADINGS = {
    "serving_failures": "not served>",
    "calls": "calls>",
    "right_tool": "right tool>",
    "right_arguments": "right args>",
    "executed": "executed>",
}
_RATE_OF_JUDGE = {Judge.TOOL: "right_tool", Judge.ARGUMENTS: "right_arguments", Judge.EXECUTION: "executed"}
_WHEN_RIGHT = {
    Judge.TOOL: "chose the right tool",
    Judge.ARGUMENTS: "chose the right tool and arguments",
    Judge.EXECUTION: "made calls with the right effect",
}
_RULES = {
    Judge.TOOL: "call the right tool, with any arguments",
    Judge.ARGUMENTS: "call the right tool with the right arguments",
    Judge.EXECUTION: "have the right effect on the provider",
}


class _SweepCell(NamedTuple):
    value: str = "-"
    interval: str = ""


def print_curves(console: Console, sweep: SweepResult) -> None:
    for curve in sweep.curves:
        print_prose(console, curve.name, "blue")
        print_prose(console, _describe_scope(curve), "dim")
        console.print()
        names, deciding = _rate_names(curve), ("serving_failures", _RATE_OF_JUDGE[sweep.judge])
        columns = [_rate_column(curve, name, sweep.hold if name in deciding else None) for name in names]
        columns.append(
            [Text(f"{_format_seconds(s.latency.median)} s" if s.latency else "-") for s in curve.steps]
        )
        columns.append([Text(_median_cell(step.prompt_tokens, _format_count).value) for step in curve.steps])
        rows = [GridRow(str(step.size), cells) for step, *cells in zip(curve.steps, *columns, strict=True)]
        print_grid(console, ("tools>", *(_HEADINGS[name] for name in names), "latency>", "prompt>"), rows)
        console.print()
        print_prose(console, _describe_limit(curve), "bold")
        for sentence in _explain_limit(curve, sweep):
            print_prose(console, sentence)
        console.print()
    print_prose(console, _describe_method(sweep), "dim")
    print_warnings(console, list(sweep_warnings(sweep)))


def curves_markdown(sweep: SweepResult) -> str:
    blocks = []
    for curve in sweep.curves:
        names = _rate_names(curve)
        headings = ("tools>", *(_HEADINGS[name] for name in names), "latency (s)>", "prompt tokens>")
        blocks += [
            markdown.heading(2, curve.name),
            markdown.table(headings, (_markdown_row(step, names) for step in curve.steps)),
            markdown.paragraph(_describe_limit(curve), *_explain_limit(curve, sweep), _describe_scope(curve)),
        ]
    blocks += [markdown.paragraph(_describe_method(sweep)), markdown.paragraph(*sweep_warnings(sweep))]
    return markdown.document(blocks)


def _rate_names(curve: Curve) -> list[str]:
    return [name for name in _HEADINGS if name != "executed" or Judge.EXECUTION in curve.limits]


def _markdown_row(step: SweepStep, names: list[str]) -> list[str]:
    medians = (_median_cell(step.latency, _format_seconds), _median_cell(step.prompt_tokens, _format_count))
    return [
        str(step.size),
        *(format_rate(getattr(step, name)) for name in names),
        *(f"{cell.value} ({cell.interval})" if cell.interval else cell.value for cell in medians),
    ]


def _rate_column(curve: Curve, name: str, hold: float | None) -> list[Text]:
    """Return one rate's cells at every size. One with a goal has intervals, and is red where it misses."""
    rates: list[Rate | None] = [getattr(step, name) for step in curve.steps]
    if hold is None:
        return [Text(_rate_cell(rate).value) for rate in rates]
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


def _explain_limit(curve: Curve, sweep: SweepResult) -> Iterator[str]:
    limit = curve.limit
    step = next((step for step in curve.steps if step.size == limit.gave_out_at), None)
    if step is None and sweep.unsent:
        yield "No limit was reached so far, but the sweep is unfinished."
    elif step is None:
        yield "No limit was reached. Try larger --sizes to find it."
    elif limit.gave_out is LimitCause.PROVIDER:
        yield f"At {counted(step.size, 'tool')} no expected call runs on the provider, so the model was not judged."
    elif limit.gave_out is LimitCause.MODEL and (rate := step.rate(sweep.judge)):
        right = f"it {_WHEN_RIGHT[sweep.judge]} {percent(rate.episode_mean)} of the time"
        yield f"At {counted(step.size, 'tool')} the model was the limit: {right}."
    else:
        what = "context window" if limit.gave_out is LimitCause.CONTEXT_WINDOW else "stack"
        yield f"At {counted(step.size, 'tool')} the {what} was the limit, not the model."
    for judge, other in curve.limits.items():
        if other.size != limit.size and other.gave_out is not LimitCause.PROVIDER:
            holds = f"it holds up to {counted(other.size, 'tool')}" if other.size else "no size holds"
            yield f"Judged by {Judge(judge).phrase}, {holds} (--judge {judge})."
    if limit.gave_out is LimitCause.MODEL and not limit.size:
        yield "Even the smallest size fails, so the number of tools may not be the cause. `turntap score` says why."
    failures = sum((Counter(step.failures) for step in curve.steps), Counter())
    if failures:
        yield f"Not served, over all sizes: {format_counts(dict(failures.most_common()))}."


def _describe_method(sweep: SweepResult) -> str:
    is_few = any(step.calls and step.calls.episodes < 6 for curve in sweep.curves for step in curve.steps)
    range_note = " A median of fewer than 6 cases has no 95% interval, only a range." if is_few else ""
    share = f"{sweep.hold * 100:g}%"
    return (
        f"A size holds when {share} of its requests are served, and {share} of those {_RULES[sweep.judge]}. "
        f"In brackets: 95% intervals. Latency and prompt tokens are medians.{range_note}"
    )


def sweep_warnings(sweep: SweepResult) -> Iterator[str]:
    yield from (warning.message for warning in sweep.warnings)
    if sweep.needs_provider:
        yield "This sweep is judged by execution, which needs --provider. Here it is judged by the right arguments."
    if sweep.failed_references:
        case, reason = next(iter(sweep.failed_references.items()))
        yield (
            f"Execution leaves out {counted(len(sweep.failed_references), 'case')} whose expected call does not run "
            f"on the provider, such as {one_line(case, 60)} ({one_line(reason)}). Fix the suite or the provider."
        )
    if sweep.unsent:
        yield f"Unfinished, with {counted(sweep.unsent, 'request')} unsent. Run the same command to resume."
    if any(curve.limit.size and not curve.limit.ci_low for curve in sweep.curves):
        yield "An interval starts at 0: there are too few cases to be sure that any size holds."
    if sweep.reuse_prefix:
        yield "The cases shared their distractors, so latency may be that of a cached prompt."
