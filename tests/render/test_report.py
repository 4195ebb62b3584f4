"""A report in the terminal."""

import io

import pytest
from rich.console import Console

from tests.support.analysis import build_report
from tests.support.turns import PAPER_ROW, episodes, turn
from turntap.render.report import print_report, print_report_summary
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
