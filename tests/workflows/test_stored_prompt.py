"""What a stored prompt does to a verdict, and where it goes when its run does."""

import json
import sqlite3
from contextlib import closing

import pytest

from tests.support.rendering import RenderingOllama, record_sent
from tests.support.replies import answering, asking, tool_call, user
from tests.support.servers import ScriptedUpstream, stored

pytestmark = pytest.mark.server

PATTERN = "tools[0].function.parameters.properties.city.pattern"
SCHEMA = {"type": "object", "properties": {"city": {"type": "string", "pattern": "^[A-Z]{3}$"}}}
TOOL = {
    "type": "function",
    "function": {"name": "get_weather", "description": "Forecasts.", "parameters": SCHEMA},
}
BREAKS_PATTERN = asking(user("I am Ada Quill. What is the weather in Paris?"), tools=[TOOL])
CALL = {"role": "assistant", "content": "", "tool_calls": [tool_call()]}
WITH_RESULT = asking(
    user("Is it warm in Paris?"), CALL, {"role": "tool", "tool_call_id": "call_1", "content": "21 C"}
)
LONG = user(" ".join(f"word{number}" for number in range(2500)))
TOO_LONG = asking(
    LONG, {"role": "assistant", "content": "I have read all of it."}, user("Now sum it all up.")
)


def calling(body):
    return answering(None, tool_call())


@pytest.fixture
def ollama():
    with ScriptedUpstream(RenderingOllama(calling)) as upstream:
        yield upstream


@pytest.fixture
def send(ollama, db, turns):
    """Record requests, and return the ids of all turns."""

    def recorded(*bodies, identify=True):
        record_sent(db, ollama, *bodies, run="r", identify=identify)
        return [turn["id"] for turn in turns()]

    return recorded


@pytest.fixture
def diagnosis(cli):
    """Give the first diagnosis as its cause, with a question mark for a guess."""

    def first(*arguments):
        found = cli("diagnose", "--format", "json", *arguments).json["diagnoses"]
        return found[0]["cause"] + "?" * found[0]["guess"] if found else None

    return first


@pytest.fixture
def prompt(cli):
    def shown(*arguments):
        result = cli("prompt", *arguments, "--format", "json")
        assert result.status == 0, result.err
        return result.json

    return shown


def test_one_prompt_makes_the_diagnosis_of_its_group_certain(send, cli, prompt, turns, diagnosis):
    ids = send(BREAKS_PATTERN, asking(user("And in Paris tomorrow?"), tools=[TOOL]))
    assert diagnosis() == "schema_keyword_dropped?"
    prompt(ids[1])
    (found,) = cli("diagnose", "--format", "json").json["diagnoses"]
    assert (found["guess"], found["blame"], found["where"], found["turns"]) == (False, "stack", PATTERN, 2)
    assert found["examples"] == ids[::-1] and "rendered lacks `pattern`" in found["evidence"]
    assert [turn["guess"] for turn in turns()] == [True, False]


def test_a_guess_names_the_command_that_settles_it(send, cli, prompt):
    (turn,) = send(BREAKS_PATTERN)
    assert f"That is a guess. `turntap prompt {turn[:10]}` checks it." in " ".join(
        cli("diagnose").out.split()
    )
    prompt(turn)
    assert "turntap prompt" not in " ".join(cli("diagnose").out.split())


def test_a_prompt_that_has_the_keyword_gives_the_blame_back_to_the_model(ollama, send, prompt, turns):
    ollama.handler.keeps_keywords = True
    prompt(*send(BREAKS_PATTERN))
    assert [(turn["blame"], turn["findings"]) for turn in turns()] == [("model", [])]


def test_dropped_messages_are_confirmed(ollama, send, prompt, diagnosis):
    ollama.handler.context = None
    (turn,) = send(TOO_LONG)
    assert diagnosis() == "prompt_truncated?"
    ollama.handler.context = 4096
    prompt(turn)
    assert diagnosis() == "prompt_truncated"


def test_the_cut_that_the_rendering_does_not_show_is_not_withdrawn(ollama, send, prompt, diagnosis):
    (turn,) = send(asking(LONG))
    assert "word0 " in prompt(turn)["prompt"]
    assert diagnosis() == "prompt_truncated"


@pytest.mark.parametrize(
    ("body", "left_out", "reason"),
    [
        (TOO_LONG, "", "context_cut_silently"),
        (WITH_RESULT, "tool", "tool_result_not_rendered"),
        (WITH_RESULT, "calls", "prompt_part_lost"),
        (
            asking({"role": "system", "content": "Be brief and kind."}, user("Hello.")),
            "system",
            "prompt_part_lost",
        ),
        (WITH_RESULT, "tools", "tools_dropped"),
        (WITH_RESULT, "", None),
    ],
)
def test_a_loss_that_the_traffic_did_not_show_is_found(ollama, send, prompt, turns, body, left_out, reason):
    ollama.handler = RenderingOllama(leaves_out=(left_out,), counts_tokens=False)
    (turn,) = send(body)
    prompt(turn)
    (after,) = turns()
    assert list(after["finding_reasons"].values()) == ([reason] if reason else [])
    assert (after["guess"], after["counted"], after["blame"]) == (False, not reason, reason and "stack")


@pytest.mark.parametrize("change", [{"version": "0.25.0"}, {"template": "{{ .Tools }} 2"}, {"context": 8192}])
def test_a_server_that_has_changed_decides_nothing(ollama, send, prompt, diagnosis, change):
    (turn,) = send(BREAKS_PATTERN)
    ollama.handler = RenderingOllama(keeps_keywords=True, **change)
    shown = prompt(turn)
    assert not shown["applies"] and "has changed since the turn" in shown["warnings"][0]
    assert diagnosis() == "schema_keyword_dropped?"


def test_another_server_or_model_decides_nothing_and_hides_no_earlier_answer(send, prompt, diagnosis):
    (turn,) = send(BREAKS_PATTERN)
    with ScriptedUpstream(RenderingOllama(keeps_keywords=True)) as other:
        assert not prompt(turn, "--to", other.url)["applies"]
        assert not prompt(turn, "--model", "other")["applies"]
        assert diagnosis() == "schema_keyword_dropped?"
        prompt(turn)
        prompt(turn, "--to", other.url)
    assert diagnosis() == "schema_keyword_dropped"


def test_a_context_that_was_not_known_may_have_been_raised_since(ollama, send, prompt, diagnosis):
    ollama.handler.context = None
    (turn,) = send(TOO_LONG)
    ollama.handler.context = 65536
    assert prompt(turn)["lost"] == []
    assert diagnosis() == "prompt_truncated?"


def test_without_a_look_up_a_prompt_withdraws_nothing(ollama, send, prompt, diagnosis):
    ollama.handler.reply = lambda body: calling(body) | {"system_fingerprint": "fp_ollama"}
    (turn,) = send(BREAKS_PATTERN, identify=False)
    ollama.handler.keeps_keywords = True
    prompt(turn)
    assert diagnosis() == "schema_keyword_dropped?"
    ollama.handler.keeps_keywords = False
    prompt(turn)
    assert diagnosis() == "schema_keyword_dropped"


def test_the_stored_prompt_is_shown_when_the_server_has_gone(db, cli, prompt, turns):
    with ScriptedUpstream(RenderingOllama(calling)) as ollama:
        record_sent(db, ollama, BREAKS_PATTERN)
        (turn,) = turns()
        live = prompt(turn["id"])
        prompt(turn["id"])
    assert len(stored(db)) == 2  # the same answer is stored once
    assert prompt(turn["id"]) == live | {"stored": True}
    result = cli("prompt", turn["id"])
    assert "Showing the prompt that was stored on" in result.err and "Ada Quill" in result.out
    assert cli("prompt", turn["id"], "--to", ollama.url).status == 3


@pytest.mark.parametrize("file", ["out.jsonl", "out.har", "turntap.db"])
def test_it_travels_and_is_no_turn(send, cli, prompt, turns, diagnosis, file):
    (turn,) = send(BREAKS_PATTERN)
    cli("export", "-o", "before.jsonl")
    cli("import", "before.jsonl", "--db", "earlier.db")
    prompt(turn)
    (arm,) = {turn["arm"] for turn in turns()}
    if not file.endswith(".db"):
        cli("export", f"r:{arm}", "-o", file)
    for copy in ("new.db", "earlier.db"):
        assert cli("merge" if file.endswith(".db") else "import", file, "--db", copy).status == 0
        assert diagnosis("--db", copy) == "schema_keyword_dropped"
        assert turns("--db", copy) == turns()


def test_it_outlasts_a_new_classifier_and_goes_with_its_run(send, db, cli, prompt, diagnosis):
    prompt(*send(BREAKS_PATTERN))
    with closing(sqlite3.connect(db)) as connection, connection:
        connection.execute("UPDATE state SET value = 0 WHERE name = 'classifier'")
    assert diagnosis() == "schema_keyword_dropped"
    assert cli("prune", "r").status == 0
    assert stored(db) == []


@pytest.mark.parametrize(
    "flags", [["--strip-text"], ["--redact", r"^(I am Ada Quill|Quill's)"], ["--redact", "Quill|city"]]
)
@pytest.mark.parametrize("left_out", ["", "tool"])
def test_redaction_hides_the_prompt_and_invents_no_loss(
    ollama, send, cli, prompt, turns, tmp_path, flags, left_out
):
    ollama.handler = RenderingOllama(leaves_out=(left_out,))
    history = [
        user("I am Ada Quill."),
        CALL,
        {"role": "tool", "tool_call_id": "call_1", "content": "Quill's town is warm."},
    ]
    (turn,) = send(asking(*history))
    lost = [(part["what"], part["where"]) for part in prompt(turn)["lost"]]
    cli("export", "-o", "out.jsonl", *flags)
    assert "Quill" not in (tmp_path / "out.jsonl").read_text()
    cli("import", "out.jsonl", "--db", "copy.db")
    assert turns("--db", "copy.db")[0]["findings"] == (["prompt_part_lost"] if left_out else [])
    ollama.handler = lambda request, peer: peer.close()
    shown = prompt(turn, "--db", "copy.db")
    assert (shown["prompt"], [(part["what"], part["where"]) for part in shown["lost"]]) == (None, lost)
    assert "left the prompt's text out" in cli("prompt", turn, "--db", "copy.db").out


def test_a_redacted_request_is_not_rendered_in_place_of_the_real_one(send, cli, prompt, turns):
    asked, unasked = send(TOO_LONG, asking(user("First of all:"), *TOO_LONG["messages"]))
    lost = [part["where"] for part in prompt(asked)["lost"]]
    cli("export", "-o", "out.jsonl", "--strip-text")
    cli("import", "out.jsonl", "--db", "copy.db")
    shown = prompt(asked, "--db", "copy.db")
    assert lost and (shown["stored"], [part["where"] for part in shown["lost"]]) == (True, lost)
    refused = cli("prompt", unasked, "--db", "copy.db")
    assert (refused.status, refused.out) == (3, "") and "redacted export" in refused.err


def test_a_cut_that_redaction_hides_is_not_called_healthy_without_a_warning(send, cli, diagnosis):
    send(TOO_LONG)
    assert diagnosis().startswith("prompt_truncated")
    cli("export", "-o", "out.jsonl", "--strip-text")
    cli("import", "out.jsonl", "--db", "copy.db")
    found = cli("diagnose", "--format", "json", "--db", "copy.db").json
    assert found["diagnoses"] == [] and "redacted export" in found["notes"][0]


def test_a_confirmed_cut_gives_its_count_once(send, cli, prompt):
    prompt(*send(asking(LONG)))
    cli("export", "-o", "out.jsonl", "--strip-text")  # the counts alone then give only a guess
    cli("import", "out.jsonl", "--db", "copy.db")
    found = cli("diagnose", "--format", "json", "--db", "copy.db").json["diagnoses"][0]
    assert not found["guess"] and found["evidence"].count("The server counted") == 1


def test_redaction_keeps_the_prompt_of_a_request_with_nothing_to_hide(send, cli, prompt, tmp_path):
    prompt(*send(BREAKS_PATTERN))
    cli("export", "-o", "out.jsonl", "--redact", "<user>")
    answer = json.loads(stored_answer(tmp_path / "out.jsonl")["response_body"])
    assert "[redacted 1]\n\nI am Ada Quill" in answer["rendered"]["text"]


def stored_answer(export):
    return json.loads(export.read_text().splitlines()[-2])["exchange"]


def test_no_key_is_stored(ollama, send, cli, prompt, monkeypatch):
    (turn,) = send(BREAKS_PATTERN)
    monkeypatch.setenv("KEY", "sk-0123456789abcdef0123")
    ollama.handler._render = lambda body: "The key is sk-0123456789abcdef0123."
    prompt(turn, "--api-key-env", "KEY")
    exported = cli("export").out
    assert "The key is" in exported and "sk-0123" not in exported


def test_an_answer_that_cannot_be_read_is_passed_over(send, cli, prompt, diagnosis, tmp_path):
    prompt(*send(BREAKS_PATTERN))
    (tmp_path / "edited.jsonl").write_text(cli("export").out.replace("schema_keyword", "no_such_kind"))
    assert cli("import", "edited.jsonl", "--db", "copy.db").status == 0
    assert diagnosis("--db", "copy.db") == "schema_keyword_dropped?"
