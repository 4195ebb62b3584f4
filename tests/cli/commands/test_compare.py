"""`turntap compare`."""

import pytest

from tests.support.recordings import spool
from tests.support.turns import recorded

ARM = "127.0.0.1:11434/m/"


@pytest.fixture(autouse=True)
def _runs(db):
    """Eight refused turns, and a replay in which `text` fixes them all and `native` none."""
    sources = [recorded("rejection", episode=f"e{n}") for n in range(8)]
    replays = [
        recorded(outcome, run=run, episode=source.id, arm=ARM + arm, source_turn=source.id, repeat=repeat)
        for run, arm, outcome in [
            ("again", "native", "rejection"),
            ("again", "text", "native_call"),
            ("later", "text", "no_call"),
            ("later", "hint", "no_call"),
        ]
        for source in sources
        for repeat in range(2)
    ]
    other = recorded(run="other", model="=[red]<b>|\x1b[2J")
    spool(db, [*sources, *replays, other], again="replay", later="replay", idle="recording")


def comparisons(cli, a, b):
    return cli("compare", a, b, "--format", "json").json["comparisons"]


def test_each_arm_of_a_replay_is_compared_with_its_source(cli):
    native, text = comparisons(cli, "r", "again")
    assert (native["b"]["name"], native["naive"]["change"]) == (f"again:{ARM}native", 0)
    assert (text["pairing"], text["paired_turns"], text["fidelity"]) == ("b_replays_a", 8, None)
    assert (text["naive"]["fixed"], text["naive"]["episodes"], text["naive"]["verdict"]) == (8, 8, "better")
    assert text["transitions"] == [{"a": "rejection", "b": "native_call", "count": 16}]


@pytest.mark.parametrize(
    ("a", "b", "expected"),
    [
        ("again:native", "again:text", [("same_source", 1)]),
        ("again:native", "again", [("same_source", 1)]),
        ("again", "r", [("a_replays_b", 0), ("a_replays_b", -1)]),
        ("again", "later", [("same_source", -1)]),
        ("r", "other", [(None, 1)]),
    ],
)
def test_each_arm_is_paired_with_the_right_baseline(cli, a, b, expected):
    assert [(each["pairing"], each["naive"]["change"]) for each in comparisons(cli, a, b)] == expected


def test_a_recording_of_several_models_is_one_baseline(cli, db):
    spool(db, [recorded(model="titles")])
    assert [(each["a"]["name"], each["a"]["unpaired"]) for each in comparisons(cli, "r", "again")] == [
        ("r", 1)
    ] * 2


def test_arms_that_were_not_compared_are_named(cli):
    out = cli("compare", "again", "later").out
    assert f"again:{ARM}native" in out
    assert f"later:{ARM}hint" in out


@pytest.mark.parametrize("form", ["table", "markdown", "md"])
def test_tables_show_the_pairing_the_change_and_the_noise(cli, form):
    out = cli("compare", "r", "again", "--format", form).out
    for words in ("B replays A: 8 turns paired", "+100.0", "better", "not measured", "8 of 8 turns", "Noise"):
        assert words in out
    assert form != "table" or max(map(len, out.splitlines())) <= 80


@pytest.mark.parametrize(("form", "name"), [("table", "=[red]<b>|"), ("md", r"=\[red\]\<b\>\|")])
def test_markup_in_names_is_escaped(cli, form, name):
    out = cli("compare", "r", "other", "--format", form).out
    assert name in out
    assert "\x1b" not in out


@pytest.mark.parametrize(
    ("a", "b", "words"),
    [
        ("r", "r", "Both sides are"),
        ("again", "again", "baseline"),
        ("r", "idle", "no turns"),
        ("r", "x", "no run"),
    ],
)
def test_wrong_input_is_one_line_and_status_2(cli, a, b, words):
    result = cli("compare", a, b)
    assert (result.status, result.out, result.err.count("\n")) == (2, "", 1)
    assert words in result.err
