"""Send requests to a running `turntap ui`."""

import json
from urllib.parse import urlencode

from tests.support import sockets


def fetch(ui, path, method="GET", **options):
    return sockets.ask(ui.port, sockets.request(b"", path, method=method, **options))


def get_json(ui, name, status=200, **params):
    reply = fetch(ui, f"/api/{name}?{urlencode(params)}")
    assert reply.status == status, reply.body
    return json.loads(reply.body)


def turn_ids(long_run):
    return [turn["id"] for turn in get_json(long_run, "episodes", run="agent")["episodes"][0]["turns"]]
