"""The cases of a sweep: their distractors, sizes, positions and padding."""

import re
from collections import defaultdict
from dataclasses import replace
from itertools import pairwise

import jsonschema_rs
import pytest

from tests.support.oracle import CASES
from turntap.errors import InputError
from turntap.replay.tasks.sweep.catalogues import SweepSettings, expand_cases
from turntap.replay.tasks.sweep.distractors import generate_distractors
from turntap.suites.case import suite_hash


def swept(cases=CASES[:3], **settings):
    return expand_cases(cases, SweepSettings(**{"repeat": 1} | settings))


def names(case):
    return [tool.name for tool in case.tools]


def wrong_names(case):
    return [name for name in names(case) if name != case.expected[0].name]


@pytest.mark.parametrize("seed", "012")
def test_distractors_are_distinct_and_well_formed(seed):
    tools = [each.tool for each in generate_distractors(seed)]
    assert len({tool.name for tool in tools}) == len({tool.description for tool in tools}) == 500
    for tool in tools:
        assert re.fullmatch(r"[a-z_]{5,40}", tool.name) and "{" not in tool.description
        assert tool.parameters["properties"]
        jsonschema_rs.meta.validate(tool.parameters)


def test_the_built_in_cases_share_no_topic_with_any_distractor():
    assert {len(case.tools) for case in swept(CASES, sizes=501)} == {501}


def test_a_case_is_not_given_tools_on_its_own_topic():
    billing = replace(CASES[0], messages=[{"role": "user", "content": "Which bills are open?"}])
    assert not [name for name in names(*swept([billing], sizes=491)) if "invoice" in name]
    with pytest.raises(InputError, match="only 491 tools"):
        swept([billing], sizes=492)


def test_sizes_nest_and_each_case_and_draw_has_its_own_distractors():
    draws = defaultdict(list)
    for case in swept(repeat=2):
        draws[case.id, case.labels["sweep"]["draw"]].append(case)
    for draw in draws.values():
        assert [len(set(names(case))) for case in draw] == list(range(5, 46, 5))
        assert all(wrong_names(b)[: len(a.tools) - 1] == wrong_names(a) for a, b in pairwise(draw))
    assert len({tuple(wrong_names(draw[0])) for draw in draws.values()}) == 6


def test_the_seed_alone_decides_a_request():
    assert suite_hash(swept()) == suite_hash(swept()) != suite_hash(swept(seed=1))
    assert {case.digest for case in swept(CASES[:1], sizes=10)} < {case.digest for case in swept()}


@pytest.mark.parametrize(("position", "index"), [("first", 0), ("middle", 4), ("last", 8)])
def test_position_decides_where_the_right_tool_is_listed(position, index):
    assert {names(case).index(case.expected[0].name) for case in swept(sizes=9, position=position)} == {index}


def test_a_random_position_reaches_both_ends():
    indexes = {names(case).index(case.expected[0].name) for case in swept(CASES, sizes=5, repeat=3)}
    assert indexes == set(range(5))


def test_padding_reaches_every_tool_so_the_right_one_does_not_stand_out():
    for case in swept(sizes=200, name_length=64, description_length=500):
        assert case.expected[0].name in names(case) and len(set(names(case))) == 200
        assert all(54 <= len(tool.name) <= 64 and 430 <= len(tool.description) <= 500 for tool in case.tools)


def test_with_a_shared_prefix_a_server_reads_each_distractor_once():
    cases = swept(CASES, position="last", reuse_prefix=True)
    cached, read = [], 0
    for listed in map(names, cases):
        common = next(
            (n for n, (a, b) in enumerate(zip(cached, listed, strict=False)) if a != b), len(cached)
        )
        cached, read = listed, read + len(listed) - common
    assert read == 44 + len(cases)
