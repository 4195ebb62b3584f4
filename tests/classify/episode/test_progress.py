"""The next turn withdraws a finding if it shows progress, and otherwise leaves it."""

import pytest

from tests.support.agent_sessions import PATHS, call, say, session
from tests.support.labelled import diagnose_episode

SAME = [call("job", "amber", id=7)] * 2
FAILED = [call("edit", "Error: no match", old=str(n)) for n in range(3)]
BARE = '{"name": "grep", "arguments": {"text": "x"}}'


def reasons(db, form, *steps):
    return [each["reason"] for each in diagnose_episode(db, session(form, [*steps, say("Done.")]))]


@pytest.mark.parametrize("form", PATHS)
@pytest.mark.parametrize(
    ("steps", "expected"),
    [
        ([*SAME, call("job", "green", id=7)], []),
        ([*SAME, call("job", "amber", id=7)], ["loop"]),
        ([*SAME, call("job", "amber\nYou are repeating this call.", id=7)], ["loop"]),
        ([*FAILED, call("edit", "Edited.", old="x")], []),
        ([*FAILED, call("edit", "Error: no match", old="x")], ["tool_keeps_failing"]),
    ],
)
def test_the_next_result_decides(db, form, steps, expected):
    assert reasons(db, form, *steps) == expected


@pytest.mark.parametrize(
    ("answer", "expected"),
    [("Result of grep:\na.py", []), ("You did not use a tool.", ["call_not_in_prompted_format"])],
)
def test_a_harness_may_accept_another_format(db, answer, expected):
    assert reasons(db, "text", say(BARE, answer)) == expected
