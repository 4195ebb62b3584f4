"""`classify.VERSION` must rise whenever verdicts or links change, or users' databases keep their old ones."""

import hashlib
from dataclasses import replace

import orjson

from tests.support.corpus import CASES, exchange_of
from tests.support.recordings import spool
from tests.support.replies import TAGGED_CALL, answering, asking, exchange, tool_call, user
from turntap import classify
from turntap.index.open_store import open_store
from turntap.wire.exchange import Ending

DIGESTS = {
    7: "ddb2cfe426973f34",
    8: "fb2bf9d6d96517c0",
    9: "ae4451096fa7ff19",
}


def assistant(text=None, *calls):
    return {"role": "assistant", "content": text, "tool_calls": list(calls)}


def retries_and_episodes():
    task, call = user("Plan a day in Paris."), tool_call(call_id="call_abcdefgh")
    for count in range(3):  # retried in vain, by an SDK
        yield exchange(
            asking(user("Hi")), {}, status=500, request_headers=[("x-stainless-retry-count", str(count))]
        )
    yield exchange(asking(task), status=None, ending=Ending.CLIENT_LEFT)
    yield exchange(asking(task), answering(""))
    yield exchange(asking(task), answering(None, call))
    history = [task, assistant(None, call), {"role": "tool", "content": "Rain", "tool_call_id": call["id"]}]
    yield exchange(asking(*history), answering(TAGGED_CALL))
    yield exchange(asking(*history, assistant(TAGGED_CALL), user("Sun")), answering("Walk."))
    yield exchange(asking(*history, assistant(TAGGED_CALL), user("Snow")), answering(TAGGED_CALL))
    yield exchange(asking(user("Hi")), answering("Hello"), episode_label="e")
    yield exchange(asking(user("Bye")), answering("Bye"), episode_label="e")


def describe(store, turn):
    return turn.record() | {
        "flags": [turn.tools_sent, turn.offered, turn.faithful],
        "finding_blame": [finding.blame for finding in turn.findings],
        "parent": store.parent_id(turn.id),
        "attempts": [attempt.record() for attempt in store.attempts(turn.id)],
    }


def test_verdicts_and_links_change_only_with_the_version(db):
    exchanges = [replace(exchange_of(case), run="corpus") for case in CASES]
    exchanges += [replace(each, run="episodes") for each in retries_and_episodes()]
    spool(
        db, [replace(each, id=f"{at:020x}", started=at, ended=at + 0.5) for at, each in enumerate(exchanges)]
    )
    with open_store(db, print) as store:
        turns = list(store.turns())
        results = [describe(store, turn) for turn in turns]
    assert {"call_id", "echo", "branch", "label"} <= {turn.link for turn in turns}
    assert "retry_exhaustion" in {turn.outcome for turn in turns}
    digest = hashlib.sha256(orjson.dumps(results, option=orjson.OPT_SORT_KEYS)).hexdigest()[:16]
    assert DIGESTS.get(classify.VERSION) == digest, (
        "The verdicts or links on the test corpus have changed. Raise VERSION in turntap/classify/__init__.py, "
        f'and add "{digest}" to DIGESTS under the new number. If only the corpus has changed, or VERSION is not '
        "released yet, put that digest under the present number."
    )
