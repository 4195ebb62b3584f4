"""How a play's ending follows from its last attempt and its exit status."""

import pytest

from turntap.classify.verdict import Outcome
from turntap.workflows.study.ending import LastAttempt, decide_ending


@pytest.mark.parametrize(
    ("outcome", "cause", "status", "ending"),
    [
        ("no_call", None, 1, "answered"),
        ("no_call", None, 139, "abandoned"),
        ("native_call", None, 0, "answered"),
        ("text_call", None, 1, "abandoned"),
        ("empty", "no_output", 0, "abandoned"),
        ("cancelled", "client_left", 1, "abandoned"),
        ("rejection", "tools_unsupported", 0, "refused"),
        ("server_error", "parser_crash", 1, "refused"),
        ("rejection", "loop_cap", None, "capped"),
        ("no_call", None, None, "timed_out"),
    ],
)
def test_the_ending(outcome, cause, status, ending):
    assert decide_ending(LastAttempt(Outcome(outcome), cause), status) == ending


@pytest.mark.parametrize(
    ("cause", "status", "is_counted"),
    [
        ("unauthorized", 401, False),
        ("unknown_model", 404, False),
        ("internal_error", 502, False),
        ("tools_unsupported", 400, True),
        ("context_overflow", 400, True),
        ("parser_crash", 500, True),
    ],
)
def test_only_a_fault_that_depends_on_the_request_counts_against_a_task(cause, status, is_counted):
    assert LastAttempt(Outcome.REJECTION, cause, status).shows_no_server is not is_counted
