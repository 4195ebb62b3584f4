"""The endpoints for a study's tables and plays, and for what a replay fixed and broke."""

from urllib.parse import urlencode

import pytest

from tests.support.recordings import record
from tests.support.studies import calls, play, store_study
from tests.viewer.long_episode import long_episode
from tests.viewer.replayed_runs import BAD, GOOD, TEXT_ARM, store_paper, store_replay, store_source
from turntap.errors import InputError
from turntap.viewer import study
from turntap.viewer.changed_turns import changed_turns
from turntap.viewer.lineage import previous_turn_id
from turntap.viewer.panels import get_panels
from turntap.viewer.query import QueryParams
from turntap.viewer.replays import REPLAYS_PER_PAGE, get_replays
from turntap.viewer.turn import get_verdict


@pytest.fixture
def ask(store):
    def call(endpoint, **params):
        store.catch_up()
        return endpoint(store, QueryParams(urlencode(params)))

    return call


def test_a_studys_table_has_the_cells_that_report_prints(db, ask, cli):
    store_paper(db)
    [table] = ask(get_panels, run="paper")["study"]["tables"]
    [model] = table["models"]
    assert table["channels"] == ["native", "text"]
    assert [cell.split()[0] for cell in model["rows"][0][1:]] == ["50%", "100%"]
    printed = " ".join(cli("report", "paper").out.split())
    assert [row for row in model["rows"] if " ".join(row) not in printed] == []


def test_each_count_of_plays_lists_that_many(db, ask):
    store_paper(db)
    [model] = ask(get_panels, run="paper")["study"]["tables"][0]["models"]
    counts = [row for row in model["rows"] if ":" in row[0]]
    assert [row[0] for row in counts] == ["ended: answered", "ended: refused", "failed: server fault"]
    for label, *cells in counts:
        listed = [ask(study.list_plays, run="paper", group=group, row=label) for group in model["groups"]]
        assert [str(len(each["plays"])) for each in listed] == cells


def test_a_play_has_its_turns_and_its_own_output(db, ask, store):
    store_paper(db)
    first, failed, *_ = ask(study.list_plays, run="paper")["plays"]
    assert (first["turns"], store.turn(first["episode"]).play) == (2, first["id"])
    assert ask(study.get_play, run="paper", play=first["id"]) == {"task": "a", "output": ""}
    assert ask(study.get_play, run="paper", play=failed["id"])["output"].startswith("<img src=x>\n  ")
    with pytest.raises(InputError, match="no finished play"):
        ask(study.get_play, run="paper", play="other")


def test_plays_come_in_pages_and_a_new_one_is_seen(db, ask, monkeypatch):
    monkeypatch.setattr(study, "PLAYS_PER_PAGE", 3)
    store_paper(db)
    assert ask(study.list_plays, run="paper")["next"] == 3
    store_study(db, play("c", 1, (), 1, "no_request"), play("d", 1, calls(), ending=None))
    last = ask(study.list_plays, run="paper", start=99)
    assert [(each["label"], each["turns"]) for each in last["plays"]] == [("b#1", 1), ("c#1", 0)]
    assert "are left out of the rates" in " ".join(ask(get_panels, run="paper")["study"]["warnings"])


def test_a_recording_has_no_panel_and_no_changed_turn(db, ask, store):
    store_source(db, GOOD)
    assert ask(get_panels, run="source") == {"study": None, "replay": None}
    assert (changed_turns(store, "source").seqs, changed_turns(store, "source", "fixed").seqs) == (None, [])


@pytest.mark.parametrize("wanted", ["mended", "fixed:score"])
def test_an_unknown_change_is_refused(store, wanted):
    with pytest.raises(InputError, match="Give fixed or broken"):
        changed_turns(store, "again", wanted)


def test_a_replays_change_is_that_of_compare_and_its_turns_are_those_counted(db, ask, store, cli):
    sources = store_source(db, BAD, BAD, GOOD, GOOD, BAD, GOOD)
    ids = store_replay(db, sources, GOOD, GOOD, BAD, GOOD, BAD, "no_call")
    [arm] = ask(get_panels, run="again")["replay"]["arms"]
    [expected] = cli("compare", "source", "again", "--format", "json").json["comparisons"]
    assert [rate["name"] for rate in arm["rates"]] == ["healthy", "fidelity", "call_validity", "naive"]
    for rate in arm["rates"]:
        name = rate["name"]
        assert float(rate["change"]["points"]) == pytest.approx(expected[name]["change"] * 100, abs=0.05)
        for change in ("fixed", "broken"):
            changed = changed_turns(store, "again", f"{change}:{name}")
            listed = [turn.id for turn in store.replays.read(sorted(changed.seqs))]
            assert listed == [each for each in ids if changed.of(each) == change]
            assert rate["change"][change] == expected[name][change] == len(listed)
    assert list(map(changed_turns(store, "again").of, ids)) == ["fixed", "fixed", "broken", None, None, None]
    # A refused turn does not count toward fidelity, so by that rate it is neither.
    assert list(map(changed_turns(store, "again", "broken:fidelity").of, ids)) == [*[None] * 5, "broken"]


def test_each_arm_and_repeat_is_judged_on_its_own(db, ask, store):
    sources = store_source(db, BAD)
    ids = [store_replay(db, sources, each, repeat=at)[0] for at, each in enumerate((GOOD, BAD, GOOD), 1)]
    ids += store_replay(db, sources, BAD, arm=TEXT_ARM)
    native, text = ask(get_panels, run="again")["replay"]["arms"]
    assert [arm["rates"][0]["change"]["fixed"] for arm in (native, text)] == [1, 0]
    assert ["each repeat" in " ".join(arm["notes"]) for arm in (native, text)] == [True, False]
    assert list(map(changed_turns(store, "again").of, ids)) == ["fixed", None, "fixed", None]


def test_the_plays_of_one_task_are_one_episode_of_evidence(db, ask, store):
    store_paper(db)
    store.catch_up()
    sources = [turn.id for turn in store.turns()]
    store_replay(db, sources, *[GOOD] * len(sources))
    replay = ask(get_panels, run="again")["replay"]
    assert (replay["arms"][0]["scope"], replay["joins_episodes"]) == (
        "B replays A: 5 turns paired, in 2 episodes.",
        True,
    )


def test_with_its_source_pruned_a_replay_claims_no_change(db, ask, store):
    [turn] = store_replay(db, store_source(db, BAD), GOOD)
    assert ask(get_panels, run="again")["replay"]["source"] == "source"
    store.prune(["source"])
    assert ask(get_panels, run="again")["replay"] == {"source": None}
    assert changed_turns(store, "again").of(turn) is None
    assert ask(get_replays, id=turn)["replays"][0]["change"] is None


def test_a_replay_of_a_replay_is_listed_from_each_of_the_three(db, ask):
    [source] = store_source(db, BAD)
    [first] = store_replay(db, [source], GOOD)
    [second] = store_replay(db, [first], BAD, run="third")
    for turn in (source, first, second):
        found = ask(get_replays, id=turn)
        listed = [(each["id"], each["change"]) for each in found["replays"]]
        assert (found["source"]["id"], listed) == (source, [(first, "fixed"), (second, "broken")])
        assert ask(get_verdict, id=turn)["replays"] == 2
    replay = ask(get_panels, run="third")["replay"]
    assert (replay["source"], replay["arms"][0]["rates"][0]["change"]["broken"]) == ("again", 1)


def test_a_page_of_replays_past_the_end_is_the_last(db, ask):
    [source] = store_source(db, GOOD)
    ids = store_replay(db, [source] * (REPLAYS_PER_PAGE + 1), *[GOOD] * (REPLAYS_PER_PAGE + 1))
    assert [each["id"] for each in ask(get_replays, id=source, start=500)["replays"]] == ids[-1:]


def test_only_an_episodes_first_request_has_no_previous_turn(db, store):
    sources = record(db, *long_episode(4))
    one, two, four = store_replay(db, [sources[at] for at in (0, 1, 3)], *[GOOD] * 3, episode=sources[0])
    store_replay(db, sources[2:3], GOOD, arm=TEXT_ARM, episode=sources[0])
    again = store_replay(db, [two, one], GOOD, GOOD, run="third", episode=one)
    store.catch_up()

    def previous(*ids):
        return [previous_turn_id(store, store.turn(each)) for each in ids]

    assert previous(*sources[:2], one, two, four, again[0]) == [
        None,
        sources[0],
        None,
        one,
        sources[2],
        again[1],
    ]
    store.prune(["source"])
    assert previous(one, two, four) == [None, one, two]
