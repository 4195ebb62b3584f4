"""Reading BFCL's multi-turn cases, and deciding them on simulators."""

import decimal
import json
import shutil
import sys

import pytest

from tests.support.bfcl import DATA, STAND_IN, bfcl_installed
from tests.support.pupil import write_lines
from turntap.errors import InputError
from turntap.suites.case import ExpectedCall, Scenario, suite_hash
from turntap.suites.files import load_cases, read_suite
from turntap.suites.simulation import Simulators, check_rounds
from turntap.wire.types import ToolCall

BASE = "BFCL_v4_multi_turn_base.json"
READ, CLOSE = ToolCall("read_ticket", {"number": 1}), ToolCall("close_ticket", {"number": 1})
CUBE = ToolCall("power", {"base": 2, "exponent": 3})


@pytest.fixture
def cases():
    with bfcl_installed():
        yield {
            case.category.removeprefix("multi_turn_"): case for case in load_cases(DATA, ["multi_turn"]).cases
        }


def check(case, *made):
    failure = check_rounds(case.scenario, [each.expected for each in case.rounds], made)
    return failure and (failure.round, *failure.mismatch)


def test_a_folder_is_read_without_the_package_unless_multi_turn_is_asked_for():
    with bfcl_installed():
        suite = load_cases(DATA)
        assert "bfcl_eval" not in sys.modules
    assert [case.id for case in suite.cases] == ["simple_python_0"]
    assert "--category single_turn --category multi_turn" in suite.describe_skipped()
    for spec, categories in ((DATA, ["multi_turn_base"]), (DATA / BASE, []), ("bfcl-eval", [])):
        with pytest.raises(InputError, match=r"not installed. Run `pip install --no-deps bfcl-eval"):
            load_cases(spec, categories)


def test_a_package_that_lacks_a_dependency_is_named(tmp_path):
    shutil.copytree(STAND_IN, tmp_path, dirs_exist_ok=True, ignore=shutil.ignore_patterns("__pycache__"))
    (tmp_path / "bfcl_eval/simulators.py").write_text("import no_such_module")
    with (
        bfcl_installed(tmp_path),
        pytest.raises(InputError, match=r"cannot be used .*no_such_module.*pip install"),
    ):
        read_suite(DATA / BASE)


@pytest.mark.parametrize(
    ("categories", "ids", "count"),
    [
        (["single_turn", "multi_turn"], [], 4),
        (["non_live"], [], 1),
        (["multi_turn_base"], [], 1),
        ([], ["multi_turn_miss_func_0"], 1),
        (["simple_python"], ["multi_turn_base_0"], 2),
    ],
)
def test_cases_are_chosen_by_category_group_and_id(cases, categories, ids, count):
    assert len(load_cases("bfcl-eval", categories, ids).cases) == count


def test_an_unknown_category_or_id_is_refused(cases):
    with pytest.raises(InputError, match=r"no category live. Name one of: simple_python, multi_turn_base"):
        load_cases(DATA, ["live"])
    with pytest.raises(InputError, match="no case multi_turn_base_7"):
        load_cases(DATA, ids=["multi_turn_base_7"])
    with pytest.raises(InputError, match="no category single_turn"):
        load_cases("starter", ["single_turn"])


def test_unnamed_arguments_of_an_answer_get_their_names(cases):
    assert cases["base"].rounds[1].expected == [ExpectedCall("power", {"base": 2, "exponent": 3})]


def test_files_saved_by_an_editor_give_the_same_cases(cases, tmp_path):
    for path in DATA.rglob("*.json"):
        copy = tmp_path / path.relative_to(DATA)
        copy.parent.mkdir(exist_ok=True)
        copy.write_bytes(b"\xef\xbb\xbf" + path.read_bytes().replace(b"\n", b"\r\n") + b"\r\n")
    assert suite_hash(load_cases(tmp_path, ["multi_turn"]).cases) == suite_hash(cases.values())


@pytest.mark.parametrize(
    ("change", "call", "message"),
    [
        ({"involved_classes": ["WebSearchAPI"]}, "power(2, 3)", "not a list of simulators"),
        ({"initial_config": []}, "power(2, 3)", "not an object"),
        ({"initial_config": {"TicketAPI": 5}}, "power(2, 3)", "TicketAPI cannot load the case"),
        ({"missed_function": {"5": ["power"]}}, "power(2, 3)", "by a later turn"),
        ({"question": []}, "power(2, 3)", "not a list of 2 turns"),
        ({}, "power(2, 1 + 2)", "not a call with plain values"),
        ({}, "power(2, len('abc'))", "not a call with plain values"),
        ({}, "power(2, 3", "not a call with plain values"),
        ({}, "power(2, {3})", "a value that JSON lacks"),
        ({}, "power(2, 3, 4)", "too many arguments"),
        ({}, "_load_scenario({})", "no tool of its simulators"),
        ({}, 5, "not an answer"),
    ],
)
def test_a_bad_entry_is_named_by_file_and_line(cases, tmp_path, change, call, message):
    path = write_lines(tmp_path / BASE, json.loads((DATA / BASE).read_text()) | change)
    write_lines(
        tmp_path / "possible_answer" / BASE, {"id": "multi_turn_base_0", "ground_truth": [[], [call]]}
    )
    with pytest.raises(InputError, match=f"line 1, case multi_turn_base_0: .*{message}"):
        read_suite(path)


def test_a_stored_case_cannot_name_another_class(cases):
    with pytest.raises(InputError, match="WebSearchAPI is no simulator"):
        Simulators(Scenario(["WebSearchAPI"], {}, False))


@pytest.mark.parametrize(
    "made",
    [
        [[READ, CLOSE], [CUBE]],
        [[READ, READ, ToolCall("fly", {}), CLOSE], [CUBE]],  # extra calls that change only private state
        [[READ, CLOSE, CUBE], [READ]],  # a result from an earlier turn counts
    ],
)
def test_calls_with_the_right_effects_pass(cases, made):
    assert check(cases["base"], *made) is None


@pytest.mark.parametrize(
    ("made", "number", "tag", "evidence"),
    [
        ([[READ, CLOSE, CUBE], []], 1, "missing_call", "a call of power is missing"),
        ([[READ], [CUBE]], 0, "wrong_state", "TicketAPI.tickets.1.open is True, not False"),
        ([[READ, CLOSE, ToolCall("open_ticket", {"title": "x"})]], 0, "wrong_state", "should not have 3"),
        ([[CLOSE, READ], [CUBE]], 0, "wrong_result", "as read_ticket does"),
        (
            [[READ, CLOSE], [ToolCall("power", {"base": 2.0, "exponent": 3})]],
            1,
            "wrong_result",
            '{"result": 8}',
        ),
        ([[READ, ToolCall("close_ticket", {"id": 1})]], 0, "wrong_state", "close_ticket gave Error during"),
    ],
)
def test_the_first_round_with_a_wrong_effect_is_reported(cases, made, number, tag, evidence):
    failure = check(cases["base"], *made)
    assert failure[:2] == (number, tag)
    assert evidence in failure[2]


def test_a_round_that_expects_no_call_is_run_and_not_checked(cases):
    close = ToolCall("close_ticket", {"number": 2})
    assert check(cases["miss_func"], [READ], [close]) is None
    assert check(cases["miss_func"], [CLOSE], [close])[:2] == (1, "wrong_state")


def test_instances_share_nothing(cases):
    assert check(cases["long_context"], [READ])[:2] == (0, "wrong_state")
    assert json.loads(Simulators(cases["long_context"].scenario).run("read_ticket", {"number": 99}))["open"]
    precision = decimal.getcontext().prec
    result = Simulators(cases["base"].scenario).run("root", {"number": 2, "precision": 3})
    assert (result, decimal.getcontext().prec) == ("{'result': Decimal('1.41')}", precision)


@pytest.mark.parametrize(
    ("name", "arguments", "result"),
    [
        ("open_ticket", {"title": "x"}, "None"),
        ("_load_scenario", {"scenario": {}}, "name '_load_scenario' is not defined"),
        ("len", {}, "name 'len' is not defined"),
        ("read_ticket", {"number": "1 + 1"}, "Error during execution: '1 + 1'"),
        ("power", {"base": 9, "exponent": 10**12}, "too large for power to simulate"),
        ("power", {"base": 10**2000, "exponent": 99_999}, "too large for power to simulate"),
    ],
)
def test_a_call_reaches_only_public_methods_and_its_text_stays_text(cases, name, arguments, result):
    assert result in Simulators(cases["base"].scenario).run(name, arguments)
