"""One call many times in a reply, and the replies that repeat a call on purpose."""

import pytest

from tests.support.agent_sessions import PATHS, Step, findings

LIST, READ = ("shell", {"cmd": "ls"}), ("read_file", {"path": "a"})


@pytest.mark.parametrize("form", PATHS)
@pytest.mark.parametrize("calls", [(LIST,) * 5, (READ, *[LIST] * 5), (LIST, READ) * 5])
def test_many_copies_are_counted(form, calls):
    assert "shell 5 times" in findings(form, [Step(calls)])[0]["duplicate_calls_in_reply"].evidence


@pytest.mark.parametrize(
    ("calls", "task"),
    [
        ((LIST,) * 3, "Look."),
        ([("read_file", {"path": str(n)}) for n in range(12)], "Look."),
        ([each for n in range(5) for each in (("edit", {"n": n}), LIST)], "Fix it."),
        ((("roll_die", {}),) * 6, "Roll my hand."),
        ((LIST,) * 5, "Run ls five times."),
    ],
)
def test_repeats_with_a_purpose_are_left_alone(calls, task):
    assert findings("chat", [Step(calls)], task) == {}
