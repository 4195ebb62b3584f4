"""The run and episode that a client names, in its base URL or in headers."""

import re
from typing import NamedTuple
from urllib.parse import unquote

from turntap.http.headers import LABEL_HEADERS, Headers

_PREFIX = re.compile(r"/r/([^/?]+)(?:/e/([^/?]+))?")


class Labels(NamedTuple):
    run: str | None
    episode: str | None
    path: str  # what is left to forward


def read_labels(target: str, headers: Headers) -> Labels:
    """A header wins over the URL, being set for the one request."""
    run = episode = None
    if found := _PREFIX.match(target):
        run, episode = (label and unquote(label.encode("latin-1")) for label in found.groups())
        target = "/" + target[found.end() :].removeprefix("/")
    for name, value in headers:
        if value and name.lower() in LABEL_HEADERS:
            label = value.encode("latin-1").decode(errors="replace").strip()
            run, episode = (label, episode) if name.lower().endswith("run") else (run, label)
    return Labels(run, episode, target)
