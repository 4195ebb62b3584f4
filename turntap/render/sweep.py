"""A sweep's curves, for the terminal and Markdown."""

from collections import Counter
from collections.abc import Callable, Iterator

from rich.console import Console
from rich.text import Text

from turntap.analysis.rates import Rate, percent
from turntap.analysis.sweep import Culprit, Curve, Curves, Median, Step
from turntap.render import figures, grid, markdown
from turntap.render.notes import print_note, print_warnings
from turntap.text import counted

_RATES = ("serving_failures", "calls", "right_tool")
_HEADINGS = ("tools>", "not served>", "calls>", "right tool>", "latency (s)>", "prompt>")


def print_curves(console: Console, made: Curves) -> None:
    for curve in made.curves:
        print_note(console, curve.name, "blue")
        print_note(console, _scope(curve), "dim")
        console.print()
        columns = [_rate_column(curve, name, made.hold) for name in _RATES]
        columns.append(_column([_median(step.latency, _seconds) for step in curve.steps]))
        rows = [
            grid.Row(str(step.size), [*cells, _median(step.prompt_tokens, _whole)[0]])
            for step, *cells in zip(curve.steps, *columns, strict=True)
        ]
        grid.print_grid(console, _HEADINGS, rows)
        console.print()
        print_note(console, _limit(curve), "bold")
        for sentence in _beyond(curve):
            print_note(console, sentence)
        console.print()
    print_note(console, _method(made), "dim")
    print_warnings(console, list(notes(made)))


def curves_markdown(made: Curves) -> str:
    blocks = []
    for curve in made.curves:
        blocks += [
            markdown.heading(2, curve.name),
            markdown.table((*_HEADINGS[:-1], "prompt tokens>"), map(_markdown_row, curve.steps)),
            markdown.paragraph(_limit(curve), *_beyond(curve), _scope(curve)),
        ]
    return markdown.document([*blocks, markdown.paragraph(_method(made)), markdown.paragraph(*notes(made))])


def _markdown_row(step: Step) -> list[str]:
    medians = (_median(step.latency, _seconds), _median(step.prompt_tokens, _whole))
    return [
        str(step.size),
        *(figures.with_interval(getattr(step, name)) for name in _RATES),
        *(f"{middle} ({span})" if span else middle for middle, span in medians),
    ]


def _rate_column(curve: Curve, name: str, hold: float) -> list[Text]:
    rates: list[Rate | None] = [getattr(step, name) for step in curve.steps]
    cells = _column(
        [(percent(rate.episode_mean), figures.interval(rate)) if rate else ("-", "") for rate in rates]
    )
    for rate, cell in zip(rates, cells, strict=True):
        if rate and (1 - rate.episode_mean if name == "serving_failures" else rate.episode_mean) < hold:
            cell.stylize("red")
    return cells


def _column(pairs: list[tuple[str, str]]) -> list[Text]:
    """Figures line up under figures, and intervals under intervals."""
    width = max(len(span) for _, span in pairs) + 2
    return [
        Text.assemble(middle, " ", ((span and f"({span})").rjust(width), "dim")) for middle, span in pairs
    ]


def _median(median: Median | None, show: Callable[[float], str]) -> tuple[str, str]:
    return (show(median.median), f"{show(median.ci_low)}–{show(median.ci_high)}") if median else ("-", "")


def _seconds(value: float) -> str:
    return f"{value:.{sum(value < bound for bound in (0.1, 1, 10))}f}"


def _whole(value: float) -> str:
    return f"{value:,.0f}"


def _scope(curve: Curve) -> str:
    return f"{counted(curve.cases, 'case')} at each size, with {counted(curve.draws, 'draw')} of distractors."


def _limit(curve: Curve) -> str:
    limit = curve.limit
    span = f"{limit.ci_low} or more" if limit.ci_high is None else f"{limit.ci_low}–{limit.ci_high}"
    if not limit.size:
        return f"No size holds (interval {span} tools)."
    return f"Holds up to {counted(limit.size, 'tool')} (interval {span})."


def _beyond(curve: Curve) -> Iterator[str]:
    limit = curve.limit
    step = next((step for step in curve.steps if step.size == limit.gave_out_at), None)
    if step is None:
        yield "Nothing gave out. Larger --sizes may find the limit."
    elif limit.gave_out is Culprit.MODEL and step.right_tool:
        rate = percent(step.right_tool.episode_mean)
        yield f"At {counted(step.size, 'tool')} the model gave out: it chose the right tool {rate} of the time."
    else:
        what = "context window" if limit.gave_out is Culprit.CONTEXT_WINDOW else "stack"
        yield f"At {counted(step.size, 'tool')} the {what} gave out, not the model."
    if failures := sum((Counter(step.failures) for step in curve.steps), Counter()):
        yield f"Not served, over all sizes: {figures.listed(dict(failures.most_common()))}."


def _method(made: Curves) -> str:
    share = f"{made.hold * 100:g}%"
    return (
        f"A size holds when {share} of its requests are served, and {share} of those call the right tool. "
        "In brackets: 95% intervals. Latency and prompt tokens are medians."
    )


def notes(made: Curves) -> Iterator[str]:
    yield from (warning.message for warning in made.warnings)
    if made.unsent:
        yield f"Unfinished, with {counted(made.unsent, 'request')} unsent. The same command goes on from here."
    if any(curve.limit.size and not curve.limit.ci_low for curve in made.curves):
        yield "An interval that starts at 0 has too few cases to show that any size holds."
    if made.reuse_prefix:
        yield "The cases shared their distractors, so latency may be that of a cached prompt."
