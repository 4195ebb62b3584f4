"""A report as Markdown."""

from tests.support.analysis import build_report
from tests.support.turns import PAPER_ROW, episodes, turn
from turntap.classify.stack_info import StackInfo
from turntap.render.report_markdown import report_markdown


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
    for words in ("bootstrap", "Wilson", "worst case"):
        assert words in methods
    assert "unknown stack" not in methods
