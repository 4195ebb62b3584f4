"""`diagnose` gives what its command gives."""

import asyncio
import inspect
import json

import pytest

import turntap
from tests.support.recordings import record, spool
from tests.support.replies import TAGGED_CALL, answering, asking, encoded, exchange, user
from tests.support.servers import ScriptedUpstream
from tests.support.sockets import response
from tests.support.studies import calls, play, store_study
from tests.support.turns import recorded
from turntap.cli.commands.diagnose import diagnose

REFUSAL = {"error": {"message": "m does not support tools"}}


def test_every_flag_of_the_command_is_an_argument():
    flags, arguments = (set(inspect.signature(each).parameters) for each in (diagnose, turntap.diagnose))
    assert flags - arguments == {"format_", "dry_run"}


def test_nothing_is_wrong_only_with_turns_and_no_fault(db, store):
    assert not turntap.diagnose().nothing_wrong
    spool(db, [recorded()])
    assert turntap.diagnose().nothing_wrong
    record(db, exchange(asking(), REFUSAL, status=400))
    assert not turntap.diagnose().nothing_wrong
    assert turntap.diagnose("r", verify=True).verification is None


def test_failed_tasks_are_not_nothing_wrong(db):
    store_study(db, play("a", turns=calls(), status=1), play("b", turns=calls()))
    found = turntap.diagnose("paper")
    (arm,) = found.tasks
    assert (found.nothing_wrong, found.diagnoses) == (False, ())
    assert (arm.plays, arm.failed, arm.evidence["no_fault_seen"]) == (2, 1, 1)


@pytest.mark.server
def test_a_fix_is_verified_in_a_running_loop(db, cli):
    def answer(request, peer):
        if "tools" in json.loads(request.body):
            return peer.send(response(encoded(REFUSAL), "400 Bad Request"))
        return peer.send(response(encoded(answering(TAGGED_CALL))))

    async def notebook():
        return turntap.diagnose("source", verify=True, channel="text", identify=False)

    with ScriptedUpstream(answer) as upstream:
        refused = (exchange(asking(user(f"Weather in town {n}?")), REFUSAL, status=400) for n in range(12))
        record(db, *refused, upstream=upstream.url)
        assert turntap.diagnose("source").verification is None
        assert upstream.requests == []
        result = asyncio.run(notebook())
    (found,), (printed,) = result.diagnoses, cli("diagnose", "--format", "json").json["diagnoses"]
    assert (found.cause, found.blame, found.turns, found.fix) == (
        "tools_unsupported",
        "stack",
        12,
        printed["fix"],
    )
    assert type(found.blame) is str
    verification = result.verification
    assert (verification.conclusion, verification.winner) == ("channel_helps", "text")
    assert (verification.control.good, verification.channels[0].change.verdict) == (0, "better")


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"budget": 5}, "Add verify=True"),
        ({"verify": True, "channel": "txt"}, "Give one of"),
        ({}, "turntap.db"),
    ],
)
def test_mistakes_are_explained(arguments, message):
    with pytest.raises(turntap.TurntapError, match=message):
        turntap.diagnose(**arguments)
