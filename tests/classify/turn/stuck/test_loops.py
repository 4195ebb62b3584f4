"""Loops on every API, and the healthy sessions that look like them. --max-repeats agrees on each."""

import pytest

from tests.support.agent_sessions import PATHS, call, classified, findings, say
from turntap.channels.caps import EpisodeCaps
from turntap.classify.turn.rounds import History
from turntap.classify.turn.stuck.cycles import MAX_PERIOD, MAX_POLLS, find_cycles
from turntap.classify.turn.stuck.results import is_same_text

every_form = pytest.mark.parametrize("form", PATHS)
TESTS = call("shell", "1 failed", cmd="pytest")
DONE = "The bug is fixed."
NUDGE = "[ERROR] You did not use a tool.\n<environment_details>\n{},000 tokens used\n</environment_details>"


def first_stopped(form, steps, repeats, task="Fix the bug."):
    caps = EpisodeCaps(repeats=repeats)
    turns = enumerate(classified(form, steps, task))
    return next((number for number, turn in turns if caps.find_reached_cap(turn.request)), None)


@every_form
@pytest.mark.parametrize("period", range(1, MAX_PERIOD + 1))
def test_a_cycle_is_a_loop_from_its_third_pass(form, period):
    steps = [call("grep", f"no match for {n}", text=f"cfg{n}") for n in range(period)] * 4
    found = findings(form, steps)
    assert list(found) == list(range(2 * period, 4 * period))
    assert ("The same call of grep" if period == 1 else f"A cycle of {period}") in found[2 * period][
        "loop"
    ].evidence
    assert first_stopped(form, steps, repeats=2) == 3 * period


@every_form
def test_ids_times_and_comments_hide_no_loop(form):
    result = "Chunk ID: {}\nWall time: 0.{} seconds\nProcess exited with code 1\nOutput:\nAssertionError"
    ids = enumerate(("a86df7", "123456", "fedcba"))
    steps = [call("shell", result.format(chunk, n), cmd="pytest", description=f"Try {n}") for n, chunk in ids]
    assert findings(form, steps)[2]["loop"].evidence.startswith(
        'The same call of shell was made twice just before, with the same result apart from ids and times. It fails: "A'
    )


@pytest.mark.parametrize(
    ("one", "other", "is_same"),
    [
        ("2026-01-05T10:00:01Z no rows", "2026-01-05T10:03:59.5Z no rows", True),
        (
            '{"rows": [], "request_id": 17, "took_ms": 3}',
            '{"rows": [], "request_id": 18, "took_ms": 41}',
            True,
        ),
        ("1 failed in 0.12s", "1 failed in 1.5s", True),
        ("<Job at 0x7f3a2b10> pid 311", "<Job at 0x7f3a9c48> pid 4012", True),
        ("none 0b7e1c52-93aa-4f01-8c55-0123456789ab", "none 77777777-1111-4f01-8c55-ba9876543210", True),
        ("Use a tool (attempt 2 of 9).", "Use a tool (attempt 3 of 9).", True),
        ("3 failed in 0.12s", "2 failed in 0.12s", False),
        ("progress: 40%", "progress: 60%", False),
        ("1048576 bytes copied", "2097152 bytes copied", False),
        ('{"id": 3}', '{"id": 4}', False),
        ("free on 2026-01-05", "free on 2026-01-06", False),
        ("10:00:01", "10:00:02", False),
        ("a\n" * 9000 + "1\n" + "a\n" * 9000, "a\n" * 9000 + "2\n" + "a\n" * 9000, False),
    ],
    ids=lambda value: str(value)[:20],
)
def test_only_ids_and_times_are_overlooked(one, other, is_same):
    assert is_same_text(one, other) is is_same


@every_form
@pytest.mark.parametrize(
    "steps",
    [[say(DONE, NUDGE.format(n)) for n in range(4)], [say(DONE, "Continue.")] * 4],
    ids=["nudge with a count of tokens", "continue"],
)
def test_repeated_prose_is_a_loop(form, steps):
    found = findings(form, [TESTS, *steps])
    assert list(found) == [3, 4]
    assert f'"{DONE}" Each time the harness answered' in found[3]["loop"].evidence
    assert first_stopped(form, [TESTS, *steps], repeats=2) == 4


def test_prose_repeats_with_no_nudge_or_with_an_unfamiliar_one():
    assert "loop" in findings("chat", [say(DONE)] * 3)[2]
    assert list(findings("chat", [say(DONE, "Finish the job.")] * 5)) == [4]


def test_one_reply_may_be_a_loop():
    text = "I will check the file once more. " * 30 + "I will ch"
    assert "copies of the same prose" in findings("chat", [say(text)])[0]["loop"].evidence
    assert findings("chat", [say(text)], "Write it 30 times.") == {}
    assert findings("chat", [say("A table:\n" + "| 0 | 0 | 0 | 0 | 0 | 0 |\n" * 30)]) == {}


HEALTHY = {
    "tests after edits": [step for n in range(6) for step in (call("edit", new=str(n)), TESTS)],
    "paging": [call("read_file", "x", offset=100 * n) for n in range(8)],
    "a count that falls": [call("shell", f"{9 - n} left", cmd="make") for n in range(8)],
    "polling": [call("job", '{"state": "queued"}', id=7)] * 12,
    "a pod that starts": [
        call("shell", f"web 0/1 ContainerCreating {n}s", cmd="kubectl get po") for n in range(6)
    ],
    "a phase of any name": [call("job", '{"phase": "Rebalancing"}', id=7)] * 6,
    "polling in German": [call("job", "läuft noch", id=7)] * 6,
    "sleeping": [call("shell", "", cmd="sleep 5"), call("shell", "000", cmd="curl localhost")] * 6,
    "scrolling": [call("scroll", direction="down")] * 6,
    "asked again": [call("grep", "a.py", text="x"), say("In a.py.", "Fix the bug.")] * 5,
    "asked again later": [say("Hello.", "Where is x"), *[say("In a.py.", "Where is x")] * 6],
    "a task given again": [
        say("Hello.", "Write a function."),
        *[say("def f(): ...", "Write a function.")] * 6,
    ],
    "asked again about a tool": [
        say("Hello.", "Which is the tool?"),
        *[say("grep", "Which is the tool?")] * 6,
    ],
    "doubted": [say("Paris.", "Are you sure?")] * 6,
    "one answer to many questions": [say("Yes.", f"Is {n} odd") for n in range(1, 13, 2)],
    "told to go on": [say(f"Part {n}.", "Continue.") for n in range(6)],
}


@every_form
@pytest.mark.parametrize("name", HEALTHY)
def test_a_look_alike_is_no_loop_and_is_not_stopped(form, name):
    assert findings(form, HEALTHY[name]) == {}
    assert first_stopped(form, HEALTHY[name], repeats=1) is None


def test_a_user_may_ask_for_polling():
    assert findings("chat", [call("job", "amber", id=7)] * 8, "Poll job 7 until it is green.") == {}


def test_a_user_may_ask_for_repeats():
    assert findings("chat", [TESTS] * 5, "Run the tests five times.") == {}


@every_form
@pytest.mark.parametrize(
    ("step", "task"),
    [
        (call("job", "finished", id=7), "Poll job 7 until it is done."),
        (call("grep", "a.py", text="x"), "Fix the polling bug."),
        (call("read_file", "for job in pending:", path="queue.py"), "Fix it."),
        (call("shell", "layout.tsx loading.tsx", cmd="ls app"), "Fix it."),
        (call("shell", "none", cmd="grep -r wait src"), "Fix it."),
        (call("shell", "Error loading the config", cmd="app start"), "Fix it."),
    ],
    ids=str,
)
def test_a_loop_that_only_sounds_like_a_wait(form, step, task):
    assert list(findings(form, [step] * 3, task)) == [2]
    assert first_stopped(form, [step] * 5, repeats=2, task=task) == 3


@pytest.mark.parametrize(
    "step",
    [
        call("move_file", "moved"),
        call("get_api_key", "abc"),
        call("TaskOutput", "<status>completed</status>"),
        call("poll_job", "Error: no job with id 7"),
    ],
    ids=str,
)
def test_a_tool_s_name_excuses_no_loop(step):
    assert first_stopped("chat", [step] * 5, repeats=2) == 3


def test_a_list_of_things_to_do_is_not_polled():
    assert list(findings("chat", [call("todo_write", '[{"status": "in_progress"}]')] * 3)) == [2]


def test_a_step_that_fails_and_a_clean_tree_are_not_waited_for():
    assert list(findings("chat", [call("scroll", "Error: no window")] * 3)) == [2]
    assert list(findings("chat", [call("shell", "working tree clean", cmd="git status")] * 3)) == [2]


def test_an_endless_wait_is_a_guess():
    polls = [call("job", "running", id=7)] * (MAX_POLLS + 1)
    assert first_stopped("chat", polls, repeats=2) == MAX_POLLS
    found = findings("chat", polls)
    assert (list(found), found[MAX_POLLS]["loop"].guess) == ([MAX_POLLS], True)


@pytest.mark.parametrize("distinct", [1, 3, 1000])
def test_a_long_history_is_read_only_at_its_end(distinct):
    history = History(classified("chat", [call("grep", n=n % distinct) for n in range(150)])[-1].request)
    list(find_cycles(history))
    assert len(history.latest(0)) <= max(2 * MAX_PERIOD, distinct % 1000 * MAX_POLLS + 1)
