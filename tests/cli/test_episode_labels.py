"""An episode's label is shown wherever the episode is, and selects it wherever its id does."""

import sqlite3
from contextlib import closing

import pytest

import turntap
from tests.support.recordings import record
from tests.support.replies import answering, asking, encoded, exchange, user
from tests.support.servers import ScriptedUpstream
from tests.support.sockets import response
from tests.support.studies import calls, play, store_study


def labelled(db, *labels):
    asked = (
        exchange(asking(user(f"Hi {label}")), answering("Hello"), episode_label=label) for label in labels
    )
    return record(db, *asked)


def test_a_label_is_shown_beside_the_id(cli, db, turns):
    first, _ = labelled(db, "seed3", None)
    for words in (["turns"], ["turns", "--format", "md"], ["show", first], ["report", "--by", "episode"]):
        shown = cli(*words).out
        assert "seed3" in shown
        assert first[:10] in shown
    assert [(turn["episode_label"], turn["episode"] == turn["id"]) for turn in turns()] == [
        ("seed3", True),
        (None, True),
    ]
    assert [turn.episode_label for turn in turntap.turns()] == ["seed3", None]
    assert [group.episode_label for group in turntap.report(by="episode")] == ["seed3", None]
    with closing(sqlite3.connect(db)) as sql:
        assert sql.execute("SELECT episode_label FROM turns ORDER BY started").fetchall() == [
            ("seed3",),
            (None,),
        ]


def test_a_label_cannot_control_the_terminal(cli, db):
    [turn] = labelled(db, "a\x1b[2Jb")
    assert not any(
        "\x1b" in cli(*words).out for words in (["turns"], ["show", turn], ["report", "--by", "episode"])
    )


def test_a_label_selects_only_its_own_episode(cli, db, turns):
    one, ten = labelled(db, "seed1", "seed10")
    assert [turn["id"] for turn in turns("--episode", "seed1")] == [one]
    assert [turn["id"] for turn in turns("--episode", "seed1", "--episode", ten[:8])] == [one, ten]
    assert "No episode has that label or id" in cli("turns", "--episode", "seed").err


def test_a_label_is_not_also_read_as_the_start_of_an_id(db, turns):
    [other] = labelled(db, "seed1")
    [wanted] = labelled(db, other[0])
    assert [turn["id"] for turn in turns("--episode", other[0])] == [wanted]


def test_a_tasks_name_selects_all_its_plays(db, turns):
    store_study(db, *(play(task, n, calls()) for task in ("sum", "sum2") for n in (1, 2)))
    assert [turn["episode_label"] for turn in turns("--episode", "sum")] == ["sum#1", "sum#2"]
    assert [turn["episode_label"] for turn in turns("--episode", "sum#2")] == ["sum#2"]


@pytest.mark.server
def test_a_replay_is_chosen_by_label_and_keeps_it(cli, db, turns):
    _, second = labelled(db, "seed1", "seed2")
    with ScriptedUpstream(lambda _, peer: peer.send(response(encoded(answering("Hello"))))) as upstream:
        replayed = cli(
            "replay", "source", "--to", upstream.url, "--episode", "seed2", "--as", "again", "--no-identify"
        )
    assert replayed.status == 0
    [turn] = turns("again", "--episode", "seed2")
    assert (turn["source_turn"], turn["episode_label"]) == (second, "seed2")
