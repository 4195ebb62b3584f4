import csv
import io

import pytest
from rich.console import Console

from tests.support.analysis import build_report
from tests.support.recordings import spool
from tests.support.replies import answering, tool_call
from tests.support.turns import PAPER_ROW, episodes, recorded, turn
from turntap.classify.stack_info import StackInfo
from turntap.render.report import print_report, print_summary
from turntap.render.report_markdown import report_markdown
from turntap.store.runs import Run

FORMATS = ["table", "markdown", "md", "csv", "json"]


def shown(view, report):
    console = Console(file=io.StringIO(), width=80)
    view(console, report)
    return console.file.getvalue()


@pytest.fixture
def paper(db):
    outcomes = [(n, at < good) for n, (good, total) in enumerate(PAPER_ROW) for at in range(total)]
    refused = [recorded("rejection", run="refused", episode=f"e{n}") for n in range(8)]
    answered = [recorded("native_call" if good else "no_call", episode=f"e{n}") for n, good in outcomes]
    spool(db, [*refused, *answered, recorded(run="probed")], probed="probe")


def test_json(cli, paper):
    refused, answered = cli("report", "--format", "json").json["groups"]
    assert (refused["run"], refused["episodes"], refused["fidelity"]) == ("refused", 8, None)
    assert refused["outcomes"]["rejection"] == refused["causes"]["tools_unsupported"] == 8
    assert (answered["arm"], answered["model"], answered["channel"]) == (
        "127.0.0.1:11434/m/native",
        "m",
        "native",
    )
    assert answered["fidelity"]["episode_mean"] == pytest.approx(0.344, abs=0.0005)


def test_naming_runs_and_regrouping(cli, paper):
    [group] = cli("report", "probed", "r:native", "--by", "model", "--format", "json").json["groups"]
    assert (group["name"], group["run"], group["turns"]) == ("m", None, 55)


def test_csv_has_the_same_columns_for_what_was_not_measured(cli, paper):
    result = cli("report", "--format", "csv")
    refused, answered = csv.DictReader(io.StringIO(result.out))
    assert (refused["fidelity_pooled"], refused["naive_pooled"], refused["outcomes_rejection"]) == (
        "",
        "0.0",
        "8",
    )
    assert float(answered["fidelity_pooled"]) == 46 / 54
    assert "far apart" in result.err


@pytest.mark.parametrize("form", ["table", "markdown"])
def test_only_failures_read_as_not_measured(cli, paper, form):
    out = cli("report", "refused", "--format", form).out
    assert out.count("not measured") == 2
    assert "8 turns that the model did not answer" in out


@pytest.mark.parametrize("form", FORMATS)
@pytest.mark.parametrize(
    ("runs", "sentence"), [((), "it has no turns"), (["idle"], "Run idle has no turns.")]
)
def test_nothing_to_report(cli, db, form, runs, sentence):
    spool(db, [], **dict.fromkeys(runs, "recording"))
    result = cli("report", *runs, "--format", form)
    assert result.status == 0
    assert result.json["groups"] == [] if form == "json" else sentence in result.out + result.err


@pytest.mark.parametrize("arguments", [["nightly"], ["r:hint"], ["--by", "colour"], ["--format", "xml"]])
def test_wrong_usage(cli, paper, arguments):
    result = cli("report", *arguments)
    assert (result.status, result.out) == (2, "")


@pytest.mark.parametrize("by", [[], ["--by", "model"], ["--by", "tool"], ["--by", "episode"]])
def test_names_stay_text(cli, db, by):
    name = "=[red]<b>|\x1b[2J"
    spool(db, [recorded(model=name, reply=answering(None, tool_call(name=name))), recorded("no_call")])
    out = {form: cli("report", *by, "--format", form).out for form in FORMATS}
    assert not any("\x1b" in text for text in out.values())
    assert "=[red]<b>|" in out["table"]
    assert r"=\[red\]\<b\>\|" in out["md"]
    assert "<b>" not in out["md"]
    assert not any(cell.startswith("=") for row in csv.reader(io.StringIO(out["csv"])) for cell in row)


@pytest.mark.parametrize("view", [print_report, print_summary])
@pytest.mark.parametrize("arms", [1, 12])
def test_the_terminal_views_fit_80_columns_and_tell_of_losses(view, arms):
    channels = ["constrained", "native", "hint", "text", "forced", "raw"]
    names = [
        f"127.0.0.1:{port}/qwen2.5-coder:14b/{channel}" for port in (11434, 8080) for channel in channels
    ]
    turns = [each for arm in names[:arms] for each in episodes(PAPER_ROW, arm=arm, latency=12.5)]
    turns += [turn(outcome, arm=names[0], provisional=True) for outcome in ("empty", "retry_exhaustion")]
    out = shown(view, build_report(turns, [Run("r", "recording", 0, None, 9, lost=3, unclassified=1)]))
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
    for words in ("bootstrap", "Wilson", "worst case"):
        assert words in methods
    assert "unknown stack" not in methods
