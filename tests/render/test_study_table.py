"""A study's table of model by channel, in each format."""

import csv
import io
import re
import shutil
import subprocess
from pathlib import Path

import pytest

import turntap
from tests.support.studies import calls, play, refusal, store_study
from turntap.render import latex

ODD_NAME = '*[a]_%$&#{}~^\\input<|>--"`é中'


@pytest.fixture
def study(db):
    store_study(
        db,
        *(play(task, 1, refusal(), 1, "refused") for task in "ab"),
        *(play(task, 1, calls(), int(task == "b"), arm="one/m/text") for task in "ab"),
        *(play(task, 1, calls(), arm="two/m/native") for task in "ab"),
        *(play(task, 1, calls(), arm="two/big/native/stream") for task in "ab"),
    )


def rows(text, separator):
    """Each line's cells, without intervals and escapes."""
    lines = (re.sub(r" \(\d.*?\)|\\|\.0", "", line) for line in text.splitlines())
    return [[cell.strip() for cell in re.split(separator, line) if cell.strip()] for line in lines]


@pytest.mark.parametrize(("format_", "separator"), [("table", r"  +"), ("markdown", r"\|"), ("latex", "&")])
def test_the_table_tells_the_server_from_the_model(cli, study, format_, separator):
    shown = [row[-3:] for row in rows(cli("report", "--format", format_).out, separator)]
    assert ["task success", "0%", "50%"] in shown
    assert ["healthy turns", "0%", "100%"] in shown
    assert ["fidelity", "not measured", "100%"] in shown
    assert ["ended: refused", "2", "0"] in shown
    assert ["failed: server fault", "2", "0"] in shown
    assert ["failed: no fault seen", "0", "1"] in shown
    assert [
        "task success",
        "100%",
        "not played",
    ] in shown  # the second server, where the models' channels differ
    assert ["task success", "not played", "100%"] in shown


@pytest.mark.parametrize("format_", ["table", "markdown", "latex", "html"])
def test_a_regrouped_report_shows_task_success(cli, study, format_):
    shown = cli("report", "--by", "task", "--format", format_).out
    assert "task success" in shown
    assert re.search(r"\b75(\.0)?\\?%", shown)  # task a, on three of four arms


def test_csv_and_python_have_the_same_figures(cli, study):
    refused, text, *_ = csv.DictReader(io.StringIO(cli("report", "--format", "csv").out))
    assert (refused["endings_refused"], refused["failed_plays_stack"], text["task_success"]) == (
        "2",
        "2",
        "0.5",
    )
    refused, text, *_ = turntap.report()
    assert (refused.endings["refused"], refused.failed_plays["stack"], text.task_success) == (2, 2, 0.5)
    assert text.task_success_ci_low < 0.5 < text.task_success_ci_high


def test_the_table_itself_shows_an_arm_that_lacks_a_task(cli, db, study):
    assert "tasks played" not in cli("report", "--format", "latex").out
    store_study(db, play("c", 1, calls(), arm="one/m/text"))
    assert "tasks played & 2 of 3 & 3 of 3" in cli("report", "--format", "latex").out


def test_many_channels_fit_a_narrow_terminal(cli, db):
    channels = ("native", "text", "hint", "raw", "constrained", "repair")
    store_study(db, *(play("a", 1, calls(), arm=f"one/m/{channel}") for channel in channels))
    table = cli("report").out.partition("Rates are means")[0]
    assert max(map(len, table.splitlines())) <= 80
    assert set(channels) <= set(table.split())


@pytest.mark.parametrize("format_", ["table", "markdown", "latex", "csv", "html"])
def test_a_study_in_which_no_turn_arrived_is_reported_as_such(cli, db, format_):
    store_study(db, play("a", status=1, ending="no_request"))
    result = cli("report", "--format", format_)
    assert result.status == 0
    assert "no turn reached turntap" in result.out + result.err


def test_latex_spells_out_every_special_character():
    assert latex.escape(ODD_NAME) == (
        r"{*}{[}a]\_\%\$\&\#\{\}\textasciitilde{}\textasciicircum{}\textbackslash{}input"
        r"\textless{}\textbar{}\textgreater{}-{}-''\textasciigrave{}\'{e}{[}U+4E2D]"
    )
    assert "\n" not in latex.comment("a\n\\input{b}\r")


@pytest.mark.skipif(not shutil.which("pdflatex"), reason="needs pdflatex")
def test_latex_compiles_whatever_the_names(cli, db):
    channels = ("native", "text", "hint", "raw", "repair")
    store_study(db, *(play("a", 1, calls(), arm=f"{ODD_NAME}/{ODD_NAME}/{channel}") for channel in channels))
    tables = cli("report", "--format", "latex").out + cli("report", "--by", "model", "--format", "latex").out
    preamble = r"\documentclass{article}\usepackage{booktabs,graphicx}\begin{document}"
    Path("paper.tex").write_text(f"{preamble}\n{tables}\\end{{document}}\n")
    done = subprocess.run(
        ["pdflatex", "-interaction=batchmode", "paper.tex"], capture_output=True, check=False
    )
    log = Path("paper.log").read_text(errors="replace")
    assert done.returncode == 0, log
    assert "Missing character" not in log
