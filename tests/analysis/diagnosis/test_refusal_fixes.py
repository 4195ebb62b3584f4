"""A refusal's fix recommends a channel only where that channel cures it."""

from urllib.parse import urlsplit

import pytest

from tests.support.labelled import diagnoses
from tests.support.recordings import record
from tests.support.refusals import CHAT, MESSAGES, OLLAMA, RESPONSES, with_roles, with_schema
from tests.support.replies import WEATHER, encoded, exchange
from tests.support.servers import CHAT_REPLY, ScriptedUpstream, serving
from tests.support.sockets import ask, request, response


def chat_only(asked, peer):
    peer.send(response(CHAT_REPLY) if CHAT in asked.first_line else response(b"Not Found", "404 Not Found"))


@pytest.mark.server
@pytest.mark.parametrize("path", [MESSAGES, RESPONSES, OLLAMA])
@pytest.mark.parametrize("has_tools", [True, False])
def test_a_channel_is_advised_for_a_missing_api_exactly_where_it_translates(db, path, has_tools):
    fields = (with_schema(path, {}) if has_tools else with_roles(path, "u")) | {"stream": False}

    def status_through(*flags):
        with serving(upstream.url, db, *flags) as proxy:
            return ask(urlsplit(proxy.url).port, request(encoded(fields), path)).status

    with ScriptedUpstream(chat_only) as upstream:
        assert status_through() == 404
        [found] = diagnoses(db)
        assert found["reason"] == "api_missing"
        assert ("--channel text" in found["fix"]) == (status_through("--channel", "text") == 200)


@pytest.mark.parametrize(
    ("message", "is_advised"),
    [("System message must be at the beginning.", True), ("System role not supported", False)],
)
def test_the_text_channel_is_not_advised_where_its_own_system_message_would_fail(db, message, is_advised):
    fields = with_roles(CHAT, "sus") | {"tools": [WEATHER]}
    record(db, exchange(fields, {"error": {"message": message}}, status=400))
    [found] = diagnoses(db)
    assert (found["reason"], "--channel text" in found["fix"]) == ("role_order_refused", is_advised)
