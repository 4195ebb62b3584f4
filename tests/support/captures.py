"""Captured replies, for a scripted upstream to serve."""

import json
from http import HTTPStatus

from tests.support.corpus import BY_NAME
from tests.support.sockets import response

NOT_FOUND = response(b'{"detail":"Not Found"}', "404 Not Found")


def captured(name, **changes):
    """The reply as bytes, with `changes` made to its JSON."""
    reply = BY_NAME[name]["response"]
    body = json.dumps(json.loads(reply["body"]) | changes) if changes else reply["body"]
    status = HTTPStatus(reply["status"])
    return response(body.encode(), f"{status} {status.phrase}", [f"Content-Type: {reply['content_type']}"])


def routes_of(*names):
    return {BY_NAME[name]["request"]["path"]: captured(name) for name in names}


def by_route(routes):
    """A handler. Each route's reply is bytes, or a function of the request that gives them."""

    def answer(request, peer):
        reply = routes.get(request.path, NOT_FOUND)
        peer.send(reply(request) if callable(reply) else reply)

    return answer
