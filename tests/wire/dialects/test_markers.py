"""Finding markers in a text without reading its calls."""

import pytest

from turntap.wire.dialects.markers import find_leaked_marker, find_possible_call


@pytest.mark.parametrize(
    ("text", "marker"),
    [
        ("Done.</tool_call>", "</tool_call>"),
        ("Sunny.<|im_end|>", "<|im_end|>"),
        ("Sunny.<｜end▁of▁sentence｜>", "<｜end▁of▁sentence｜>"),
        ("`a` then [TOOL_CALLS]", "[TOOL_CALLS]"),
        ("Paris\n</parameter>", "</parameter>"),
        ("They use `<tool_call>`.", None),
        ("```\n<|im_end|>\n```", None),
        ("<b>a</b> <| b, functools[0]", None),
    ],
)
def test_a_marker_outside_backticks_has_leaked(text, marker):
    assert find_leaked_marker(text) == marker


@pytest.mark.parametrize(
    ("safe", "held"),
    [
        ("It is sunny, and 3 < 4 [1] (see `a`).", ""),
        ("Hello\nthere, <b>you</b> are right", ""),
        ("Sure. ", "<tool_"),
        ("Sure. ", '{"name'),
        ("Sure.\n", "```json\n{"),
        ("Thought: look.\n", "Action: weather"),
        ("Sure.\n", "<weather>\n<city>"),
        ("Sure.\n", "weather(city="),
        ("Sure.\n", "weath"),
    ],
)
def test_a_possible_call_is_found_where_it_starts(safe, held):
    assert find_possible_call(safe + held) == (len(safe) if held else None)
