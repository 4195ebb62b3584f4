import json
import sqlite3
from contextlib import closing

import pytest
from opentelemetry.semconv._incubating.attributes import gen_ai_attributes

from tests.support import corpus, labelled
from tests.support.collector import exported_spans
from tests.support.recordings import record
from tests.support.replies import WEATHER, answering, asking, chunk, exchange, sse, tool_call, user
from turntap.classify.plays import play_label
from turntap.otlp.content import MAX_ATTRIBUTE, MAX_TEXT
from turntap.wire.exchange import Ending

CALL = {"role": "assistant", "content": None, "tool_calls": [tool_call()]}
RESULT = {"role": "tool", "tool_call_id": "call_1", "content": "sunny"}
QUESTION = user("What is the weather in Paris?")
UNSET, ERROR, CLIENT = 0, 2, 3


def conversation():
    return [
        exchange(asking(QUESTION), answering(None, tool_call())),
        exchange(asking(QUESTION, CALL, RESULT), answering("It is sunny.", reasoning="Tell them.")),
    ]


def test_an_episode_is_a_trace_under_its_first_turn(db, spans, cli):
    ids = record(db, *conversation(), exchange(asking(user("Another task")), answering("Done.")))
    first, second, other = spans()
    assert [each["turntap.turn"] for each in (first, second, other)] == ids
    assert first["trace"] == second["trace"] != other["trace"]
    assert (first["parent"], second["parent"], other["parent"]) == ("", first["id"], "")
    assert (len(first["trace"]), len(first["id"])) == (32, 16)
    assert cli("show", second["id"][:10], "--format", "json").json["id"] == ids[1]


def test_a_healthy_turn_has_the_conventions_attributes(db, spans):
    usage = {"prompt_tokens": 90, "completion_tokens": 7, "prompt_tokens_details": {"cached_tokens": 64}}
    reply = sse(
        chunk(tool_calls=[tool_call() | {"index": 0}]) | {"id": "c-1", "model": "m-q4"},
        chunk("tool_calls") | {"usage": usage},
    )
    request = asking(stream=True, temperature=0, max_tokens=50, seed=7)
    times = {"started": 100.0, "first_byte": 100.25, "ended": 102.0}
    (turn,) = record(db, exchange(request, reply, **times), upstream="http://gpu1:8000")
    (span,) = spans()
    assert (span["name"], span["kind"], span["status"]) == ("chat m", CLIENT, (UNSET, ""))
    assert span["seconds"] == (100, 102)
    assert {key: value for key, value in span.items() if key.startswith(("gen_ai", "server", "error"))} == {
        "gen_ai.operation.name": "chat",
        "gen_ai.provider.name": "unknown",
        "gen_ai.conversation.id": turn,
        "gen_ai.request.model": "m",
        "gen_ai.request.stream": True,
        "gen_ai.request.temperature": 0.0,
        "gen_ai.request.max_tokens": 50,
        "gen_ai.request.seed": 7,
        "gen_ai.response.id": "c-1",
        "gen_ai.response.model": "m-q4",
        "gen_ai.response.finish_reasons": ["tool_call"],
        "gen_ai.response.time_to_first_chunk": 0.25,
        "gen_ai.usage.input_tokens": 90,
        "gen_ai.usage.output_tokens": 7,
        "gen_ai.usage.cache_read.input_tokens": 64,
        "server.address": "gpu1",
        "server.port": 8000,
    }
    assert type(span["gen_ai.request.temperature"]) is float
    assert (span["turntap.outcome"], span["turntap.healthy"]) == ("native_call", True)
    assert span["turntap.calls"] == ["get_weather"]


def test_every_turn_of_the_corpus_has_a_span_with_its_verdict(db, spans, turns):
    record(db, *map(corpus.exchange_of, corpus.CASES))
    found, listed = spans("--otlp-content"), turns()
    assert [each["turntap.turn"] for each in found] == [each["id"] for each in listed]
    for field in ("outcome", "cause", "reason", "blame", "valid", "attempts"):
        assert [each.get(f"turntap.{field}") for each in found] == [each[field] for each in listed]
    assert len({each["id"] for each in found}) == len(found) > 100
    standard = {value for name, value in vars(gen_ai_attributes).items() if name.startswith("GEN_AI_")}
    assert {key for each in found for key in each if key.startswith("gen_ai.")} <= standard
    assert {each["gen_ai.operation.name"] for each in found} == {"chat", "text_completion"}
    for each in found:
        assert (each["status"][0] == ERROR) == ("error.type" in each) == (not each["turntap.healthy"])


def test_a_fault_behind_a_200_is_an_error(db, spans):
    record(db, exchange(reply=answering(None, tool_call('{"days": 1}'))))
    (span,) = spans()
    assert (span["http.response.status_code"], span["status"][0]) == (200, ERROR)
    assert (span["error.type"], span["turntap.first_cause.blame"]) == ("missing_required_arg", "model")


def test_a_turn_whose_end_was_not_seen_is_neither_healthy_nor_an_error(db, spans):
    record(db, exchange(status=None, ending=Ending.STOPPED))
    (span,) = spans()
    assert (span["status"][0], span["turntap.cause"]) == (UNSET, "recorder_stopped")
    assert not {"turntap.healthy", "error.type"} & span.keys()


def test_retries_are_events_of_one_span(db, spans):
    failed = exchange(reply={"error": "busy"}, status=503, started=100.0, ended=101.0)
    record(db, failed, exchange(reply=answering("Hi"), started=102.0, ended=105.0))
    (span,) = spans()
    assert (span["seconds"], span["status"][0], span["turntap.attempts"]) == ((100, 105), UNSET, 2)
    events = [
        (at / 1e9, it["turntap.outcome"], it["http.response.status_code"]) for _, at, it in span["events"]
    ]
    assert events == [(101, "server_error", 503), (105, "no_call", 200)]


def test_a_subagent_has_its_own_trace_with_a_link_to_its_caller(db, spans):
    task = "Find out what the weather is like in every large city of France, and report back."
    call = tool_call(json.dumps({"city": task}))
    brief = asking({"role": "system", "content": "You are a subagent."}, user(task))
    record(db, exchange(reply=answering(None, call)), exchange(brief, answering("Sunny.")))
    caller, subagent = spans()
    assert (subagent["turntap.purpose"], subagent["parent"]) == ("subagent", "")
    assert (caller["links"], subagent["links"]) == ([], [(caller["trace"], caller["id"])])
    assert subagent["session.id"] == caller["session.id"]


def test_text_is_sent_only_on_request(db, cli):
    replies = [
        answering("SECRET", reasoning="SECRET"),
        answering(None, tool_call('{"SECRET": "SECRET", "days": "SECRET"}')),
        answering(None, tool_call(name="SECRET")),
        answering('<tool_call>{"name": "SECRET", "arguments": {"city": SECRET'),
        answering("Hi", finish="SECRET"),
    ]
    requests = [asking(user(f"SECRET {n}"), stop=["SECRET"], temperature="SECRET") for n in range(6)]
    refusal = exchange(requests[-1], {"error": {"message": "Cannot parse SECRET"}}, status=400)
    record(db, *map(exchange, requests, replies), refusal, upstream="https://gateway/key-HIDDEN/llm")
    plain, full = cli("export", "--format", "otlp"), cli("export", "--format", "otlp", "--otlp-content")
    assert len(exported_spans(plain.raw)) == 6
    assert "SECRET" not in plain.out
    assert "HIDDEN" not in plain.out + full.out
    assert "Cannot parse SECRET" in exported_spans(full.raw)[-1]["turntap.evidence"]


def test_a_plays_label_quotes_its_task_and_so_is_sent_only_on_request(db, spans):
    played = exchange(asking(user("Read the secret plan")), answering("Hi"))
    played.episode_label = play_label("Read the secret plan", 0)
    record(db, played)
    assert "secret" not in str(plain := spans())
    assert plain[0]["turntap.episode_label"] == played.episode_label[-10:]
    assert "secret" in spans("--otlp-content")[0]["turntap.episode_label"]


@pytest.mark.parametrize("name", list(labelled.EPISODES)[::10])
def test_no_sentence_gets_into_the_attributes_of_a_faulty_episode(name, db, spans):
    labelled.record_episode(db, labelled.EPISODES[name])
    values = [value for span in spans() for key, value in span.items() if "." in key and key != "turntap.run"]
    assert values
    assert [value for value in values if " " in str(value).replace("', '", "")] == []


def test_content_has_the_conventions_form(db, spans):
    record(db, *conversation())
    span = spans("--otlp-content")[1]
    call = {"type": "tool_call", "id": "call_1", "name": "get_weather", "arguments": {"city": "Paris"}}
    assert json.loads(span["gen_ai.input.messages"]) == [
        {"role": "user", "parts": [{"type": "text", "content": QUESTION["content"]}]},
        {"role": "assistant", "parts": [call]},
        {"role": "tool", "parts": [{"type": "tool_call_response", "id": "call_1", "response": "sunny"}]},
    ]
    parts = [{"type": "reasoning", "content": "Tell them."}, {"type": "text", "content": "It is sunny."}]
    output = {"role": "assistant", "parts": parts, "finish_reason": "stop"}
    assert json.loads(span["gen_ai.output.messages"]) == [output]
    assert json.loads(span["gen_ai.tool.definitions"]) == [{"type": "function", **WEATHER["function"]}]
    assert "turntap.content_cut" not in span


@pytest.mark.parametrize("letter", ["x", "語", "\x01"])
def test_a_long_history_keeps_its_newest_messages(letter, db, spans):
    history = [user(f"{number} {letter * 2 * MAX_TEXT} end") for number in range(30)]
    record(db, exchange(asking(*history), answering("Hi")))
    (span,) = spans("--otlp-content")
    assert span["turntap.content_cut"]
    assert len(span["gen_ai.input.messages"].encode()) <= MAX_ATTRIBUTE + 1
    newest = json.loads(span["gen_ai.input.messages"])[-1]["parts"][0]["content"]
    assert newest.startswith("29 ") and newest.endswith(" end") and "characters left out" in newest


def test_values_that_otlp_cannot_carry_cost_no_span(db, spans):
    call = tool_call('{"city": "\\ud800", "days": 1e999, "n": 123456789012345678901234567890}')
    request = asking(user("\ud800"), model="m\ud800\x1b" + "x" * 5000, seed=2**70, temperature=10**400)
    record(
        db, exchange(request, answering("\udc00", call, tokens=(2**70, 1))), exchange(b"{broken", status=400)
    )
    found = spans("--otlp-content")
    assert len(found) == 2
    assert len(found[0]["name"]) < 220
    assert not {"gen_ai.request.seed", "gen_ai.request.temperature"} & found[0].keys()


@pytest.mark.parametrize("content", [[], ["--otlp-content"]])
def test_redaction_covers_names_and_content(content, db, cli):
    request = asking(user("Use sk-abc123"), model="sk-abc123")
    sent = exchange(request, answering(None, tool_call('{"days": "sk-abc123"}')), episode_label="sk-abc123")
    record(db, sent, run="sk-abc123", upstream="http://sk-abc123:1")
    result = cli("export", "--format", "otlp", "--redact", r"sk-\w+", "--redact", "absent", *content)
    assert "abc123" not in result.out
    assert ("Use [redacted 1]" in result.out) == bool(content)
    assert "Pattern 2 of --redact matched nothing" in result.err


def test_stripping_leaves_the_outline_of_the_content(db, cli):
    record(db, *conversation())
    result = cli("export", "--format", "otlp", "--otlp-content", "--strip-text")
    assert "Paris" not in result.out and "sunny" not in result.out
    assert "get_weather" in exported_spans(result.raw)[0]["gen_ai.output.messages"]


def test_a_selection_has_the_same_spans_as_the_whole(db, spans):
    record(db, *conversation(), run="a")
    record(db, exchange(asking(user("Another task")), answering("Done.")), run="b")
    everything = spans()
    assert spans("a") == everything[:2]
    assert spans("--last") == everything[2:]


def test_a_damaged_body_leaves_the_verdict(db, cli, turns):
    record(db, *conversation())
    turns()
    with closing(sqlite3.connect(db)) as connection, connection:
        connection.execute("UPDATE exchanges SET response_headers = 'x' WHERE seq = 1")
    result = cli("export", "--format", "otlp")
    assert (result.status, "damaged" in result.err) == (3, True)
    assert [each["turntap.outcome"] for each in exported_spans(result.raw)] == ["native_call", "no_call"]
