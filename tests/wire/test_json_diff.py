"""Every difference between two JSON values, and the changed places within two texts."""

import random

import pytest

from tests.support.replies import user
from turntap.wire.json_diff import find_differences, find_text_changes
from turntap.wire.types import format_path


def listed(before, after):
    return [(format_path(each.path), each.kind) for each in find_differences(before, after)]


def test_a_dropped_message_is_one_difference():
    a, b, c, d, e = map(user, "abcde")
    assert listed({"messages": [a, b, c, d], "seed": 1}, {"messages": [a, c, e], "seed": 2}) == [
        ("messages[1]", "removed"),
        ("messages[2].content", "changed"),
        ("seed", "changed"),
    ]


def test_a_long_history_that_slides_is_lined_up():
    history = [user(str(number)) for number in range(4001)]
    assert listed(history[:-1], history[1:]) == [("[0]", "removed"), ("[3999]", "added")]


def test_every_difference_within_one_tool_is_found():
    before = {"name": "read", "description": "Reads.", "parameters": {"pattern": "a", "enum": [1, 2]}}
    after = {"name": "read", "description": "Shows.", "parameters": {"enum": [1, 2, 3]}}
    assert listed([before], [after]) == [
        ("[0].description", "changed"),
        ("[0].parameters.pattern", "removed"),
        ("[0].parameters.enum[2]", "added"),
    ]


def test_an_edited_message_is_not_compared_with_one_of_another_role():
    system = {"role": "system", "content": "Tools."}
    assert listed([user("a")], [system, user("b")]) == [("[0]", "added"), ("[1].content", "changed")]


@pytest.mark.parametrize(("before", "after"), [(1, True), (1, 1.0), (0, None), ("3", 3), ([], {})])
def test_a_change_of_type_is_a_difference(before, after):
    assert listed({"a": [before]}, {"a": [after]}) == [("a[0]", "changed")]


def test_the_order_of_keys_matters_below_the_top_level():
    assert listed({"a": 1, "b": 2}, {"b": 2, "a": 1}) == []
    assert listed({"tools": [{"a": 1, "b": 2}]}, {"tools": [{"b": 2, "a": 1}]}) == [("tools[0]", "reordered")]


def test_a_text_has_a_range_for_each_change():
    before = "It is 09:30.\n" + "Be brief, and kind.\n" * 5 + "You are in /a."
    after = before.replace("09:30", "09:41").replace("/a", "/b")
    found = find_text_changes(before, after)
    assert [(before[a:b], after[c:d]) for a, b, c, d in found] == [("30", "41"), ("a", "b")]


@pytest.mark.parametrize("size", [12, 9000])  # the second has too many phrases to line up
def test_the_ranges_turn_one_text_into_the_other(size):
    chance = random.Random(size)
    for _ in range(3600 // size + 1):
        before, after = (
            "".join(chance.choices("ab,\n\\n\r", k=chance.randint(size - 12, size) * 2)) for _ in "12"
        )
        built = before
        for start, end, new_start, new_end in reversed(find_text_changes(before, after)):
            built = built[:start] + after[new_start:new_end] + built[end:]
        assert built == after
