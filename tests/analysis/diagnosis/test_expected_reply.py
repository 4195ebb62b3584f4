"""Which new replies count as good, given what the recording shows."""

import json

import pytest

from tests.support.recordings import record
from tests.support.replies import TAGGED_CALL, WEATHER, answering, asking, exchange, tool_call, user
from turntap.analysis.diagnosis.expected_reply import expect_reply
from turntap.analysis.diagnosis.recorded_requests import follows_tool_result
from turntap.analysis.stored_exchange import read_exchange
from turntap.classify.first_cause import first_cause
from turntap.index.open_store import open_store

REFUSAL = {"error": {"message": "m does not support tools"}}
NOTE = {"type": "object", "properties": {"text": {"type": "string"}}, "required": ["text"]}
TOOLS = [WEATHER, {"type": "function", "function": {"name": "save_note", "parameters": NOTE}}]
ASKED = [user("What is the weather in Paris?")]
AFTER_RESULT = [
    *ASKED,
    {"role": "assistant", "content": None, "tool_calls": [tool_call('{"city": "Lyon"}')]},
    {"role": "tool", "tool_call_id": "call_1", "content": '{"sky": "drizzle", "degrees": 14}'},
]


def call(name="get_weather", **arguments):
    return tool_call(json.dumps(arguments), name, "call_new")


def calling(name="get_weather", **arguments):
    return answering(None, call(name, **arguments))


PARIS, SAVING = calling(city="Paris"), calling("save_note", text="x")
CASES = [
    (ASKED, PARIS, calling(city="paris, France", days=2), "good"),
    (ASKED, PARIS, calling(city="Oslo"), "other_arguments"),
    (ASKED, PARIS, SAVING, "other_tool"),
    (
        ASKED,
        PARIS,
        answering(None, call(city="Paris"), call("save_note", text="x") | {"id": "2"}),
        "other_tool",
    ),
    (ASKED, PARIS, calling(), "missing_required_arg"),
    (
        ASKED,
        calling("save_note", text="Buy an umbrella soon"),
        calling("save_note", text="Get a coat"),
        "good",
    ),
    (ASKED, answering(TAGGED_CALL), PARIS, "good"),
    (ASKED, answering(TAGGED_CALL[:-20]), PARIS, "good"),
    ([user("And now?")], answering(TAGGED_CALL[:-20]), SAVING, "other_tool"),
    ([user("And now?")], calling("Get_Weather", city="Paris"), SAVING, "other_tool"),
    ([user("And now?")], answering(None, tool_call('{"city": "Par')), SAVING, "other_tool"),
    (ASKED, calling(city=75), PARIS, "good"),
    (ASKED, calling("forecast", town="Paris"), PARIS, "good"),
    (AFTER_RESULT, PARIS, answering("There is drizzle."), "no_call"),
    (AFTER_RESULT, answering("Paris is wet."), answering("It is wet."), "good"),
    (AFTER_RESULT, answering("Paris is wet."), answering("No weather for Paris today."), "unchecked"),
    (AFTER_RESULT, answering("Paris is wet."), SAVING, "unwanted_call"),
    (AFTER_RESULT, answering("Paris is wet.<|im_end|>"), answering("It is wet."), "good"),
    ([user("Hello")], answering("Hi!"), answering("Hi."), "good"),
    (AFTER_RESULT, REFUSAL, answering("It is 14 °C."), "good"),
    (AFTER_RESULT, REFUSAL, answering("Sorry, I can\u2019t tell if there is drizzle."), "gave_up"),
    (AFTER_RESULT, REFUSAL, answering("Das geht leider nicht."), "unchecked"),
    (AFTER_RESULT, REFUSAL, calling("save_note", text="Drizzle in Lyon"), "good"),
    (AFTER_RESULT, REFUSAL, SAVING, "unchecked"),
    (ASKED, REFUSAL, PARIS, "good"),
    (ASKED, REFUSAL, SAVING, "other_tool"),
    (ASKED, REFUSAL, answering("It is sunny."), "no_call"),
    ([user("Do I need an umbrella in Paris?")], REFUSAL, PARIS, "good"),
    ([user("Do I need an umbrella?")], REFUSAL, PARIS, "unchecked"),
    ([user("Hello")], REFUSAL, answering("Hi."), "unchecked"),
]


def test_a_reply_is_graded_by_what_the_recording_shows(db):
    def store_reply(number, messages, reply, run):
        body = asking(*messages, tools=TOOLS, model=f"m{number}")
        return record(db, exchange(body, reply, status=400 if reply is REFUSAL else 200), run=run)[0]

    ids = [
        (store_reply(at, messages, old, f"old{at}"), store_reply(at, messages, new, f"new{at}"))
        for at, (messages, old, new, _) in enumerate(CASES)
    ]
    grades = []
    with open_store(db, pytest.fail) as store:
        for old, new in (map(store.turn, pair) for pair in ids):
            recorded, facts = read_exchange(store, old), {"follows_result": follows_tool_result(store, old)}
            expected = expect_reply(
                old, recorded.request, recorded.reply.text, failed=bool(first_cause(old)), **facts
            )
            grades.append(expected.grade(new, read_exchange(store, new).reply.text))
    assert list(enumerate(grades)) == [(at, grade) for at, (*_, grade) in enumerate(CASES)]
