"""Numbers that a float would round keep their digits from reading to writing."""

import copy
import json
import pickle
from decimal import Decimal

import orjson
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from turntap.wire.dialects.reader import read_text_calls
from turntap.wire.events import read_events
from turntap.wire.exact_numbers import may_hold_exact_number, write_spaced_json
from turntap.wire.json_values import make_writable, parse_json
from turntap.wire.tools import arguments_text

EXACT = [
    "25000000000000000001",
    "100000000000000000000",
    "-9223372036854775809",
    "7" * 5000,
    "0.1234567890123456789",
    "9007199254740993.0",
    "1.00000000000000000001e-5",
]


@pytest.mark.parametrize("literal", [*EXACT, "1e999"], ids=lambda literal: literal[:25])
@pytest.mark.parametrize("beside", ["é", "\\ud83d"])
def test_a_number_is_written_as_it_was_read(literal, beside):
    text = f'{{"a": "{beside}", "n": [{literal}]}}'
    (event,) = read_events(f"data: {text}\n\n".encode())
    for value in map(make_writable, (parse_json(text), parse_json(text.encode()), event)):
        for each in (value, copy.deepcopy(value), pickle.loads(pickle.dumps(value))):
            assert orjson.dumps(each).decode().endswith(f'"n":[{literal}]}}')
        assert write_spaced_json(value).endswith(f'"n": [{literal}]}}')


@pytest.mark.parametrize("literal", EXACT, ids=lambda literal: literal[:25])
@pytest.mark.parametrize(
    "form",
    [
        '<tool_call>{"name": "pay", "arguments": {"wei": N}}</tool_call>',
        "<tool_call>{'name': 'pay', 'arguments': {'wei': N,}}</tool_call>",
        '{"name": "pay", "arguments": "{\\"wei\\": N}"}',
        "<function=pay>\n<parameter=wei>\nN\n</parameter>\n</function>",
        "[pay(wei=N)]",
        "<|tool_call>call:pay{wei:N}<tool_call|>",
    ],
)
def test_a_text_call_keeps_its_digits(form, literal):
    (call,) = read_text_calls(
        form.replace("N", literal), {"pay": {"properties": {"wei": {"type": "number"}}}}
    ).calls
    assert arguments_text(call) == f'{{"wei": {literal}}}'


@settings(derandomize=True, database=None, deadline=None)
@given(st.from_regex(r"-?[1-9][0-9]{0,24}(\.[0-9]{1,24})?(e-?[0-9])?", fullmatch=True), st.integers(0, 4))
def test_no_number_changes_its_value_wherever_it_stands(literal, offset):
    written = orjson.dumps(parse_json(" " * offset + literal))
    assert Decimal(written.decode()) == Decimal(literal)


def test_ordinary_json_takes_the_fast_way():
    numbers = [2**64 - 1, -(2**63), 0.1 + 0.2, -1.2345678901234567e-08, 1767052800123456789]
    text = json.dumps({"numbers": numbers, "id": "1" * 30, "log": "at 3.14159265358979323846 it ends"})
    assert not may_hold_exact_number(text)
    assert list(map(type, parse_json(text)["numbers"])) == list(map(type, numbers))
