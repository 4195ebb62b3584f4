"""`ArgumentScanner` finds the same strings as a JSON parser, wherever the text is cut."""

import json

import pytest

from turntap.channels.repair.reply_arguments import ArgumentScanner

ARGUMENTS = {"a": 'x\\"{[,', 'é"\\': [1, "", {"b": [[], "}"], "c": {}}, "\\"], "": "3"}


@pytest.mark.parametrize("step", [1, 2, 3, 5, 999])
def test_each_string_is_found_with_its_path(step):
    text, scanner, paths = json.dumps(ARGUMENTS, indent=1), ArgumentScanner(), []
    for start in range(0, len(text), step):
        assert not scanner.is_closed
        paths += scanner.feed(text[start : start + step])
    assert paths == [("a",), ('é"\\', 1), ('é"\\', 2, "b", 1), ('é"\\', 3), ("",)]
    assert scanner.is_closed
