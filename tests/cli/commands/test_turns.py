"""`turntap turns`."""

import csv

import pytest

from tests.support.recordings import record
from tests.support.replies import answering, asking, exchange, tool_call, user
from tests.support.servers import ScriptedUpstream


def test_csv_has_its_header_whether_or_not_a_turn_matches(db, cli, turns):
    record(db, exchange(reply=answering(None, tool_call())), exchange(asking(user("Hi")), answering("Hi")))

    def rows(outcome):
        return list(csv.reader(cli("turns", "--outcome", outcome, "--format", "csv").out.splitlines()))

    header, row = rows("no_call")
    assert (header, row[0]) == (list(turns()[1]), turns()[1]["id"])
    assert rows("timeout") == [header]


def test_an_empty_name_is_refused_and_does_not_select_all_runs(db, cli):
    record(db, exchange(reply=answering("Hi")))
    result = cli("turns", "")
    assert (result.status, result.out) == (2, "")


@pytest.mark.server
def test_each_arm_of_a_replay_has_its_title(db, cli):
    record(db, exchange(reply=answering("Hi")))
    with ScriptedUpstream() as upstream:
        channels = ("--channel", "native", "--channel", "text")
        cli("replay", "source", "--to", upstream.url, *channels, "--as", "again", "--no-identify")
    arm = f"run again:127.0.0.1:{upstream.port}/m"
    titles = [line for line in cli("turns").out.splitlines() if line.startswith("run ")]
    assert titles == ["run source", f"{arm}/native", f"{arm}/text"]
