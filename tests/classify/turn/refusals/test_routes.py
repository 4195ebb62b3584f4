"""A missing API is told apart from a wrong base URL and from an unknown model."""

import pytest

from tests.support.refusals import CHAT, MESSAGES, OLLAMA, RESPONSES, refused, with_roles
from turntap.classify.stack_info import StackInfo

VLLM = StackInfo(name="vllm")


@pytest.mark.parametrize("path", [MESSAGES, RESPONSES, OLLAMA, MESSAGES + "?beta=true"])
@pytest.mark.parametrize(
    ("status", "message"),
    [
        (404, "404 page not found"),
        (404, "File Not Found"),
        (404, ""),
        (405, "Method Not Allowed"),
        (501, "POST /v1/messages is not supported by the Rust frontend yet."),
        (200, "Unexpected endpoint or method. (POST /v1/responses). Returning 200 anyway"),
        (501, "<p>Message: Unsupported method ('POST').</p>"),
        (400, "The model does not support Responses API"),
    ],
)
def test_the_api_is_missing(path, status, message):
    verdict = refused(path, with_roles(path, "u"), message, status, VLLM)
    assert (verdict.reason, verdict.blame, verdict.guess) == ("api_missing", "stack", False)


def test_it_is_a_guess_where_the_server_is_unknown():
    assert refused(MESSAGES, with_roles(MESSAGES, "u"), "Not Found", 404).guess


@pytest.mark.parametrize(
    ("path", "status", "message"),
    [
        ("/v1/v1/messages", 404, "Not Found"),
        ("/responses", 404, "Not Found"),
        ("/v1/api/chat", 404, "Not Found"),
        (CHAT, 404, "Not Found"),
        (MESSAGES, 404, "model 'm' not found"),
        (MESSAGES, 404, "model: m"),
        (RESPONSES, 404, "Response with id 'resp_1' not found."),
        (RESPONSES, 501, "Only 'auto' or 'none' tool_choice is supported in response API with Harmony"),
        (RESPONSES, 400, "Unsupported API version"),
    ],
)
def test_something_else_is_wrong(path, status, message):
    assert refused(path, with_roles(path, "u"), message, status, VLLM).reason is None


def test_an_upstream_that_doubles_the_prefix_is_a_wrong_address():
    assert (
        refused(MESSAGES, with_roles(MESSAGES, "u"), "Not Found", 404, upstream="http://h/v1").reason is None
    )
