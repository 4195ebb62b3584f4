"""A report in the terminal and in Markdown."""

import io

import pytest
from rich.console import Console

from tests.support.analysis import build_report
from tests.support.turns import PAPER_ROW, episodes, turn
from turntap.analysis.interval_choice import using_interval
from turntap.classify.stack_info import StackInfo
from turntap.render.report import print_report, print_report_summary, report_markdown
from turntap.store.runs import Run


def render(view, report):
    console = Console(file=io.StringIO(), width=80)
    view(console, report)
    return console.file.getvalue()


@pytest.mark.parametrize("view", [print_report, print_report_summary])
@pytest.mark.parametrize("arms", [1, 12])
def test_the_terminal_views_fit_80_columns_and_warn_of_missing_exchanges(view, arms):
    channels = ["constrained", "native", "hint", "text", "forced", "raw"]
    names = [
        f"127.0.0.1:{port}/qwen2.5-coder:14b/{channel}" for port in (11434, 8080) for channel in channels
    ]
    turns = [each for arm in names[:arms] for each in episodes(PAPER_ROW, arm=arm, latency=12.5)]
    turns += [turn(outcome, arm=names[0], provisional=True) for outcome in ("empty", "retry_exhaustion")]
    out = render(view, build_report(turns, [Run("r", "recording", 0, None, 9, lost=3, unclassified=1)]))
    assert max(map(len, out.splitlines())) <= 80
    assert out.count("34%") >= arms
    for words in (
        "127.0.0.1:11434/qwen2.5-coder:14b",
        "NOT RECORDED",
        "NOT CLASSIFIED",
        "PROVISIONAL",
        "at worst",
    ):
        assert words in out


def test_markdown_ends_with_the_methods():
    stack = StackInfo(name="sglang", version="0.5.9", tool_parser="qwen25")
    turns = [
        *episodes(PAPER_ROW, stack=stack),
        turn("server_error", stack=StackInfo()),
        turn("empty", stack=stack),
    ]
    methods = report_markdown(build_report(turns)).split("\n\n")[-1]
    for words in ("sglang 0.5.9", "parser qwen25", "channel native", "2 turns that the model did not answer"):
        assert words in methods
    for words in ("Gaffke", "worst case"):
        assert words in methods
    for words in ("unknown stack", "Wilson", "percentile"):
        assert words not in methods
    with using_interval("bootstrap"):
        methods = report_markdown(build_report(turns)).split("\n\n")[-1]
    assert ["percentile bootstrap" in methods, "Wilson" in methods, "Gaffke" in methods] == [
        True,
        True,
        False,
    ]
