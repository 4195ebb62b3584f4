"""No entry in the catalogue lacks a part: each has a detector, and can be diagnosed."""

import re
from pathlib import Path

import pytest

from tests.support import turns as build
from tests.support.analysis import diagnose
from turntap.classify import episode
from turntap.classify.catalogue import CATALOGUE, CallError, Cause, FindingCode, FindingEntry, Rank
from turntap.classify.turn.findings import DETECTORS
from turntap.classify.verdict import Finding
from turntap.wire.types import ToolCall


def test_a_code_is_its_member_s_name_and_has_one_entry():
    for enum in (Cause, FindingCode, CallError):
        for name, member in enum.__members__.items():
            assert member == name.lower()
            assert CATALOGUE[member] is member.entry


def test_every_finding_has_a_rank():
    assert [code for code in FindingCode if not isinstance(code.entry, FindingEntry)] == []


def test_every_finding_has_a_detector():
    source = "".join(path.read_text() for path in Path(episode.__file__).parent.glob("*.py"))
    across_turns = {
        FindingCode[name] for name in re.findall(r"Finding(?:\.new)?\(\s*FindingCode\.(\w+)", source)
    }
    assert {*DETECTORS, *across_turns} == set(FindingCode)


def test_every_cause_and_call_error_has_a_detector():
    package = Path(episode.__file__).parents[2]
    files = [*(package / "classify").rglob("*.py"), *(package / "channels").glob("*.py")]
    files += (package / "proxy").glob("*.py")  # the proxy's own refusals
    source = "".join(path.read_text() for path in files if path.name != "catalogue.py")
    names = [f"{enum.__name__}.{member.name}" for enum in (Cause, CallError) for member in enum]
    # Found as findings.
    names = [name for name in names if name.partition(".")[2] not in FindingCode.__members__]
    assert [name for name in names if not re.search(rf"\b{name}\b", source)] == []


def turn_showing(code):
    if code in list(FindingCode):
        turn = build.turn("native_call")
        turn.findings = [Finding.new(FindingCode(code), "Seen.")]
        return turn
    if code in list(CallError):
        return build.turn("native_call", valid=False, calls=[ToolCall("f", {}, errors=(code,))])
    if code in list(Cause):
        return build.turn("rejection", cause=code, blame=None)
    return build.turn(code)


NOTES = [code for code in FindingCode if code.entry.rank is Rank.NOTE]


@pytest.mark.parametrize("code", NOTES)
def test_a_finding_that_fails_no_turn_is_a_note(code):
    note = f"{code.entry.headline}, in 1 turn. Seen."
    assert diagnose([turn_showing(code)]).record() == {"diagnoses": [], "notes": [note]}


@pytest.mark.parametrize("code", [code for code in CATALOGUE if code not in NOTES])
def test_every_entry_can_be_diagnosed(code):
    # Once is healthy.
    turns = [turn_showing(code) for _ in range(2 if code == FindingCode.CACHE_BROKEN else 1)]
    [found] = diagnose(turns).record()["diagnoses"]
    entry = CATALOGUE[code]
    assert (found["cause"], found["blame"], found["headline"]) == (code, entry.blame, entry.headline)
    assert found["fix"]
