"""Differences in sampling settings between the sides of a comparison."""

from dataclasses import replace

import pytest

from tests.support.recordings import record, spool
from tests.support.replies import answering, asking, encoded, exchange, user
from turntap.analysis.compare import sampling
from turntap.store.recorder import new_id


def asked(*settings, **fields):
    requests = (asking(user(f"Hello {number}."), **each) for number, each in enumerate(settings))
    return [exchange(request, answering("Hello."), **fields) for request in requests]


def compared(cli, db, a, b):
    record(db, *a, run="a")
    record(db, *b, run="b")
    [comparison] = cli("compare", "a", "b", "--format", "json").json["comparisons"]
    return comparison


def test_a_setting_that_differs_is_shown_and_one_that_is_only_spelt_differently_is_not(cli, db):
    a = asked({"temperature": 0, "top_p": 1, "max_tokens": 9})
    b = asked({"temperature": 0.7, "top_p": 1.0, "max_completion_tokens": 9, "top_k": 40})
    assert compared(cli, db, a, b)["differences"] == {
        "temperature": {"a": "0", "b": "0.7"},
        "top_k": {"a": "not set", "b": "40"},
    }
    out = " ".join(cli("compare", "a", "b").out.split())
    assert "temperature 0 → 0.7 top_k not set → 40" in out
    assert "were read from" not in out
    assert "| temperature | 0 | 0.7 |" in " ".join(cli("compare", "a", "b", "--format", "md").out.split())


def test_the_settings_are_those_that_the_stack_got(cli, db):
    sent = {"model": "m", "prompt": "Hello.", "raw": True, "options": {"temperature": 0, "num_predict": 64}}
    rewritten = asked({"temperature": 0}, channel="raw", sent_path="/api/generate", sent_body=encoded(sent))
    differences = compared(cli, db, asked({"temperature": 0}), rewritten)["differences"]
    assert differences["max_tokens"] == {"a": "not set", "b": "64"}
    assert (differences["api"]["a"], "temperature" in differences) == ("chat", False)


def test_settings_that_vary_are_summed_up_and_odd_ones_stay_text(cli, db):
    a = asked(*({"seed": number, "top_p": 0.5 if number else None} for number in range(6)))
    b = asked({"seed": 2, "temperature": {"a": ["\x1b[2J"]}}, {"seed": 10, "temperature": "[red]" * 900})
    found = compared(cli, db, a, b)
    assert found["differences"]["seed"] == {"a": "6 values from 0 to 5", "b": "2, 10"}
    assert found["a"]["sampling"]["top_p"] == "0.5, not set"
    out = cli("compare", "a", "b").out
    assert ("\x1b" in out, "[red]" in out, len(out) < 3000) == (False, True, True)


def test_a_request_that_cannot_be_read_is_not_taken_for_one_with_no_settings(cli, db):
    found = compared(cli, db, asked({"temperature": 0}), [exchange(b"{", {"error": "bad"}, status=400)])
    assert (found["b"]["sampling"], "temperature" in found["differences"]) == ({}, False)


@pytest.mark.parametrize(("limit", "value", "read"), [("_MAX_TURNS_READ", 3, 3), ("_MAX_BYTES_READ", 1, 1)])
def test_a_sample_of_a_long_run_is_of_pairs_and_is_said_to_be_one(cli, db, monkeypatch, limit, value, read):
    monkeypatch.setattr(sampling, limit, value)
    sources = asked(*({"seed": number} for number in range(20)))
    record(db, *sources, run="a")
    replays = [
        replace(
            each, id=new_id(), run="b", arm="b/m/native", source_turn=each.id, started=2e9 - number, ended=2e9
        )
        for number, each in enumerate(sources)
    ]
    spool(db, replays, b="replay")
    [found] = cli("compare", "a", "b", "--format", "json").json["comparisons"]
    assert (found["differences"], found["a"]["sampling_turns"]) == ({}, read)
    assert f"read from {read} of A's 20 turns" in cli("compare", "a", "b").out


@pytest.mark.parametrize(
    ("a", "b", "is_warned"),
    [
        ({}, {"model": "n"}, True),
        ({}, {}, False),
        ({"temperature": 0}, {"model": "n", "temperature": 0}, False),
    ],
)
def test_a_temperature_left_to_two_different_defaults_is_warned_of(cli, db, a, b, is_warned):
    codes = [each["code"] for each in compared(cli, db, asked(a), asked(b))["warnings"]]
    assert ("default_sampling" in codes) == is_warned


def test_two_samples_of_the_same_seeds_are_no_difference(cli, db, monkeypatch):
    monkeypatch.setattr(sampling, "_MAX_TURNS_READ", 6)
    a, b = (asked(*({"seed": number} for number in numbers)) for numbers in (range(20), range(19, -1, -1)))
    found = compared(cli, db, a, b)
    assert (found["differences"], found["b"]["sampling"]["seed"]) == ({}, "many values")
