import shlex
from itertools import product

import pytest

from turntap.classify.causes import Cause
from turntap.classify.stack_info import StackInfo
from turntap.classify.turn.validation import CallError
from turntap.classify.verdict import Blame, FindingCode
from turntap.stacks.fixes import Case, fix_for, fix_text, headline_of
from turntap.stacks.fixes.general import GENERAL
from turntap.stacks.fixes.parsers import FAMILIES
from turntap.stacks.fixes.specific import BY_BLAME, BY_STACK
from turntap.wire.dialects import PARSERS

CAUSES = {*Cause, *FindingCode, *CallError, "malformed_call", "no_call"}
STACKS = ("ollama", "llama.cpp", "vllm", "sglang", "unknown")


def fix(cause, name, *, model="m", dialect=None, api="chat", channel="native", **facts):
    stack = StackInfo(name=name, **facts)
    known = {"model": model, "dialect": dialect, "api": api, "channel": channel}
    return fix_text(fix_for(Case(cause=cause, blame=Blame.STACK, stack=stack, **known)))


def test_every_cause_has_a_fix_on_every_stack_and_no_row_is_idle():
    assert set(GENERAL) == CAUSES >= {cause for cause, _ in [*BY_STACK, *BY_BLAME]}
    assert {family.dialect for family in FAMILIES} <= set(PARSERS)
    for cause, stack, dialect in product(CAUSES, STACKS, (None, "hermes", "react")):
        assert len(fix(cause, stack, dialect=dialect)) > 30
        assert len(headline_of(cause)) <= 60


def test_names_are_one_word_to_a_shell():
    name = "{0} it's $(reboot); `x` \\n"
    for cause, stack in product(CAUSES, STACKS):
        case = Case(cause=cause, blame=Blame.STACK, stack=StackInfo(name=stack), model=name, upstream=name)
        for command in (command for step in fix_for(case) for command in step.commands):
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
        ("parser_flag_missing", "sglang", {"dialect": "json_array", "tool_parser": "none"}, "a guess"),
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
def test_a_fix_is_the_stack_s_own(cause, stack, facts, words):
    assert words in fix(cause, stack, **facts)


def test_the_channel_in_use_is_not_recommended():
    assert "--channel constrained" in fix("malformed_call", "ollama", channel="text")
    assert "--channel" not in fix("malformed_call", "ollama", channel="constrained")
