"""A report as an HTML page, and as a folder of charts."""

import subprocess
import sys
from html.parser import HTMLParser

import pytest

from tests.support.oracle import oracle
from tests.support.pupil import reciting, right_answers
from tests.support.recordings import spool
from tests.support.servers import ScriptedUpstream
from tests.support.turns import recorded
from turntap.suites.files import read_suite

MARKUP = "<img src=x> [a](http://b) ![c](d) <http://e> **f** &lt; | {{ 1 }} </svg> $g$"
INSTALL = 'This needs matplotlib. In a clone of turntap, run: pip install ".[plots]"\n'


class Page(HTMLParser):
    def __init__(self, html):
        super().__init__()
        self.tags, self.attributes, self.text, self.headings = [], [], "", []
        self.feed(html)

    def handle_starttag(self, tag, attributes):
        self.tags.append(tag)
        self.attributes += attributes

    def handle_data(self, data):
        self.text += data
        if self.tags[-1:] == ["h2"] and data.strip():
            self.headings.append(data)

    def values(self, *names):
        return [value for name, value in self.attributes if name in names]


@pytest.fixture
def refused(db):
    spool(db, [recorded("rejection"), recorded(model="other")])


def test_the_page_has_the_diagnosis_first_and_needs_no_other_file(cli, refused, tmp_path):
    printed = cli("report", "--format", "html")
    page = Page(printed.out)
    assert page.headings == ["Diagnosis", "Rates", "Outcomes", "Cost", "Methods"]
    assert (page.tags.count("svg"), page.tags.count("table"), printed.err) == (2, 3, "")
    assert page.text.index("The server refuses tools") < page.text.index("not measured: refused")
    ids = page.values("id")
    assert len(ids) == len(set(ids))
    assert set(page.values("href", "xlink:href", "src")) <= {f"#{each}" for each in ids}
    written = cli("report", "--format", "html", "--output", "page.html")
    assert (written.out, (tmp_path / "page.html").read_bytes()) == ("", printed.raw)


def test_diagnoses_beyond_the_first_five_are_folded_and_not_lost(cli, db):
    spool(db, [recorded("rejection", model=f"m{number}") for number in range(7)])
    shown, folded = cli("report", "--format", "html").out.split("<summary>2 more</summary>")
    assert [part.count("The server refuses tools") for part in (shown, folded)] == [5, 2]


def test_markup_in_recorded_text_is_escaped(cli, db):
    error = {"error": {"message": f"{MARKUP}\n\n## Rates\n\ndoes not support tools"}}
    spool(db, [recorded("rejection", run=MARKUP, model=MARKUP, reply=error)])
    page = Page(cli("report", "--format", "html").out)
    assert f"The server answered 400: {MARKUP} ## Rates" in page.text
    assert f"127.0.0.1:11434/{MARKUP}/native" in page.text
    assert f"1 run: {MARKUP}" in page.text
    assert ("img" in page.tags, page.tags.count("a"), len(page.headings)) == (False, 5, 5)


@pytest.mark.server
def test_runs_of_bench_and_sweep_add_their_scores_and_curves(cli, refused, tmp_path):
    with ScriptedUpstream(oracle()) as upstream:
        flags = ["--to", upstream.url, "--model", "m", "--no-identify", "--sample", 2, "--repeat", 1]
        assert cli("sweep", *flags, "--sizes", "5,10", "--as", "s").status == 0
        upstream.handler = reciting(right_answers(read_suite("starter").cases))
        assert cli("bench", "starter", *flags, "--as", "b").status == 0
    page = Page(cli("report", "--format", "html").out)
    assert (page.headings[4:], page.tags.count("svg")) == (["Scores of b", "Curves of s", "Methods"], 4)
    assert cli("report", "b", "--format", "svg", "--output", "paper/figures").status == 0
    files = sorted(file.name for file in (tmp_path / "paper/figures").iterdir())
    assert files == ["outcomes.svg", "rates.svg", "scores.svg"]


def test_without_matplotlib_the_page_has_its_tables(refused, tmp_path):
    def report(*flags):
        code = "import sys; sys.modules['matplotlib'] = None; from turntap.cli.app import main; main()"
        return subprocess.run([sys.executable, "-c", code, "report", *flags], capture_output=True, text=True)

    printed = report("--format", "html")
    page = Page(printed.stdout)
    assert (printed.returncode, printed.stderr) == (0, f"No charts were drawn. {INSTALL}")
    assert (page.tags.count("table"), page.tags.count("svg"), INSTALL in page.text) == (3, 0, True)
    charts = report("--format", "png", "--output", "out")
    assert (charts.returncode, charts.stderr, (tmp_path / "out").exists()) == (2, INSTALL, False)


def test_an_empty_run_has_a_page_and_no_charts(cli, db):
    spool(db, [], idle="recording")
    assert "it has no turns" in cli("report", "--format", "html").out
    assert cli("report", "--format", "svg", "--output", "out").err == "Run idle has no turns.\n"


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        ("--format png", "Name their folder with --output"),
        ("--format json --output out", "redirect json with >"),
        ("--format html --output turntap.db", "is the database"),
        ("--format html --output .", "Cannot write .: Is a directory"),
        ("--format html --output missing/page.html", "Cannot write missing/page.html"),
        ("--format svg --output turntap.db/figures", "Not a directory"),
    ],
)
def test_a_wrong_output_gets_one_line(cli, refused, flags, message):
    result = cli("report", *flags.split())
    assert (result.status, result.out, result.err.count("\n")) == (2, "", 1)
    assert message in result.err


def test_the_theme_changes_a_charts_colours_and_not_a_name_that_looks_like_one(cli, db):
    spool(db, [recorded(model="fill: #1c2128")])
    html = cli("report", "--format", "html").out
    chart = html[html.index("<svg") : html.index("</svg>")]
    assert ("fill: var(--ink)" in chart, "/fill: #1c2128" in chart, chart.count("#1c2128")) == (True, True, 1)


def test_the_main_rates_say_what_they_leave_out(cli, db):
    spool(db, [recorded("rejection", model=f"m{number}") for number in range(7)])
    header = Page(cli("report", "--format", "html").out.partition("</header>")[0]).text
    assert header.count("0% healthy") == 6
    assert ("The tables have 1 more group." in header, "under Rates" in header) == (True, False)
    spool(db, [recorded(run="small")])
    assert "See the 1 warning under Rates." in cli("report", "small", "--format", "html").out
