"""The fix that is chosen for a cause, by stack, version, dialect and channel."""

import shlex
from itertools import product

import pytest

from turntap.classify.catalogue import CATALOGUE, Blame, CallError, Cause, FindingCode
from turntap.classify.reasons import REASONS
from turntap.classify.stack_info import StackInfo
from turntap.stacks.fixes import FixContext, fix_text, server_fixes
from turntap.stacks.parsers.families import MODEL_FAMILIES
from turntap.stacks.registry import STACKS
from turntap.stacks.workarounds import workarounds
from turntap.wire.dialects.table import PARSERS

CAUSES = {*Cause, *FindingCode, *CallError, "malformed_call", "no_call"}
STACK_NAMES = (*STACKS, "unknown")


def all_steps(**fields):
    context = FixContext(**fields)
    return [*server_fixes(context), *workarounds(context)]


def fix(cause, name, *, model="m", dialect=None, api="chat", channel="native", blame=Blame.STACK, **facts):
    stack = StackInfo(name=name, **facts)
    known = {"model": model, "dialect": dialect, "api": api, "channel": channel}
    return fix_text(all_steps(cause=cause, blame=blame, stack=stack, **known))


def test_every_cause_has_a_fix_on_every_stack():
    assert set(CATALOGUE) == CAUSES
    for cause, stack, dialect, blame in product(CAUSES, STACK_NAMES, (None, "hermes", "react"), Blame):
        assert len(fix(cause, stack, dialect=dialect, blame=blame)) > 30
        assert len(CATALOGUE[cause].headline) <= 60


def test_the_stacks_name_only_known_causes_families_and_dialects():
    assert {dialect for family in MODEL_FAMILIES for dialect in family.dialects} <= set(PARSERS)
    for stack in STACKS.values():
        assert set(stack.fixes).union(*stack.fixes_by_situation.values()) <= {*CAUSES, *REASONS}
        if stack.parser:
            assert set(stack.parser.by_model_family) <= {family.name for family in MODEL_FAMILIES}


def test_model_and_upstream_names_are_shell_quoted():
    name = "{0} it's $(reboot); `x` \\n"
    for cause, stack in product(CAUSES, STACK_NAMES):
        steps = all_steps(
            cause=cause, blame=Blame.STACK, stack=StackInfo(name=stack), model=name, upstream=name
        )
        for command in (command for step in steps for command in step.commands):
            assert "reboot" not in command or any(word.startswith(name) for word in shlex.split(command))


@pytest.mark.parametrize(
    ("stack", "version", "known", "flags"),
    [
        (
            "vllm",
            "0.35.0",
            {"dialect": "llama3_json"},
            "--enable-auto-tool-choice --tool-call-parser llama3_json",
        ),
        ("sglang", "1.0.1", {"dialect": "llama3_json"}, "--tool-call-parser llama3"),
        ("sglang", "1.0.1", {"dialect": "glm45"}, "--tool-call-parser glm"),
        ("sglang", "0.5.9", {"dialect": "glm45"}, "--tool-call-parser glm45"),
        ("sglang", "0.5.9", {"dialect": "hermes"}, "--tool-call-parser qwen25"),
        ("sglang", "1.0.1", {"model": "Qwen/Qwen2.5-7B"}, "--tool-call-parser qwen"),
        ("sglang", "0.5.9", {"model": "Qwen/Qwen2.5-7B"}, "--tool-call-parser qwen25"),
        ("sglang", "1.0.1", {"model": "Qwen3-Coder-30B"}, "--tool-call-parser qwen3_coder"),
        ("sglang", "1.0.1", {"model": "Mixtral-8x7B"}, "--tool-call-parser mistral"),
        ("sglang", "1.0.1", {"model": "Qwen3-Coder", "dialect": "pythonic"}, "--tool-call-parser pythonic"),
        ("vllm", None, {"model": "mine"}, "--enable-auto-tool-choice --tool-call-parser hermes"),
    ],
)
def test_the_parser_fits_the_stack_and_its_version(stack, version, known, flags):
    words, command, *_ = fix("parser_flag_missing", stack, version=version, **known).splitlines()
    assert command.strip() == flags
    assert ("guess" in words) == ("dialect" not in known)


@pytest.mark.parametrize(
    ("cause", "stack", "facts", "words"),
    [
        ("parser_mismatch", "sglang", {"dialect": "hermes", "tool_parser": "hermes"}, "yet it missed"),
        ("parser_mismatch", "sglang", {"dialect": "granite3_1"}, "knows no parser of SGLang"),
        ("parser_mismatch", "unknown", {"dialect": "qwen3_xml"}, "--tool-call-parser qwen3_coder"),
        ("parser_mismatch", "sglang", {"model": "qwen3", "tool_parser": "qwen"}, "the model's card"),
        ("output_swallowed", "sglang", {}, "--verify"),
        ("parser_flag_missing", "vllm", {"takes_tools": False}, "--chat-template FILE"),
        ("parser_flag_missing", "sglang", {"dialect": "json_array", "tool_parser": "none"}, "parser auto"),
        ("parser_flag_missing", "llama.cpp", {}, "--jinja"),
        ("tools_dropped", "llama.cpp", {}, "--jinja --chat-template-file FILE"),
        ("tools_dropped", "sglang", {"tool_parser": "none"}, "--tool-call-parser"),
        ("tools_dropped", "sglang", {"api": "ollama_chat"}, "/v1/chat/completions"),
        ("tools_unsupported", "ollama", {}, ".Tools"),
        ("prompt_truncated", "ollama", {"context_size": 8192}, "OLLAMA_CONTEXT_LENGTH=16384"),
        ("context_overflow", "vllm", {"context_size": 6000}, "--max-model-len 16384"),
        ("bad_history", "sglang", {}, "`{}`"),
    ],
)
def test_a_fix_names_the_settings_of_the_stack_in_use(cause, stack, facts, words):
    assert words in fix(cause, stack, **facts)


def test_the_channel_in_use_is_not_recommended():
    assert "--channel constrained" in fix("malformed_call", "ollama", channel="text")
    assert "--channel" not in fix("malformed_call", "ollama", channel="constrained")


@pytest.mark.parametrize(
    ("slots", "commands"),
    [
        (1, ["--ctx-size 32768"]),
        (4, ["--ctx-size 131072 --parallel 4", "--ctx-size 32768 --parallel 1"]),
        (None, ["--ctx-size 32768 --parallel 1"]),
    ],
)
def test_llama_cpps_context_allows_for_its_slots(slots, commands):
    stack = StackInfo(name="llama.cpp", context_size=8192, slots=slots)
    steps = all_steps(cause="context_overflow", blame=Blame.HARNESS, stack=stack, tokens=9000)
    assert [command for step in steps for command in step.commands] == commands


@pytest.mark.parametrize(
    ("cause", "facts", "words"),
    [
        ("output_swallowed", {"tool_parser": "qwen3-coder"}, "built-in parser `qwen3-coder`"),
        ("parser_mismatch", {"tool_parser": "{0}", "prompt_source": "renderer"}, "built-in parser `{0}`"),
        ("parser_crash", {"tool_parser": "qwen3"}, "PARSER and RENDERER"),
        ("tools_unsupported", {"prompt_source": "renderer"}, "A RENDERER"),
        ("tools_unsupported", {"prompt_source": "jinja"}, "Jinja template in its GGUF"),
        ("output_swallowed", {"prompt_source": "jinja"}, "Jinja template in its GGUF"),
    ],
)
def test_ollamas_go_template_is_blamed_only_where_it_is_used(cause, facts, words):
    text = fix(cause, "ollama", **facts)
    assert words in text
    assert ".Tool" not in text


@pytest.mark.parametrize("channel", ["repair", "text"])
def test_the_raw_channel_is_next_where_a_built_in_parser_still_swallows_calls(channel):
    text = fix("output_swallowed", "ollama", tool_parser="qwen3", channel=channel)
    assert "--channel raw --template FILE" in text
    assert "--repair" not in text


def test_repair_is_offered_first_for_any_parser():
    assert "--repair" in fix("output_swallowed", "ollama", tool_parser="qwen3")
    assert "--repair" in fix("output_swallowed", "sglang", tool_parser="qwen")
    assert "--repair" not in fix("output_swallowed", "sglang", api="completions")


def test_a_sound_template_is_not_blamed_for_tools_that_an_api_skips():
    assert "plain function" in fix("tools_dropped", "llama.cpp", api="responses", takes_tools=True)
    assert "--chat-template-file" in fix("tools_dropped", "llama.cpp", api="responses", takes_tools=False)


def test_a_crash_on_ollama_shows_a_built_in_parser_without_a_look_up():
    assert "--channel raw" in fix("parser_crash", "ollama", channel="repair")
    assert "--channel raw" in fix("parser_crash", "unknown", channel="repair")
    assert "--channel raw" not in fix("parser_crash", "ollama", channel="repair", prompt_source="jinja")
    assert "--channel raw" not in fix("parser_crash", "vllm", channel="repair")
