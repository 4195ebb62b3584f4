"""A transcript shows each message once, however a harness restates its history."""

from turntap.viewer.history_step import find_step
from turntap.wire.types import Message, ToolCall

SYSTEM, TASK = Message("system", "Be careful."), Message("user", "Fix it.")


def call(path, call_id=""):
    return ToolCall("read", {"path": path}, call_id)


def said(text="", *calls):
    return Message("assistant", text, calls)


def result(text, call_id=""):
    return Message("tool", text, call_id=call_id)


def user(text):
    return Message("user", text)


def step(earlier, reply, later):
    """Returns only the parts that are not empty, with texts in place of positions."""
    found = find_step(earlier, reply.text, reply.calls, later)
    parts = {
        name: [found.messages[at].text for at in getattr(found, name)] for name in ("added", "rewritten")
    }
    parts["results"] = {position: found.messages[at].text for position, at in found.results.items()}
    return {name: part for name, part in (parts | {"dropped": found.dropped}).items() if part}


def test_results_go_under_their_calls_in_any_order():
    reply = said("Reading.", call("a", "1"), call("b", "2"))
    later = [TASK, reply, result("B", "2"), result("A", "1"), user("Hurry.")]
    assert step([TASK], reply, later) == {"results": {0: "A", 1: "B"}, "added": ["Hurry."]}


def test_results_without_ids_or_with_one_id_go_in_order():
    for call_id in ("", "call_0"):
        reply = said("", call("a", call_id), call("b", call_id))
        later = [TASK, reply, result("A", call_id), result("B", call_id)]
        assert step([TASK], reply, later) == {"results": {0: "A", 1: "B"}}


def test_a_reply_is_recognised_in_pieces_and_under_new_ids():
    reply = said("<think>Hm.</think>Reading.", call("a"), call("b"))
    later = [TASK, said("Reading."), said("", call("b", "y")), result("B", "y"), said("", call("a", "x"))]
    assert step([TASK], reply, [*later, result("A", "x")]) == {"results": {0: "A", 1: "B"}}


def test_a_result_for_a_stored_response_needs_no_history():
    assert step([], said("", call("a", "1")), [result("A", "1")]) == {"results": {0: "A"}}


def test_what_the_model_did_not_write_is_shown():
    later = [TASK, said("I never said this."), result("Stray", "9")]
    assert step([TASK], said("Done."), later) == {"added": ["I never said this.", "Stray"]}
    reply = said("", call("a", "1"))
    assert step([TASK], reply, [TASK, said("Put in.", *reply.calls)]) == {"added": ["Put in."]}


def test_a_changed_system_prompt_does_not_repeat_the_history():
    history = [TASK, said("No."), user("Go on.")]
    later = [Message("system", "It is 10:01."), *history, said("No."), user("Go on.")]
    assert step([SYSTEM, *history], said("No."), later) == {
        "rewritten": ["It is 10:01."],
        "added": ["Go on."],
    }


def test_a_window_that_slides_keeps_a_repeated_message():
    earlier = [TASK, said("One."), user("Go on."), said("Two."), user("More.")]
    later = [TASK, said("Two."), user("More."), said("Three."), user("Go on.")]
    assert step(earlier, said("Three."), later) == {"added": ["Go on."], "dropped": 2}


def test_a_reminder_that_stays_last_is_shown_once():
    later = [TASK, said("Done."), user("Thanks."), SYSTEM]
    assert step([TASK, SYSTEM], said("Done."), later) == {"added": ["Thanks."]}


def test_a_compaction_shows_its_summary_and_counts_what_went():
    earlier = [SYSTEM, TASK, said("", call("a", "1")), result("A", "1"), user("Summarise.")]
    later = [SYSTEM, TASK, user("So far: read a.")]
    assert step(earlier, said("read a."), later) == {"added": ["So far: read a."], "dropped": 3}


def test_a_bare_prompt_shows_only_what_it_gained():
    later = [user("Q: 1+1\nA: 2\nQ: 2+2\nA:")]
    assert step([user("Q: 1+1\nA:")], said(" 2"), later) == {"added": ["\nQ: 2+2\nA:"]}


def test_a_user_who_begins_as_before_is_shown_whole():
    later = [TASK, said("Done."), user("Fix it. Properly.")]
    assert step([TASK], said("Done."), later) == {"added": ["Fix it. Properly."]}
    moved = step([SYSTEM, TASK], said("Done."), later)
    assert moved == {"added": ["Fix it. Properly."], "dropped": 1}


def test_files_that_a_harness_moves_past_the_reply_are_shown_once():
    files = [user("These are the files."), said("Ok.")]
    later = [TASK, said("Edited."), *files, user("The edit failed.")]
    assert step([*files, TASK], said("Edited."), later) == {"added": ["The edit failed."]}
