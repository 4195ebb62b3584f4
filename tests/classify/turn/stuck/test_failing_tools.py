"""A tool that keeps failing, in the words of many harnesses, and the failures that are ordinary work."""

import pytest

from tests.support.agent_sessions import PATHS, call, findings, say

every_form = pytest.mark.parametrize("form", PATHS)
CODE = "tool_keeps_failing"
ERRORS = [
    "<tool_use_error>No match for try {}</tool_use_error>",
    "Error: No match for try {}",
    "The tool execution failed with the following error:\n<error>\nNo match for try {}\n</error>",
    "An error occurred while running the tool. No match for try {}",
    "MCP error -32602: No match for try {}",
    "ENOENT: No match for try {}",
    "Error 400: No match for try {}",
    "sqlite3.OperationalError: No match for try {}",
    "HTTP 422 No match for try {}",
    "Missing required parameter. No match for try {}",
    "Failed to create the issue. No match for try {}",
    "Failed to edit. No match for try {}",
    "apply_patch verification failed: No match for try {}",
    '{{"result": "No match for try {}", "success": false}}',
    '{{"error": "No match for try {}"}}',
    "Wall time: 0.1 seconds\nProcess exited with code 2\nOutput:\nNo match for try {}",
    "<returncode>1</returncode>\n<output>\nNo match for try {}\n</output>",
    "No match for try {}\n[Command finished with exit code 1]",
]


def edits(error, count=4, **more):
    return [call("edit", error.format(n), old=f"try {n}", **more) for n in range(count)]


@every_form
@pytest.mark.parametrize("error", ERRORS)
def test_a_fourth_try_names_the_tool_and_quotes_its_error(form, error):
    found = findings(form, edits(error))
    assert list(found) == [3]
    assert found[3][CODE].evidence.startswith("edit failed on its last 3 tries")
    assert ("No match for try 2" in found[3][CODE].evidence, found[3][CODE].blame) == (True, "model")


def test_is_error_needs_no_words():
    assert findings("messages", edits("Nope {}", is_error=True))[3][CODE].where == "messages[5]"
    assert findings("messages", edits("Nope {}")) == {}


@every_form
def test_a_look_at_the_file_between_tries_changes_nothing(form):
    steps = [step for edit in edits(ERRORS[0]) for step in (edit, call("read_file", "x = 1"))]
    assert list(findings(form, steps)) == [6]
    patches = [call("shell", "patch failed: no such line", cmd=f"apply_patch <<E\n{n}") for n in range(4)]
    assert list(
        findings(form, [step for each in patches for step in (each, call("shell", cmd="cat a"))])
    ) == [6]


def test_a_service_that_is_down_is_not_the_model_s_fault():
    assert findings("chat", edits("Error: connection refused"))[3][CODE].blame == "unknown"


def test_a_call_that_the_harness_could_not_read_is_no_failure_of_the_tool():
    assert findings("text", edits("Error in parsing reply {}")) == {}


def test_aider_s_edit_blocks():
    block = "a.py\n```\n<<<<<<< SEARCH\nx\n=======\ny\n>>>>>>> REPLACE\n```"
    refused = say(block, "# 1 SEARCH/REPLACE block failed to match!\n\n## SearchReplaceNoExactMatch: ...")
    found = findings("chat", [refused] * 4)
    assert {number: list(each) for number, each in found.items()} == {3: [CODE]}
    assert found[3][CODE].evidence.endswith('"1 SEARCH/REPLACE block failed to match!"')
    assert findings("chat", [refused, refused, say(block + " ", "Now rename it."), refused, refused]) == {}


FAILS = "Exit code 1\nFAILED test_a.py::test_add"
BUILD = call("shell", "Exit code 2\nmain.c: missing brace", is_error=True, cmd="make")
HEALTHY = {
    "builds between edits": [step for n in range(6) for step in (call("edit", new=str(n)), BUILD)],
    "edit and test in one command": [
        call("shell", FAILS, cmd=f"sed -i s/a/{n}/ a.py; pytest") for n in range(6)
    ],
    "different tests": [call("shell", FAILS, is_error=True, cmd=f"pytest -k t{n}") for n in range(6)],
    "searches with no match": [call("shell", "Exit code 1", cmd=f"grep x{n} a.py") for n in range(6)],
    "one error after another": [
        call("shell", f"Exit code 1\n{error}", cmd=f"run {error}")
        for error in ("no module", "bad flag", "port in use", "no config", "disk quota")
    ],
    "paging through a log": [call("read_file", f"ERROR worker {n} died\nINFO up", page=n) for n in range(6)],
    "a few likely places": [call("read_file", "Error: file not found", path=name) for name in "abcd"],
    "no error in the field": [call("edit", '{"error": null, "ok": true}', new=str(n)) for n in range(6)],
    "success between": [*edits(ERRORS[1], 2), call("edit"), *edits(ERRORS[1], 3)],
    "gives up": [*edits(ERRORS[1], 3), say("I could not.")],
    "waits for a server": [call("shell", "Exit code 7\nrefused", cmd=f"sleep {n}; curl x") for n in range(6)],
}


@every_form
@pytest.mark.parametrize("name", HEALTHY)
def test_ordinary_failures_are_left_alone(form, name):
    assert findings(form, HEALTHY[name]) == {}
