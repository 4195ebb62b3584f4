"""`turntap show`."""

import pytest

from tests.support.recordings import record
from tests.support.replies import answering, asking, exchange, tool_call, user


def test_the_transcript_has_no_control_codes_and_no_trailing_spaces(db, cli):
    (turn,) = record(
        db, exchange(asking(user("[bold]\x1b[2J " + "word " * 40)), answering(None, tool_call()))
    )
    shown = cli("show", turn[:6]).out
    assert "[bold]\\x1b[2J" in shown
    assert 'get_weather({"city":"Paris"})' in shown
    assert all(line == line.rstrip() and len(line) <= 80 for line in shown.splitlines())


@pytest.mark.parametrize("body", [b"\xff not JSON", b"[]", b'{"messages": [7, {"role": 1}], "tools": {}}'])
def test_odd_bodies_are_shown_and_printed_exactly(db, cli, body):
    (turn,) = record(db, exchange(body, b"\x00\xfe", status=400))
    assert cli("show", turn, "--full").out.startswith("rejection")
    assert (cli("show", turn, "--request").raw, cli("show", turn, "--response").raw) == (body, b"\x00\xfe")


@pytest.mark.parametrize(
    "flags", ["--attempt 1", "--attempt 2 --request", "--request --response", "--request --format json"]
)
def test_conflicting_or_impossible_flags_are_refused(db, cli, flags):
    (turn,) = record(db, exchange(reply=answering("Hi")))
    result = cli("show", turn, *flags.split())
    assert (result.status, result.out, result.err.count("\n")) == (2, "", 1)


def test_a_developer_message_and_a_file_are_named(db, cli):
    file = user([{"type": "file", "file": {"filename": "a.pdf"}}])
    (turn,) = record(
        db, exchange(asking({"role": "developer", "content": "Be brief."}, file), answering("Hi"))
    )
    assert "developer Be brief. user [file: a.pdf]" in " ".join(cli("show", turn).out.split())
