"""Fixes name the settings of the agent that sent the request."""

import json

import pytest

from tests.support.replies import asking, exchange, user
from turntap.analysis.diagnosis.harness_fixes import harness_fixes
from turntap.classify.catalogue import Blame, Cause
from turntap.classify.stack_info import StackInfo
from turntap.stacks.fixes import FixContext, fix_text
from turntap.wire.parsed_exchange import parse_exchange


def fix(cause, user_agent, size=65536, *, notes=(), model="m", **fields):
    sent = exchange(
        asking(user("Hi"), **fields), request_headers=[("User-Agent", user_agent)], notes=dict(notes)
    )
    context = FixContext(cause=cause, blame=Blame.HARNESS, stack=StackInfo(context_size=size), model=model)
    return fix_text(harness_fixes(context, parse_exchange(sent)))


@pytest.mark.parametrize(
    ("cause", "user_agent", "expected"),
    [
        (
            Cause.CONTEXT_OVERFLOW,
            "claude-cli/2",
            "MAX_CONTEXT_TOKENS=65536 CLAUDE_CODE_MAX_OUTPUT_TOKENS=16384",
        ),
        (Cause.CONTEXT_OVERFLOW, "codex_exec/0", "model_context_window = 65536"),
        (Cause.CUT_BY_MAX_TOKENS, "QwenCode/0", "QWEN_CODE_MAX_OUTPUT_TOKENS=8192"),
        (Cause.UNKNOWN_MODEL, "opencode/1", "--model MODEL -- opencode"),
        (Cause.UNAUTHORIZED, "codex_exec/0", "--api-key-env NAME -- codex"),
    ],
)
def test_a_fix_names_the_agents_setting(cause, user_agent, expected):
    assert expected in fix(cause, user_agent, max_tokens=4096)
    assert fix(cause, "curl/8", max_tokens=4096) == ""


def test_a_models_name_stays_text_in_a_setting():
    setting = fix(Cause.CONTEXT_OVERFLOW, "opencode/1", model='a"{b}').splitlines()[-1]
    models = json.loads(f"{{{setting}}}")["provider"]["turntap"]["models"]
    assert models == {'a"{b}': {"limit": {"context": 65536, "output": 16384}}}


def test_no_setting_is_named_where_it_would_not_help():
    assert fix(Cause.CONTEXT_OVERFLOW, "claude-cli/2", 8192) == ""
    assert fix(Cause.CONTEXT_OVERFLOW, "claude-cli/2", notes={"command": "1"}) == ""
    assert fix(Cause.CUT_BY_MAX_TOKENS, "claude-cli/2", 8192, max_tokens=4096) == ""
    assert fix(Cause.CUT_BY_MAX_TOKENS, "QwenCode/0", 12288, max_tokens=4000) == ""
