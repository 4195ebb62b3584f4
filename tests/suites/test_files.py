"""Reading suites in our own format and in BFCL's, and sampling their cases."""

import json
from collections import Counter

import pytest

from tests.support.pupil import write_lines
from tests.support.replies import WEATHER, user
from turntap.errors import InputError
from turntap.suites.case import choose_cases, suite_hash
from turntap.suites.files import read_suite

CALL = {"name": "get_weather", "arguments": {"city": "Tromsø"}}
CASE = {"id": "a", "prompt": "Weather in Tromsø?", "expect": [CALL]}
ENTRIES = [{"tools": [WEATHER]}, CASE, {"id": "b", "prompt": "Hi", "tools": ["get_weather"], "expect": []}]
SCHEMA = {
    "type": "dict",
    "properties": {"at": {"type": "tuple", "items": {"type": "float"}}, "x": {"type": "any"}},
}


def question(name):
    return {
        "id": name,
        "question": [[user("Where?")]],
        "function": [{"name": "geo.find", "parameters": SCHEMA}],
    }


def expecting(**arguments):
    return CASE | {"expect": [CALL | {"arguments": arguments}]}


def test_the_starter_suite_has_every_category():
    counts = Counter(case.category for case in read_suite("starter").cases)
    assert (counts.total() >= 30, len(counts), min(counts.values()) >= 3) == (True, 7, True)


def test_the_suite_hash_follows_the_content_and_not_the_file_layout(tmp_path):
    plain = read_suite(write_lines(tmp_path / "a.jsonl", *ENTRIES)).cases
    assert [(case.id, case.category) for case in plain] == [("a", "simple"), ("b", "irrelevance")]
    lines = "\r\n\r\n".join(json.dumps(entry, ensure_ascii=False) for entry in ENTRIES)
    for text in (lines, json.dumps(ENTRIES, indent=2)):
        (tmp_path / "b.json").write_bytes(text.encode("utf-8-sig"))
        assert suite_hash(read_suite(tmp_path / "b.json").cases[::-1]) == suite_hash(plain)
    edited = write_lines(tmp_path / "c.jsonl", ENTRIES[0], expecting(city="Oslo"), ENTRIES[2])
    assert suite_hash(read_suite(edited).cases) != suite_hash(plain)


@pytest.mark.parametrize(
    ("bad", "message"),
    [
        (7, "not a JSON object"),
        (ENTRIES[2], "same id"),
        ({"prompt": "Hi"}, "no `expect`"),
        ({"expect": []}, "asks nothing"),
        (CASE | {"expected": []}, "`expected` is not a field"),
        (CASE | {"expect": [{"arguments": {}}]}, "`expect.0.name` is wrong"),
        (CASE | {"expect": [{"name": "other"}]}, "not one of its tools"),
        (CASE | {"tools": ["other"]}, "No tool other is defined"),
        (CASE | {"tools": [{}]}, "tool 1 is not a definition"),
        (CASE | {"messages": [{"content": "Hi"}]}, "`role`"),
        (CASE | {"turns": [{"prompt": "Hi", "expect": []}]}, "Move that into `turns`"),
        (expecting(city="Oslo", dys={"$optional": 1}), "extra_arg"),
        (expecting(city={"$optional": "Oslo"}), "missing_required_arg"),
        (expecting(city={"$one_of": []}), "holds no list"),
        (expecting(city=json.loads("[" * 50 + "]" * 50)), "limit of 32 levels"),
        (CASE | {"labels": {"x": json.loads("[" * 300 + "]" * 300)}}, "nested deeper"),
    ],
)
def test_a_bad_case_is_named_by_file_and_line(tmp_path, bad, message):
    path = tmp_path / "s.json"
    for layout in ("{}\n\n{}\n{}\n", "[\n{},\n{},\n{}]"):
        path.write_text(layout.format(*map(json.dumps, (ENTRIES[0], ENTRIES[2], bad))))
        with pytest.raises(InputError, match=r"s\.json, line 4\b") as caught:
            read_suite(path)
        assert message in str(caught.value)


def test_the_bfcl_folder_is_read_as_it_is_shipped(tmp_path):
    simple = write_lines(tmp_path / "BFCL_v4_live_simple.json", question("live_simple_1-0-0"))
    java = write_lines(tmp_path / "BFCL_v4_simple_java.json", question("simple_java_0"))
    write_lines(tmp_path / "BFCL_v4_irrelevance.json", question("irrelevance_0"))
    write_lines(tmp_path / "BFCL_v4_live_relevance.json", question("live_relevance_0-0-0"))
    write_lines(tmp_path / "renamed.json", question("multi_turn_base_0"))
    with pytest.raises(InputError, match=r"Put them in .*possible_answer"):
        read_suite(simple)
    answer = {"id": "live_simple_1-0-0", "ground_truth": [{"geo.find": {"x": ["a", ""]}}]}
    answers = write_lines(tmp_path / "possible_answer" / simple.name, answer)

    cases, skipped = read_suite(tmp_path)
    assert [(case.category, case.expected and len(case.expected)) for case in cases] == [
        ("irrelevance", []),
        ("live_relevance", None),
        ("live_simple", 1),
    ]
    assert skipped == ["simple_java", "multi_turn_base"]
    assert cases[0].tools[0].parameters == {
        "type": "object",
        "properties": {"at": {"type": "array", "items": {"type": "number"}}, "x": {"type": "string"}},
    }
    for path, message in ((java, "cannot be scored"), (answers, "one of BFCL's answers")):
        with pytest.raises(InputError, match=message):
            read_suite(path)
    write_lines(answers, answer, {"id": "x", "ground_truth": [{"f": {"x": 1}}]})
    with pytest.raises(InputError, match=r"possible_answer/.*line 2, case x: It is not an answer"):
        read_suite(simple)


def test_a_sample_is_even_and_seeded_and_includes_a_smaller_one():
    cases = read_suite("starter").cases
    small, large = choose_cases(cases, sample=7), choose_cases(cases, sample=14)
    assert set(Counter(case.category for case in large).values()) == {2}
    assert all(case in large for case in small)
    assert choose_cases(cases, sample=7) == small != choose_cases(cases, sample=7, seed=1)
    with pytest.raises(InputError, match=r"no category simpel\. Name one of: simple, multiple"):
        choose_cases(cases, ["simpel"])
