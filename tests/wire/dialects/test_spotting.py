import pytest

from turntap.wire.dialects import first_opener, leaked_marker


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
def test_leaked_marker(text, marker):
    assert leaked_marker(text) == marker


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
def test_first_opener(safe, held):
    assert first_opener(safe + held) == (len(safe) if held else None)
