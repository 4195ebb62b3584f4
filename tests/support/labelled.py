"""Diagnosing labelled episodes, and checking the result against their labels."""

import asyncio
import json

from tests.support.corpus import FOLDER, read_lines
from turntap.analysis.diagnosis.build import diagnose_runs
from turntap.index.open_store import open_store
from turntap.stacks.registry import identify
from turntap.store.recorder import Recorder, new_id
from turntap.store.store import prepare_database
from turntap.wire.exchange import Exchange

EPISODES = {episode["name"]: episode for episode in read_lines(FOLDER / "episodes.jsonl")}
UPSTREAM = "http://127.0.0.1:8000"
_START = 1_700_000_000


def episode_records(episode):
    """Return the look-up that an episode's server would give, as `write_lookup` takes it, and its exchanges."""

    async def ask(path, body=None):
        return episode["lookups"].get(path.partition("?")[0], {})

    model = episode["exchanges"][0]["request"].get("model", "")
    stack, lookup = asyncio.run(identify(ask, model)), new_id()
    exchanges = [
        Exchange(
            id=new_id(),
            run=episode["name"],
            upstream=UPSTREAM,
            path=each["path"],
            request_body=json.dumps(each["request"]).encode(),
            status=each["status"],
            response_headers=[("Content-Type", each["content_type"])],
            response_body=each["response"].encode(),
            started=_START + 2 * number,
            ended=_START + 2 * number + 1,
            lookup=lookup,
        )
        for number, each in enumerate(episode["exchanges"])
    ]
    return (lookup, UPSTREAM, model, _START, stack), exchanges


def record_episode(db, episode):
    """Record an episode in the form of episodes.jsonl."""
    lookup, exchanges = episode_records(episode)
    prepare_database(db)
    with Recorder(db, print) as recorder:
        recorder.write_lookup(*lookup)
        assert all(map(recorder.write_exchange, exchanges))


def diagnoses(db):
    with open_store(db, print) as store:
        assert not any(run.unclassified for run in store.runs())
        return diagnose_runs(store).record()["diagnoses"]


def diagnose_episode(db, episode):
    record_episode(db, episode)
    return diagnoses(db)


def assert_as_labelled(found, expect):
    """The first diagnosis has the reason, the blame and the words. A healthy episode has none."""
    if expect["reason"] is None:
        assert found == [], found
        return
    assert [each["reason"] for each in found][:1] == [expect["reason"]], found
    assert found[0]["blame"] in expect["blame"], found[0]
    words = " ".join([found[0]["headline"], found[0]["evidence"], found[0]["fix"], *found[0]["notes"]])
    assert [word for word in expect["mentions"] if word not in words] == [], words
    if expect["blame"] == ["stack"]:  # its symptoms are folded under it
        assert [each["reason"] for each in found if each["blame"] == "model"] == [], found
