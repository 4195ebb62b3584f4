"""`turntap report`, in the standard formats."""

import csv
import io

import pytest

from tests.support.recordings import spool
from tests.support.replies import answering, tool_call
from tests.support.turns import PAPER_ROW, recorded

FORMATS = ["table", "markdown", "md", "csv", "json"]


@pytest.fixture
def paper(db):
    outcomes = [(n, at < good) for n, (good, total) in enumerate(PAPER_ROW) for at in range(total)]
    refused = [recorded("rejection", run="refused", episode=f"e{n}") for n in range(8)]
    answered = [recorded("native_call" if good else "no_call", episode=f"e{n}") for n, good in outcomes]
    spool(db, [*refused, *answered, recorded(run="probed")], probed="probe")


def test_json_has_a_group_for_each_arm(cli, paper):
    refused, answered = cli("report", "--format", "json").json["groups"]
    assert (refused["run"], refused["episodes"], refused["fidelity"]) == ("refused", 8, None)
    assert refused["outcomes"]["rejection"] == refused["causes"]["tools_unsupported"] == 8
    assert (answered["arm"], answered["model"], answered["channel"]) == (
        "127.0.0.1:11434/m/native",
        "m",
        "native",
    )
    assert answered["fidelity"]["episode_mean"] == pytest.approx(0.344, abs=0.0005)


def test_named_runs_can_be_regrouped_by_model(cli, paper):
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
def test_a_run_of_only_refusals_is_not_measured(cli, paper, form):
    out = cli("report", "refused", "--format", form).out
    assert out.count("not measured") == 2
    assert "8 turns that the model did not answer" in out


@pytest.mark.parametrize("form", FORMATS)
@pytest.mark.parametrize(
    ("runs", "sentence"), [((), "it has no turns"), (["idle"], "Run idle has no turns.")]
)
def test_an_empty_report_says_why_it_is_empty(cli, db, form, runs, sentence):
    spool(db, [], **dict.fromkeys(runs, "recording"))
    result = cli("report", *runs, "--format", form)
    assert result.status == 0
    assert result.json["groups"] == [] if form == "json" else sentence in result.out + result.err


@pytest.mark.parametrize("arguments", [["nightly"], ["r:hint"], ["--by", "colour"], ["--format", "xml"]])
def test_wrong_usage_exits_2_and_prints_no_data(cli, paper, arguments):
    result = cli("report", *arguments)
    assert (result.status, result.out) == (2, "")


@pytest.mark.parametrize("by", [[], ["--by", "model"], ["--by", "tool"], ["--by", "episode"]])
def test_markup_in_names_is_escaped_in_every_format(cli, db, by):
    name = "=[red]<b>|\x1b[2J"
    spool(db, [recorded(model=name, reply=answering(None, tool_call(name=name))), recorded("no_call")])
    out = {form: cli("report", *by, "--format", form).out for form in FORMATS}
    assert not any("\x1b" in text for text in out.values())
    assert "=[red]<b>|" in out["table"]
    assert r"=\[red\]\<b\>\|" in out["md"]
    assert "<b>" not in out["md"]
    assert not any(cell.startswith("=") for row in csv.reader(io.StringIO(out["csv"])) for cell in row)
