"""Reading the entries of BFCL's multi-turn sets, whose tools are simulators and whose answers are Python calls."""

import ast
import inspect
from collections.abc import Callable, Sequence
from typing import Any

import orjson

from turntap.suites import bfcl, bfcl_package
from turntap.suites.case import (
    CaseError,
    CaseRound,
    ExpectedCall,
    MatchRules,
    Scenario,
    SuiteCase,
    read_case_messages,
)
from turntap.suites.simulation import Simulators
from turntap.text import one_line
from turntap.wire.types import Json

DOCS_FOLDER = "multi_turn_func_doc"
MAX_STEPS = 21  # BFCL gives a case up at the 21st reply with calls in one turn


def read_case(
    question: Json, answers: dict[str, list[list[str]]], load_docs: Callable[[str], list[Json]]
) -> SuiteCase:
    """Make a case of a question and its answer. `load_docs` reads a file of tools. Raise CaseError if they are bad."""
    category, turns, answer = (
        bfcl.question_category(question),
        question["question"],
        answers.get(question["id"]),
    )
    if answer is None:
        raise CaseError(f"No entry in {bfcl.ANSWERS_FOLDER}/ has its id. Add its answer there.")
    if type(turns) is not list or not turns or len(turns) != len(answer):
        raise CaseError(
            f"`question` is not a list of {len(answer)} turns, as its answer is. Correct one of them."
        )
    scenario = _read_scenario(question, category)
    simulators = [bfcl_package.load_simulator(name) for name in scenario.simulators]
    try:
        Simulators(scenario)  # so that a bad state fails now, not hours into a run
    except bfcl_package.BfclPackageError as error:
        raise CaseError(str(error)) from None
    docs = [doc for simulator in simulators for doc in load_docs(simulator.docs_file)]
    withheld = _read_withheld(question.get("missed_function") or {}, len(turns))
    more_tools = [{"role": "user", "content": bfcl_package.more_tools_message()}]
    classes = [simulator.make for simulator in simulators]
    first, *later = (
        CaseRound(
            more_tools if number in withheld.values() or (number and not turn) else read_case_messages(turn),
            [_read_call(text, classes) for text in calls],
        )
        for number, (turn, calls) in enumerate(zip(turns, answer, strict=True))
    )
    places = {name: (number, place) for place, (name, number) in enumerate(withheld.items())}
    # A tool that comes later is listed last.
    docs.sort(key=lambda doc: places.get(str(doc.get("name")), (0, 0)))
    return SuiteCase(
        id=question["id"],
        category=category,
        messages=first.messages,
        tools=bfcl.read_tools(docs),
        expected=first.expected,
        rules=MatchRules.BFCL,
        multi_turn=True,
        later_rounds=later,
        labels={bfcl_package.NAME: bfcl_package.installed_version()},
        scenario=scenario,
        withheld_tools=withheld,
        written_tools=docs,
    )


def read_answer(entry: Json) -> list[list[str]]:
    turns = entry.get("ground_truth")
    if type(entry.get("id")) is not str or type(turns) is not list or not all(map(_is_texts, turns)):
        raise CaseError('It is not an answer. Give it an `id`, and `ground_truth`: [["tool(name=1)"]].')
    return turns


def _is_texts(value: Any) -> bool:
    return type(value) is list and all(type(each) is str for each in value)


def _read_scenario(question: Json, category: str) -> Scenario:
    names, state = question.get("involved_classes"), question.get("initial_config", {})
    if not (names and _is_texts(names) and set(names) <= set(bfcl_package.SIMULATORS)):
        choices = ", ".join(bfcl_package.SIMULATORS)
        raise CaseError(f"`involved_classes` is not a list of simulators. Name some of: {choices}.")
    if type(state) is not dict:
        raise CaseError("`initial_config` is not an object. Give it a member for each simulator.")
    return Scenario(names, state, long_context="long_context" in category or "composite" in category)


def _read_withheld(written: Any, rounds: int) -> dict[str, int]:
    """Return the round from which each withheld tool is offered."""
    numbers = set(map(str, range(1, rounds)))
    if type(written) is not dict or not (written.keys() <= numbers and all(map(_is_texts, written.values()))):
        raise CaseError('`missed_function` does not list tools by a later turn. Write it as {"1": ["tool"]}.')
    return {name: int(number) for number, names in written.items() for name in names}


def _read_call(text: str, classes: Sequence[type]) -> ExpectedCall:
    """Parse a call whose arguments are literals. Those without a name get their parameter's."""
    shown = one_line(text, 60)
    try:
        call = ast.parse(text.strip(), mode="eval").body
        if not (type(call) is ast.Call and type(call.func) is ast.Name):
            raise ValueError
        unnamed = list(map(ast.literal_eval, call.args))
        named = {str(each.arg): ast.literal_eval(each.value) for each in call.keywords}
    except (SyntaxError, ValueError, TypeError, RecursionError, MemoryError):
        raise CaseError(f"Its answer {shown} is not a call with plain values. Write tool(name=1).") from None
    name = call.func.id
    method = next((getattr(each, name) for each in reversed(classes) if hasattr(each, name)), None)
    if name.startswith("_") or not inspect.isfunction(method):
        raise CaseError(
            f"Its answer {shown} is no tool of its simulators. Correct it, or `involved_classes`."
        )
    _, *parameters = inspect.signature(method).parameters
    if len(unnamed) > len(parameters):
        raise CaseError(f"Its answer {shown} has too many arguments. Name each of them.")
    try:
        arguments = orjson.loads(orjson.dumps(dict(zip(parameters, unnamed, strict=False)) | named))
    except TypeError:
        raise CaseError(f"Its answer {shown} has a value that JSON lacks. No model could send it.") from None
    return ExpectedCall(name, arguments)
