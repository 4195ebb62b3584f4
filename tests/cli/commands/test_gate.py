"""`turntap gate`."""

import json
import sqlite3
import tomllib
from collections import Counter
from contextlib import closing
from pathlib import Path
from xml.etree import ElementTree

import pytest

from tests.support.oracle import oracle
from tests.support.recordings import spool
from tests.support.servers import ScriptedUpstream
from tests.support.turns import recorded
from turntap.analysis.gate.manifest import Manifest
from turntap.replay.tasks.sweep.catalogues import BUILT_IN_CASES
from turntap.stacks.config import load_toml_file
from turntap.suites.files import read_suite

CONFIGS = Path(__file__).parents[3] / "configs"


@pytest.fixture(scope="module")
def first_run(tmp_path_factory):
    """Where the database with the run `first` is kept, so that the run is sent only once."""
    return tmp_path_factory.mktemp("gate") / "first.db"


def copy_database(source, target):
    with closing(sqlite3.connect(source)) as original, closing(sqlite3.connect(target)) as copy:
        original.backup(copy)


@pytest.fixture
def bench(cli, db, first_run):
    """Runs a suite whose first case is a category of its own. Its run `first` is the reference."""
    cases = [json.loads(line) for line in BUILT_IN_CASES.read_text().splitlines()[:5]]
    cases[0]["category"] = "lonely"
    for case in cases:  # enough of it for its absence to show in the count of tokens
        case["tools"][0]["description"] += " It is quick." * 100
    Path("suite.json").write_text(json.dumps(cases))
    Path("gate.toml").write_text("[budgets]\nlonely = 0\nsimple = 25\n")
    with ScriptedUpstream() as upstream:

        def run(name, handler, *flags):
            upstream.handler = handler
            where = ["--to", upstream.url, "--model", "m", "--no-identify"]
            return cli("bench", "suite.json", *where, "--as", name, *flags)

        if first_run.exists():
            copy_database(first_run, db)
        else:
            assert run("first", model()).status == 0
            copy_database(db, first_run)
        yield run


@pytest.fixture
def gate(cli):
    return lambda run, *flags, reference="first": cli(
        "gate", run, "--reference", reference, "--manifest", "gate.toml", *flags
    )


def model(**answers):
    return oracle(lambda case, _: answers.get(case.id, "right"), lambda _: 701)


@pytest.mark.server
def test_a_rerun_passes_against_the_run_and_against_its_file(bench, gate, cli):
    bench("second", model())
    assert cli("gate", "first", "--save-reference", "reference.json").status == 0
    from_run, from_file = gate("second"), gate("second", reference="reference.json")
    assert (from_run.status, from_file.status, from_file.out) == (0, 0, from_run.out)
    assert from_run.out.endswith("PASS  Of 2 rows: 2 within budget.\n")


@pytest.mark.server
def test_a_broken_category_fails_in_every_format_and_its_cases_are_named(bench, gate):
    bench("worse", model(timer="prose", music="prose"))
    results = {form: gate("worse", "--format", form) for form in ("table", "markdown", "junit", "json")}
    assert {result.status for result in results.values()} == {1}
    lonely, simple = results["json"].json["rows"]
    assert (lonely["verdict"], simple["verdict"], simple["change_points"]) == ("pass", "fail", -50)
    assert "Broke: timer, music." in results["table"].out
    assert max(map(len, results["table"].out.splitlines())) <= 80
    assert "| simple | 4 | 100.0% | 50.0% | -50.0 | 25 | fail |" in results["markdown"].out
    assert ElementTree.fromstring(results["junit"].raw).get("failures") == "1"


@pytest.mark.server
def test_right_calls_that_are_now_left_in_text_fail(bench, gate):
    bench("unparsed", oracle(lambda *_: "text", lambda _: 701))
    rows = gate("unparsed", "--format", "json").json["rows"]
    assert [(row["verdict"], row["candidate"]) for row in rows] == [("fail", 1.0)] * 2
    assert "100 points worse in native calls" in rows[0]["reason"]


@pytest.mark.server
def test_dropped_tools_fail(bench, gate):
    bench("blind", oracle(lambda *_: "prose", lambda _: 33))
    result = gate("blind", "--format", "json")
    assert (result.status, result.json["verdict"]) == (1, "fail")
    assert [warning["code"] for warning in result.json["doubts"]] == ["tools_dropped"]


@pytest.mark.server
def test_one_unanswered_case_is_too_little_data_and_makes_no_reference(bench, gate, cli):
    bench("gappy", model(timer=("500 Internal Server Error", "Oops")))
    result = gate("gappy", "--format", "json")
    assert (result.status, result.json["verdict"]) == (1, "too_little_data")
    assert cli("gate", "gappy", "--save-reference", "reference.json").status == 2
    assert not Path("reference.json").exists()


@pytest.mark.server
def test_a_run_that_stopped_before_its_last_repeats_is_too_little_data(bench, gate):
    answers = iter(["right"] * 49)  # four cases in full, and one repeat of the last
    dying = oracle(lambda *_: next(answers, ("503 Service Unavailable", "Down")), lambda _: 701)
    assert bench("stopped", dying, "--repeat", 12).status == 3
    assert (
        gate("stopped", "--format", "json").json["rows"][1]["reason"]
        == "The candidate left 1 case unanswered."
    )


@pytest.mark.server
def test_a_later_command_with_fewer_repeats_does_not_hide_those_that_are_missing(bench, gate):
    bench("uneven", model(), "--repeat", 2, "--category", "lonely")
    bench("uneven", model())
    rows = gate("uneven", "--format", "json").json["rows"]
    assert [row["verdict"] for row in rows] == ["pass", "too_little_data"]


@pytest.mark.server
def test_a_redacted_export_is_too_little_data(bench, gate, cli):
    cli("gate", "first", "--save-reference", "reference.json")
    cli("export", "first", "--strip-text", "--output", "first.jsonl")
    cli("import", "first.jsonl", "--db", "other.db")
    result = gate("first", "--db", "other.db", "--format", "json", reference="reference.json")
    assert (result.status, [warning["code"] for warning in result.json["doubts"]]) == (1, ["redacted"])
    scores = cli("score", "first", "--db", "other.db", "--format", "json")
    assert (scores.json["redacted_cases"], "redacted export" in scores.err) == (5, True)


@pytest.mark.server
def test_an_edited_suite_makes_the_reference_stale(bench, gate):
    Path("suite.json").write_text(Path("suite.json").read_text().replace("quick", "swift"))
    bench("edited", model())
    result = gate("edited", "--format", "json")
    assert (result.status, result.json["doubts"][0]["code"]) == (1, "other_suite")


@pytest.mark.server
def test_the_suggested_manifest_allows_the_noise_that_it_saw(bench, gate, cli):
    bench("second", model(timer="prose", music="prose"))
    Path("gate.toml").write_text(cli("gate", "second", "--reference", "first", "--suggest").out)
    assert tomllib.loads(Path("gate.toml").read_text())["noise"] == {"lonely": 0, "simple": 50, "score": 40}
    assert gate("second").status == 0


@pytest.mark.server
def test_a_run_of_several_arms_needs_one_named(bench, gate):
    bench("two", model(), "--model", "other")
    refused = gate("two")
    assert refused.status == 2
    assert refused.err.endswith("RUN:ARM: two:m, two:other.\n")
    assert gate("two:other").status == 0


def test_recordings_are_gated_on_fidelity_and_serving_failures(db, gate):
    runs = {"first": "native_call", "again": "native_call", "chatty": "no_call", "refused": "rejection"}
    spool(
        db,
        [
            recorded(odd if n < 2 else "native_call", run=run, episode=f"e{n}")
            for run, odd in runs.items()
            for n in range(10)
        ],
        silent="recording",
    )
    Path("gate.toml").write_bytes(
        b"\xef\xbb\xbf[budgets]\r\n\r\nfidelity = 10\r\nserving_failures = 10.0\r\n"
    )
    rows = {
        run: gate(run, "--format", "json").json["rows"] for run in ("again", "chatty", "refused", "silent")
    }
    assert {run: [(row["change_points"], row["verdict"]) for row in each] for run, each in rows.items()} == {
        "again": [(0, "pass"), (0, "pass")],
        "chatty": [(-20, "fail"), (0, "pass")],
        "refused": [(0, "pass"), (20, "fail")],
        "silent": [(None, "too_little_data")] * 2,
    }


@pytest.mark.server
def test_a_replay_that_skipped_requests_is_too_little_data(db, gate, cli):
    orphan = recorded(run="first")
    orphan.path = "/v1/responses"
    orphan.request_body = b'{"model": "m", "input": "And?", "previous_response_id": "elsewhere"}'
    spool(db, [recorded(run="first"), orphan])
    Path("gate.toml").write_text("[budgets]\nfidelity = 100\nserving_failures = 100\n")
    with ScriptedUpstream() as upstream:
        cli("replay", "first", "--to", upstream.url, "--channel", "text", "--as", "again", "--no-identify")
    result = gate("again", "--format", "json")
    assert (result.status, [warning["code"] for warning in result.json["doubts"]]) == (1, ["skipped"])


def test_a_run_with_lost_exchanges_does_not_pass(db, gate):
    spool(db, [recorded(run=run) for run in ("first", "lossy")])
    Path("gate.toml").write_text("[budgets]\nfidelity = 10\nserving_failures = 10\n")
    assert gate("lossy").status == 0
    with closing(sqlite3.connect(db)) as connection, connection:
        connection.execute("UPDATE runs SET lost = 2 WHERE name = 'lossy'")
    result = gate("lossy")
    assert (result.status, "2 exchanges could not be written" in result.out) == (1, True)


@pytest.mark.parametrize(
    ("manifest", "flags", "message"),
    [
        ("[budget]\na = 1", [], "Did you mean budgets?"),
        ("[budgets]", [], "budgets is wrong"),
        ("[budgets]\na = -1", [], "budgets.a is wrong"),
        ("[budgets]\na = nan", [], "budgets.a is wrong"),
        ('[budgets]\na = "5%"', [], "budgets.a is wrong"),
        ("[budgets]\na = true", [], "budgets.a is wrong"),
        ("[budgets]\na = 1", ["--reference", "frist"], "Did you mean first?"),
        ("[budgets]\na = 1", ["--reference", "gone.json"], "Cannot read gone.json"),
        ("[budgets]\na = 1", ["--reference", "other"], "not a reference file"),
        ("[budgets]\na = 1", ["--suggest"], "Leave --manifest out"),
        ("[budgets]\na = 1", ["--save-reference", "x.json"], "only saves"),
    ],
)
def test_wrong_input_is_one_line_and_status_2(db, gate, manifest, flags, message):
    spool(db, [recorded(run="first")])
    Path("gate.toml").write_text(manifest)
    Path("other").write_text('{"groups": []}')
    result = gate("first", *flags)
    assert (result.status, result.out, result.err.count("\n")) == (2, "", 1)
    assert message in result.err


def test_the_example_manifest_covers_the_starter_suite():
    manifest = load_toml_file(Manifest, CONFIGS / "gate.toml")
    sizes = Counter(case.category for case in read_suite("starter").cases)
    assert manifest.budgets.keys() == sizes.keys()
    assert min(sizes.values()) >= manifest.min_cases
