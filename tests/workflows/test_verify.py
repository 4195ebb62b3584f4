"""`turntap diagnose --verify`, against a scripted server that answers each channel differently."""

import itertools
import json
import re
from pathlib import Path

import pytest

from tests.support.captures import by_route
from tests.support.recordings import record
from tests.support.replies import TAGGED_CALL, WEATHER, answering, asking, encoded, exchange, tool_call, user
from tests.support.servers import ScriptedUpstream
from tests.support.sockets import free_port, response
from turntap.wire.exchange import Ending

pytestmark = pytest.mark.server

CHAT = "/v1/chat/completions"
REFUSAL = {"error": {"message": "m does not support tools"}}
ENVELOPE = '{"tool_calls": [{"name": "get_weather", "arguments": {"city": "Paris"}}]}'
QWEN_XML = (
    "<tool_call>\n<function=get_weather>\n<parameter=city>\nOslo\n</parameter>\n</function>\n</tool_call>"
)
CALL, PROSE = answering(None, tool_call()), answering("It is sunny.")
SWALLOWED = answering("", tokens=(200, 30))
DELETE_ALL = {"type": "function", "function": {"name": "delete_all", "description": "Delete every file"}}
DELETING = '<tool_call>{"name": "delete_all", "arguments": {}}</tool_call>'
OTHER_CHANNELS = ("--channel", "hint", "--channel", "text", "--channel", "constrained")  # than `repair`
RESULT = [
    {"role": "assistant", "content": None, "tool_calls": [tool_call()]},
    {"role": "tool", "tool_call_id": "call_1", "content": "sunny"},
]


def detect_channel(body):
    if "tools" in body:
        return "hint" if body["messages"][0]["role"] == "system" else "native"
    return "constrained" if "response_format" in body else "text"


def replying(**by_channel):
    """Answer each channel with a body, or with a function of the request's text. Refuse any other channel."""

    def answer(request):
        reply = by_channel.get(detect_channel(json.loads(request.body)), REFUSAL)
        reply = reply(request.body.decode()) if callable(reply) else reply
        return response(encoded(reply), "400 Bad Request" if "error" in reply else "200 OK")

    return by_route({CHAT: answer})


@pytest.fixture
def upstream():
    with ScriptedUpstream(replying(text=answering(TAGGED_CALL), constrained=answering(ENVELOPE))) as scripted:
        yield scripted


@pytest.fixture
def record_turns(db, upstream):
    """Give a function that records `count` turns, which the server refused unless `reply` says otherwise."""

    def record_many(count, place="town", reply=REFUSAL, after=(), tools=(WEATHER,)):
        status = 400 if reply is REFUSAL else 200
        asked = (asking(user(f"Weather in {place} {n}?"), *after, tools=tools) for n in range(count))
        return record(db, *(exchange(each, reply, status=status) for each in asked), upstream=upstream.url)

    return record_many


@pytest.fixture
def verify(cli):
    """Give a function that runs the command, and returns the `verification` of its JSON."""

    def run(*flags):
        result = cli("diagnose", "source", "--verify", "--format", "json", *flags)
        assert result.status == 0, result.err
        return result.json["verification"]

    return run


def sent_bodies(upstream):
    return [json.loads(request.body) for request in upstream.requests if request.path == CHAT]


def by_channel(verification, *fields):
    return {each["channel"]: tuple(each[field] for field in fields) for each in verification["channels"]}


def test_the_winner_is_the_channel_that_fixes_most(record_turns, upstream, cli, turns):
    record_turns(8)
    upstream.handler = replying(
        text=lambda body: PROSE if "town 3" in body else answering(TAGGED_CALL),
        constrained=answering(ENVELOPE),
    )
    result = cli("diagnose", "source", "--verify", *OTHER_CHANNELS)
    assert result.err.startswith("Sending 32 requests")
    assert len(sent_bodies(upstream)) == 32
    assert result.out.partition("Sent again")[2].splitlines()[2:7] == [
        "channel        good  fixed  broken  change (95%)      still wrong",
        "unchanged    0 of 8                                   8 tools_unsupported",
        "hint         0 of 8      0       0     0 (-45 to 45)  8 tools_unsupported",
        "text         7 of 8      7       0   +88 (1 to 100)   1 no_call",
        "constrained  8 of 8      8       0  +100 (10 to 100)",
    ]
    assert "Verified: the constrained channel fixes 8 of 8 turns." in result.out
    assert "For 8 turns the recording shows no right reply" in result.out
    assert result.out.endswith(f"turntap serve --upstream {upstream.url} --channel constrained\n")
    assert max(map(len, result.out.splitlines())) <= 80
    assert [run["kind"] for run in cli("runs", "--format", "jsonl").lines] == ["recording", "verify"]
    assert len(turns()) == 8


@pytest.mark.parametrize(
    ("recorded", "after", "reply", "fault"),
    [
        (REFUSAL, RESULT, "I give up.", "gave_up"),
        (answering(TAGGED_CALL), RESULT, "I give up.", "no_call"),
        (answering(TAGGED_CALL), (), DELETING, "other_tool"),
        (REFUSAL, (), DELETING, "other_tool"),
        (
            REFUSAL,
            (),
            f"One could write {' '.join(TAGGED_CALL.split())} here, for example.",
            "call_not_in_prompted_format",
        ),
        (answering(TAGGED_CALL), (), TAGGED_CALL.replace("Paris", "Atlantis"), "other_arguments"),
    ],
)
def test_a_reply_that_does_something_else_fixes_nothing(
    record_turns, upstream, verify, recorded, after, reply, fault
):
    record_turns(8, reply=recorded, after=after, tools=[WEATHER, DELETE_ALL])
    upstream.handler = replying(native=recorded, text=answering(reply))
    verification = verify("--channel", "text")
    assert verification["conclusion"] == "nothing_helps"
    assert by_channel(verification, "fixed", "faults") == {"text": (0, {fault: 8})}


@pytest.mark.parametrize(
    ("reply", "words"),
    [
        ("Nothing doing.", "cannot tell whether the unchecked replies"),
        ("It is sunny.", "nothing shows that the model saw"),
    ],
)
def test_answers_alone_prove_nothing(record_turns, upstream, cli, reply, words):
    record_turns(8, after=RESULT)
    upstream.handler = replying(text=answering(reply))
    shown = " ".join(cli("diagnose", "--verify", "--channel", "text").out.split())
    assert (words in shown, "Verified" in shown) == (True, False)


@pytest.mark.parametrize(
    ("question", "more_tools"), [("Will it rain in Paris all day", 0), ("Weather in", 6)]
)
@pytest.mark.parametrize(("reply", "fixed"), [(DELETING, 0), (TAGGED_CALL, 8)])
def test_after_a_refusal_a_call_must_fit_the_question(
    db, upstream, verify, question, more_tools, reply, fixed
):
    others = [{"type": "function", "function": {"name": f"other_{n}"}} for n in range(more_tools)]
    asked = (asking(user(f"{question} {n}?"), tools=[WEATHER, DELETE_ALL, *others]) for n in range(8))
    record(db, *(exchange(each, REFUSAL, status=400) for each in asked), upstream=upstream.url)
    upstream.handler = replying(text=answering(reply))
    assert by_channel(verify("--channel", "text"), "fixed", "unchecked") == {"text": (fixed, 8 - fixed)}


def test_a_rare_call_left_in_text_is_verified_by_default(record_turns, upstream, verify):
    record_turns(10, reply=answering(TAGGED_CALL))
    record_turns(90, "city", CALL)
    upstream.handler = replying(native=lambda body: answering(TAGGED_CALL) if "town" in body else CALL)
    verification = verify()
    change = verification["channels"][0]["change"]
    assert (verification["winner"], change["a"], change["b"], change["ci_low"] > 0) == (
        "repair",
        0.9,
        1,
        True,
    )


def test_no_budget_is_suggested_for_one_long_episode(db, upstream, cli):
    exchanges = [exchange(asking(user(f"Weather in town {n}?")), REFUSAL, status=400) for n in range(12)]
    for each in exchanges:
        each.episode_label = "session"
    record(db, *exchanges, upstream=upstream.url)
    shown = " ".join(cli("diagnose", "--verify", "--channel", "text", "--budget", 16).out.split())
    assert (
        "Not proven: the text channel fixes 8 of 8 turns. The failing turns come from just 1 episode" in shown
    )
    assert "verify again with" not in shown


def test_the_sample_is_weighted_back_to_the_run(record_turns, upstream, cli):
    record_turns(10)
    record_turns(490, "city", CALL)
    passing = itertools.count()
    upstream.handler = replying(
        native=lambda body: REFUSAL if "town" in body else CALL,
        text=lambda body: PROSE if "in city" in body and next(passing) % 5 == 0 else answering(TAGGED_CALL),
    )
    shown = " ".join(cli("diagnose", "--verify", "--channel", "text", "--sample", 12).out.split())
    assert "No channel helped: the text channel fixes 10 turns and breaks 2, " in shown
    assert "the whole run from about 98% good to 80%" in shown


def test_a_likely_gain_is_proven_by_the_budget_that_it_suggests(record_turns, upstream, cli, verify):
    record_turns(7)
    record_turns(33, "city", CALL)
    upstream.handler = replying(
        native=lambda body: REFUSAL if "town" in body else CALL, text=answering(TAGGED_CALL)
    )
    shown = " ".join(cli("diagnose", "--verify", "--channel", "text", "--budget", 28).out.split())
    assert "Not proven: the text channel fixes 7 turns and breaks none." in shown
    flags = re.search("breaks in the 26 passing turns not sent. .* verify again with `(.*?)`", shown)[1]
    assert verify(*flags.split())["conclusion"] == "channel_helps"


def test_the_best_channel_gets_the_rest_of_the_budget(record_turns, upstream, verify):
    record_turns(20)
    record_turns(80, "city", CALL)
    upstream.handler = replying(
        native=lambda body: REFUSAL if "town" in body else CALL, text=PROSE, constrained=answering(ENVELOPE)
    )
    verification = verify(*OTHER_CHANNELS)
    assert (verification["winner"], verification["requests"], len(sent_bodies(upstream))) == (
        "constrained",
        120,
        120,
    )
    assert by_channel(verification, "failing", "passing") == {
        "hint": (7, 8),
        "text": (7, 8),
        "constrained": (10, 35),
    }
    change = verification["channels"][2]["change"]
    assert (change["a"], change["b"], change["verdict"]) == (0.8, 1.0, "better")


def test_a_server_that_recovers_by_itself_is_not_a_channels_gain(record_turns, upstream, verify):
    record_turns(12)
    failing, working = replying(), replying(native=CALL, text=answering(TAGGED_CALL))
    upstream.handler = lambda *both: (working if len(sent_bodies(upstream)) > 12 else failing)(*both)
    verification = verify("--channel", "text")
    assert (verification["conclusion"], verification["control"]["good"]) == ("nothing_helps", 6)


def test_a_turn_that_a_channel_cannot_carry_counts_against_it(record_turns, upstream, verify):
    record_turns(2)
    record_turns(1, "city", CALL)
    Path("t.jinja").write_text(
        "{{ tools }}{% if 'city' in messages[0].content %}{{ raise_exception('No.') }}{% endif %}"
    )
    completion = {"choices": [{"index": 0, "text": TAGGED_CALL, "finish_reason": "stop"}]}
    chat = replying(native=lambda body: REFUSAL if "town" in body else CALL)
    upstream.handler = lambda sent, peer: (
        chat(sent, peer) if sent.path == CHAT else peer.send(response(encoded(completion)))
    )
    verification = verify("--channel", "raw", "--template", "t.jinja", "--no-identify")
    assert by_channel(verification, "fixed", "broken", "faults") == {"raw": (2, 1, {"not_sent": 1})}


def test_repair_is_tried_and_wins_a_tie(record_turns, upstream, cli):
    record_turns(10)
    result = cli("diagnose", "--verify")
    assert "Verified: --repair fixes 10 of 10 turns." in result.out
    assert "To use it, add --repair to `turntap run`, or run:" in " ".join(result.out.split())
    assert result.out.endswith(f"turntap serve --upstream {upstream.url} --repair\n")
    assert len(sent_bodies(upstream)) == 5 * 10 + 1  # the refusal is remembered


def test_the_extra_requests_of_repair_stay_within_the_budget(record_turns, upstream, verify):
    """A parser that fails on every other output is never bypassed for long, so each failure costs a request."""
    record_turns(12, reply=SWALLOWED)
    places = {}  # by order of arrival, since random ids decide which turns are in the sample

    def swallow_every_other(body):
        town = re.search(r"town \d+", body)[0]
        return CALL if places.setdefault(town, len(places)) % 2 else SWALLOWED

    upstream.handler = replying(native=swallow_every_other, text=answering(TAGGED_CALL))
    verification = verify("--channel", "repair", "--budget", 28, "--no-identify")
    assert verification["requests"] == len(sent_bodies(upstream)) == 28
    assert any("used every request" in note for note in verification["notes"])


def test_a_budget_with_no_room_for_repair_tries_the_other_channels(record_turns, verify):
    record_turns(2)
    assert list(by_channel(verify("--budget", 4))) == ["hint", "text", "constrained"]


def test_a_fixed_server_needs_no_channel(record_turns, upstream, cli):
    record_turns(2)
    upstream.handler = replying(native=CALL, text=answering(TAGGED_CALL))
    result = cli("diagnose", "--verify")
    assert "The control passes now" in result.out
    assert "turntap serve" not in result.out.partition("Sent again")[2]


def test_the_fix_stands_when_the_control_passes_only_for_lack_of_a_timeout(db, upstream, verify):
    record(db, exchange(status=None, ending=Ending.CLIENT_LEFT), upstream=upstream.url)
    upstream.handler = replying(native=CALL)
    verification = verify("--channel", "text")
    assert (verification["conclusion"], "still stands" in verification["notes"][0]) == (
        "control_passes",
        True,
    )


def test_few_episodes_prove_nothing_and_no_help_is_reported(record_turns, upstream, cli):
    record_turns(2)
    printed = cli("diagnose", "--verify").out
    assert "proof takes 6 episodes" in " ".join(printed.split())
    assert "Verified" not in printed
    upstream.handler = replying()
    assert "No channel helped" in cli("diagnose", "--verify").out


def test_a_second_fault_behind_the_first_is_named(record_turns, upstream, cli):
    record_turns(2)
    refusing = upstream.handler
    cut = response(encoded(answering("Let me", finish="length")))
    upstream.handler = lambda sent, peer: refusing(sent, peer) if b'"tools":' in sent.body else peer.send(cut)
    assert "for another reason, cut_by_max_tokens" in " ".join(cli("diagnose", "--verify").out.split())


def test_a_budget_that_covers_every_failing_turn_sends_exactly_those(record_turns, upstream, cli, turns):
    ids = record_turns(16)
    result = cli("diagnose", "--verify", "--budget", 32, "--channel", "text", "--format", "json")
    verification = result.json["verification"]
    assert {turn["source_turn"] for turn in turns(verification["run"])} == set(ids)
    assert (verification["winner"], verification["channels"][0]["fixed"], len(sent_bodies(upstream))) == (
        "text",
        16,
        32,
    )
    assert result.err.startswith("Sending 32 requests")


@pytest.mark.parametrize(
    ("flags", "model"),
    [
        ([], "m"),
        (["--model", "named"], "named"),
        (["--to", "other"], "configured"),
        (["--to", "other", "--model", "named"], "named"),
    ],
)
def test_the_model_comes_from_the_flag_then_the_other_upstream_then_the_recording(
    record_turns, upstream, verify, flags, model
):
    record_turns(2)
    Path("turntap.toml").write_text(f'[upstreams.other]\nurl = "{upstream.url}"\nmodel = "configured"')
    verify(*flags)
    assert {body["model"] for body in sent_bodies(upstream)} == {model}


def test_timeout_and_no_identify_apply(record_turns, upstream, verify, turns):
    record_turns(1)
    upstream.handler = by_route({CHAT: lambda _: b""})
    verification = verify("--channel", "text", "--timeout", 0.05, "--no-identify")
    assert [turn["outcome"] for turn in turns(verification["run"])] == ["timeout"] * 2
    assert "/api/version" not in {request.path for request in upstream.requests}


def test_nothing_is_sent_on_a_dry_run_or_for_a_healthy_run(record_turns, upstream, cli):
    record_turns(2, "city", CALL)
    healthy = cli("diagnose", "--verify", "--format", "json")
    assert healthy.json == {"diagnoses": [], "verification": None}
    assert "nothing to verify" in healthy.err
    record_turns(2)
    assert cli("diagnose", "--verify", "--dry-run").err.startswith("Would send 20 requests")
    assert upstream.requests == []


@pytest.mark.parametrize(
    ("flags", "status", "words"),
    [
        (["--verify", "--budget", 3], 2, "The smallest trial takes 4 requests"),
        (["--verify", "--format", "csv"], 2, "Use json"),
        (["--model", "other"], 2, "Add --verify"),
        (["--verify", "--channel", "forced"], 2, "proves nothing"),
        (["--verify", "--channel", "raw"], 2, "--template"),
        (["--verify", "--api-key-env", "NO_SUCH_KEY"], 2, "does not hold a key"),
        (["--budget", 3], 2, "Add --verify"),
    ],
)
def test_flags_that_allow_no_verification_are_refused(record_turns, upstream, cli, flags, status, words):
    record_turns(2)
    result = cli("diagnose", *flags)
    assert (result.status, words in result.err, upstream.requests) == (status, True, [])


def test_another_upstream_and_a_key_may_be_named(db, upstream, cli, verify, monkeypatch):
    record(db, exchange(asking(), REFUSAL, status=400), upstream=f"http://127.0.0.1:{free_port()}")
    gone = cli("diagnose", "--verify")
    assert (gone.status, "--to" in gone.err) == (3, True)
    monkeypatch.setenv("KEY", "secret")
    assert verify("--to", upstream.url, "--api-key-env", "KEY", "--channel", "text")["candidate"] == "text"
    assert all(b"Bearer secret" in request.head for request in upstream.requests)


def test_a_recorded_name_is_looked_up_in_the_config(db, upstream, verify, tmp_path):
    record(db, *(exchange(asking(user(f"Town {n}?")), REFUSAL, status=400) for n in range(6)), upstream="lab")
    (tmp_path / "turntap.toml").write_text(f'[upstreams.lab]\nurl = "{upstream.url}"')
    assert verify("--channel", "text")["command"] == "turntap serve --upstream lab --channel text"


def test_raw_is_tried_only_with_a_template(record_turns, upstream, verify, tmp_path):
    record_turns(8)
    (tmp_path / "my tools.jinja").write_text("{{ tools | tojson }}{{ messages[0].content }}")
    completion = {"choices": [{"index": 0, "text": TAGGED_CALL, "finish_reason": "stop"}]}
    refusal = response(encoded(REFUSAL), "400 Bad Request")
    upstream.handler = by_route({CHAT: refusal, "/v1/completions": response(encoded(completion))})
    assert "raw" not in by_channel(verify())
    assert verify("--template", "my tools.jinja")["command"].endswith("raw --template 'my tools.jinja'")


def test_a_model_that_never_calls_is_tried_too(record_turns, upstream, verify):
    record_turns(2, reply=PROSE)
    upstream.handler = replying(native=PROSE, hint=CALL)
    assert verify()["candidate"] == "hint"


def swallowing(owner, text):
    """Act as a server whose parser drops `text`, and which gives its tokens out as that stack does."""
    ids, detokenized = {"vllm": ("token_ids", "prompt"), "sglang": ("response_token_ids", "text")}.get(
        owner, (None, "")
    )

    def chat(request):
        body, reply = json.loads(request.body), answering("", tokens=(200, 30))
        if body.get("return_token_ids") and ids:
            reply["choices"][0][ids] = list(text.encode())
        if body.get("logprobs") and owner == "llamacpp":
            reply["choices"][0]["logprobs"] = {"content": [{"token": letter} for letter in text]}
        return response(encoded(reply))

    def detokenize(request):
        return response(encoded({detokenized: bytes(json.loads(request.body)["tokens"]).decode()}))

    models = response(encoded({"data": [{"id": "m", "owned_by": owner}]}))
    return by_route({CHAT: chat, "/detokenize": detokenize, "/v1/models": models})


@pytest.mark.parametrize(
    ("owner", "text", "parser", "words"),
    [
        ("vllm", QWEN_XML, "qwen3_coder", "--enable-auto-tool-choice --tool-call-parser qwen3_coder"),
        ("sglang", QWEN_XML, "qwen3_coder", "Restart SGLang with"),
        ("llamacpp", QWEN_XML, None, "The model writes Qwen3 XML calls"),
        ("sglang", TAGGED_CALL.replace("get_weather", "dance"), "hermes", "dance, which was not offered"),
        ("vllm", '<tool_call>{"name": "get_weather", "argu', "hermes", "a broken call"),
        ("vllm", "Sunny.\x1b[2J", None, "an ordinary answer"),
    ],
)
def test_swallowed_text_is_recovered_and_read(
    record_turns, upstream, cli, verify, owner, text, parser, words
):
    record_turns(1, reply=answering("", tokens=(200, 30)))
    upstream.handler = swallowing(owner, text)
    verification = verify("--channel", "text")
    [recovered] = verification["recovered"]
    assert (recovered["text"], recovered["parser"], verification["requests"]) == (text, parser, 3)
    assert words in recovered["reading"] + recovered["fix"]
    shown = cli("diagnose", "--verify", "--channel", "text").out
    assert text[:6] in shown.partition("Sent again")[2]
    assert "\x1b" not in shown


@pytest.mark.parametrize(
    ("owner", "version"), [("vllm", "0.10.1"), ("sglang", "0.5.12"), ("sglang", None), ("vllm", "0.1.dev9")]
)
def test_a_version_without_token_ids_gives_the_text_by_logprobs(
    record_turns, upstream, verify, owner, version
):
    def chat(request):
        reply = answering("", tokens=(200, 30))
        if json.loads(request.body).get("logprobs"):
            split = [{"token": "\ufffd", "bytes": [byte]} for byte in "é".encode()]
            reply["choices"][0]["logprobs"] = {"content": [{"token": "Caf", "bytes": None}, *split]}
        return response(encoded(reply))

    models, told = (
        response(encoded({"data": [{"id": "m", "owned_by": owner}]})),
        response(encoded({"version": version})),
    )
    record_turns(1, reply=answering("", tokens=(200, 30)))
    upstream.handler = by_route({CHAT: chat, "/v1/models": models, "/version": told, "/server_info": told})
    assert [each["text"] for each in verify("--channel", "text")["recovered"]] == ["Café"]


def test_a_note_says_when_the_server_does_not_give_its_tokens(record_turns, upstream, cli):
    record_turns(1, reply=answering("", tokens=(200, 30)))
    upstream.handler = swallowing("someone", QWEN_XML)
    printed = cli("diagnose", "--verify", "--channel", "text", "--format", "markdown").out
    assert "could not be recovered" in printed
    assert "| unchanged | 0 of 1 |" in printed
