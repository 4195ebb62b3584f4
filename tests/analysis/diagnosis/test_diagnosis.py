"""What `turntap diagnose` says about recorded turns: the causes, their order, their notes and their fixes."""

import shlex
import sys

import pytest

from tests.support import turns as build
from tests.support.analysis import diagnose
from tests.support.corpus import BY_NAME, CASES, exchange_of
from tests.support.recordings import record, spool
from tests.support.replies import TAGGED_CALL, WEATHER, answering, asking, encoded, exchange, tool_call, user
from tests.support.servers import Process, ScriptedUpstream
from tests.support.sockets import response
from turntap.classify.catalogue import Blame
from turntap.classify.stack_info import StackInfo
from turntap.wire.exchange import Ending

CALL, PROSE = answering(None, tool_call()), answering("It is sunny.")
QUESTION = user("What is the weather in Paris?")


def call_and_result(call, result="sunny"):
    return [
        {"role": "assistant", "content": None, "tool_calls": [call]},
        {"role": "tool", "tool_call_id": call["id"], "content": result},
    ]


@pytest.fixture
def diagnosed(db, cli):
    def run(*exchanges):
        record(db, *exchanges)
        result = cli("diagnose", "--format", "json")
        assert result.status == 0, result.err
        return result.json

    return run


def causes(found):
    return [(each["cause"], each["blame"], each["turns"]) for each in found["diagnoses"]]


@pytest.mark.parametrize(
    ("request_", "reply", "cause", "blame"),
    [
        (asking(), answering(TAGGED_CALL), "parser_mismatch", "stack"),
        (asking(), answering(TAGGED_CALL.replace('"Paris"', "7")), "parser_mismatch", "stack"),
        (asking(), answering("", reasoning=TAGGED_CALL), "call_in_reasoning", "stack"),
        (asking(), answering("", tokens=(200, 30)), "output_swallowed", "stack"),
        (asking(), answering("", tokens=(200, 1)), "no_output", "model"),
        (asking(max_tokens=9), answering(TAGGED_CALL[:30], finish="length"), "cut_by_max_tokens", "harness"),
        (asking(), answering(TAGGED_CALL[:30], finish="length"), "cut_by_max_tokens", "stack"),
        (asking(tool_choice="required"), PROSE, "tool_choice_ignored", "stack"),
        (asking(), answering(TAGGED_CALL.replace('"', "'")), "call_ignored", "harness"),
        (asking(), answering(TAGGED_CALL[:30]), "malformed_call", "model"),
        (asking(), answering(TAGGED_CALL.replace("get_weather", "dance")), "hallucinated_tool", "model"),
        (asking(tools=()), CALL, "hallucinated_tool", "stack"),
        (asking(), answering(None, tool_call("{")), "unparseable_arguments", "model"),
        (asking(), answering(None, tool_call('{"town": "Oslo"}')), "missing_required_arg", "model"),
        (asking(), answering(None, tool_call('{"city": 7}'), finish="stop"), "wrong_arg_type", "model"),
        (asking(), answering(None, tool_call(), finish="stop"), "finish_reason_wrong", "stack"),
        (
            asking(QUESTION, *call_and_result(tool_call()), *call_and_result(tool_call())),
            CALL,
            "loop",
            "model",
        ),
        (asking(), PROSE, "no_call", "model"),
    ],
)
def test_a_turn_has_one_first_cause(diagnosed, request_, reply, cause, blame):
    assert causes(diagnosed(exchange(request_, reply))) == [(cause, blame, 1)]


@pytest.mark.parametrize(
    "exchanges",
    [
        [(asking(), CALL), (asking(QUESTION, *call_and_result(tool_call())), PROSE)],
        [(asking(QUESTION, *call_and_result(tool_call())), PROSE)],
        [
            (
                asking({"role": "system", "content": f"<tools>{WEATHER}"}, QUESTION, tools=()),
                answering(TAGGED_CALL),
            )
        ],
        [(asking(tool_choice="none"), PROSE)],
        [(asking(tools=()), PROSE)],
        [(asking(), answering(None, tool_call('{"city": "Oslo", "unit": "C"}')))],
    ],
    ids=["closing prose", "closing prose alone", "text asked for", "none", "no tools", "an allowed extra"],
)
def test_a_healthy_run_has_nothing_wrong(diagnosed, cli, exchanges):
    assert diagnosed(*(exchange(*each) for each in exchanges)) == {"diagnoses": []}
    assert "nothing wrong" in cli("diagnose").out


def test_an_empty_run_is_not_healthy(db, cli):
    spool(db, [], quiet="recording")
    for form in ("table", "markdown"):
        printed = cli("diagnose", "quiet", "--format", form).out
        assert ("empty" in printed, "nothing wrong" in printed) == (True, False)
    assert cli("diagnose", "--format", "json").json == {"diagnoses": [], "empty": True}


def test_side_runs_are_left_out_unless_named(db, cli):
    spool(db, [build.recorded("rejection", run="side"), build.recorded()], side="probe")
    assert cli("diagnose", "--format", "json").json == {"diagnoses": []}
    assert causes(cli("diagnose", "side", "--format", "json").json) == [("tools_unsupported", "stack", 1)]


def test_among_several_runs_a_diagnosis_names_those_that_it_is_in(db, cli):
    spool(db, [build.recorded("rejection", run="before"), build.recorded(run="after")])
    assert "in runs   before\n" in cli("diagnose").out
    assert "in runs" not in cli("diagnose", "before").out


@pytest.mark.server
def test_run_ends_with_the_top_diagnosis():
    harness = (
        "import os, json, urllib.request as u\n"
        f"u.urlopen(os.environ['OPENAI_BASE_URL'] + '/chat/completions', {encoded(asking())!r})"
    )
    with ScriptedUpstream(lambda _, peer: peer.send(response(encoded(answering(TAGGED_CALL))))) as upstream:
        process = Process(
            "run",
            "--upstream",
            upstream.url,
            "--no-identify",
            "--run",
            "my run",
            "--",
            sys.executable,
            "-c",
            harness,
        )
        assert process.wait() == 0
    assert "The server's parser does not fit the model" in process.output
    assert process.output.endswith("turntap diagnose 'my run' --verify\n")


def test_a_failure_that_a_retry_hid_is_a_note(diagnosed):
    found = diagnosed(exchange(asking(), {"error": "oops"}, status=500), exchange(asking(), CALL))
    assert found == {"diagnoses": [], "notes": ["Retries hid failures in 1 turn: 1 server_error."]}


def test_calls_that_could_not_be_checked_are_noted(diagnosed):
    tool = {"type": "function", "function": {"name": "get_weather", "parameters": {"$ref": "#/gone"}}}
    found = diagnosed(exchange(asking(tools=[tool]), CALL), exchange(asking(user("And Rome?")), CALL))
    assert (found["diagnoses"], len(found["notes"])) == ([], 1)
    assert "1 turn were not checked" in found["notes"][0]


def test_a_refused_history_names_the_turn_whose_call_broke_it(diagnosed, turns):
    broken = tool_call('{"city": ', call_id="call_0123456789abcdef")
    refusal = {"message": "Assistant tool call function.arguments must be valid JSON.", "object": "error"}
    later = [asking(QUESTION, *call_and_result(broken), *[user("Go on.")] * n) for n in range(2)]
    found = diagnosed(
        exchange(asking(), answering(None, broken)), *(exchange(each, refusal, status=400) for each in later)
    )
    assert causes(found) == [("bad_history", "harness", 2), ("unparseable_arguments", "model", 1)]
    culprit = turns()[0]["id"]
    assert found["diagnoses"][0]["origin"] == culprit
    assert culprit[:10] in found["diagnoses"][0]["notes"][0]


def test_a_timeout_notes_how_long_the_other_replies_took(diagnosed):
    left = exchange(status=None, ending=Ending.CLIENT_LEFT, started=10, ended=12)
    [found] = diagnosed(left, exchange(asking(user("Oslo?")), CALL, started=20, ended=21.9))["diagnoses"]
    assert (found["cause"], found["notes"]) == (
        "client_timeout",
        ["The replies that did finish took up to 1.9 s."],
    )


def test_dropped_tools_outrank_a_bad_call_and_no_call_is_decided_by_arm():
    found = diagnose(
        [
            *(build.turn("malformed_call", findings=["tools_dropped"], arm="a") for _ in range(3)),
            *(build.turn("no_call", arm=arm) for arm in "bbc"),
            build.turn("native_call", arm="c"),
        ]
    )
    assert causes(found.record()) == [("tools_dropped", "stack", 3), ("no_call", "model", 2)]


@pytest.mark.parametrize(("parser", "cause"), [("none", "parser_flag_missing"), ("qwen", "parser_mismatch")])
def test_the_dialect_names_the_parser(parser, cause):
    left = {"tools_sent": True, "blame": Blame.STACK, "dialect": "qwen3_xml"}
    sglang = StackInfo(name="sglang", version="1.0.1", tool_parser=parser)
    seen = [build.turn("text_call", stack=sglang, **left) for _ in range(2)]
    [found] = diagnose(seen).record()["diagnoses"]
    assert (found["cause"], found["turns"]) == (cause, 2)
    assert "The model writes Qwen3 XML calls" in found["fix"]
    assert "--tool-call-parser qwen3_coder" in found["fix"]


def test_a_call_in_text_is_no_fault_where_a_channel_hands_it_back():
    hinted = build.turn("text_call", channel="hint", tools_sent=True, blame=Blame.STACK)
    assert not diagnose([hinted]).diagnoses


def test_stacks_stay_apart_and_an_unknown_one_joins_the_known_one_at_its_address():
    stacks = [StackInfo(), StackInfo(name="vllm"), StackInfo(), StackInfo(name="sglang")]
    found = diagnose(build.turn("rejection", cause="bad_request", stack=stack) for stack in stacks)
    assert [(each.fix_context.stack.name, each.turns) for each in found.diagnoses] == [
        ("vllm", 3),
        ("sglang", 1),
    ]


def test_the_context_asked_for_holds_the_longest_prompt(diagnosed):
    cut = answering("Hm.", tokens=(2048, 2), system_fingerprint="fp_ollama")
    [found] = diagnosed(*(exchange(asking(user("word " * n)), cut) for n in (5000, 20_000)))["diagnoses"]
    assert (found["cause"], found["guess"]) == ("prompt_truncated", True)
    assert "num_ctx 65536" in found["fix"]


def test_real_refusals_get_their_stack_s_flags(diagnosed):
    names = [
        name for name, case in BY_NAME.items() if "--enable-auto-tool-choice" in case["response"]["body"]
    ]
    found = diagnosed(*(exchange_of(BY_NAME[name]) for name in names))
    assert {each["cause"] for each in found["diagnoses"]} == {"parser_flag_missing"}
    assert all("--enable-auto-tool-choice --tool-call-parser" in each["fix"] for each in found["diagnoses"])


def test_the_whole_corpus_is_diagnosed_in_every_format(diagnosed, cli):
    found = diagnosed(*map(exchange_of, CASES))["diagnoses"]
    lesser = ("history_altered", "marker_leaked", "finish_reason_wrong", "max_tokens_ignored", "cache_broken")
    failed = [each for each in found if each["cause"] not in lesser or each["symptoms"]]
    assert found[: len(failed)] == sorted(failed, key=lambda each: -each["turns"])
    assert len({each["cause"] for each in found}) > 20
    assert max(map(len, cli("diagnose").out.splitlines())) <= 80
    assert cli("diagnose", "--format", "md").out.count("**Fix.**") == len(found)


def test_model_names_and_error_messages_are_escaped(diagnosed, cli):
    model = "a b'; touch x #<b>\x1b[2J"
    refusal = {"error": {"message": "registry.ollama.ai/<i>[x](y)\x1b[2J does not support tools"}}
    diagnosed(exchange(asking(model=model), refusal, status=400))
    shown, page = cli("diagnose").out, cli("diagnose", "--format", "markdown").out
    assert "\x1b" not in shown + page
    assert "<i>" not in page
    command = next(line for line in shown.replace("\\\n", "").splitlines() if "--modelfile" in line)
    assert shlex.split(command)[3] == model.replace("\x1b", r"\x1b")


def test_a_refusal_is_printed_with_its_headline_and_evidence(db, cli):
    refusal = {"error": {"message": "registry.ollama.ai/library/m does not support tools"}}
    [turn] = record(db, exchange(asking(), refusal, status=400), upstream="ollama")
    assert cli("diagnose").out.splitlines()[:6] == [
        "The server refuses tools for this model                              1 of 1 turn",
        "the stack's fault · tools_unsupported · m · Ollama",
        "",
        "  evidence  The server answered 400: registry.ollama.ai/library/m does not",
        "            support tools",
        f"  examples  {turn[:10]}",
    ]


@pytest.mark.parametrize(
    ("path", "options", "advice"),
    [
        ("/api/chat", {"num_ctx": 16384}, '"num_ctx": 32768'),
        ("/api/chat", {"num_ctx": "many"}, "OLLAMA_CONTEXT_LENGTH"),
        ("/v1/chat/completions", {"num_ctx": 16384}, "OLLAMA_CONTEXT_LENGTH"),  # which ignores `options`
    ],
)
def test_a_context_that_the_request_sets_is_raised_in_the_request(diagnosed, path, options, advice):
    overflow = {"error": "registry.ollama.ai/library/m: the input length exceeds the context length"}
    refused = exchange(asking() | {"options": options}, overflow, status=400, path=path)
    [found] = diagnosed(refused)["diagnoses"]
    assert (found["cause"], found["stack"]) == ("context_overflow", "ollama")
    assert advice in found["fix"]
    assert ("ollama create" in found["fix"]) == (advice == "OLLAMA_CONTEXT_LENGTH")
