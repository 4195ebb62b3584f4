"""Reads the run and episode that a client names, in its base URL (/r/RUN/e/EPISODE) or in headers."""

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
    """Return a request's labels. A header wins over the URL, since it is set for the one request."""
    labels: dict[str, str | None] = dict.fromkeys(LABEL_HEADERS)
    if prefix := _PREFIX.match(target):
        for key, label in zip(labels, prefix.groups(), strict=True):
            labels[key] = label and unquote(label.encode("latin-1"))
        target = "/" + target[prefix.end() :].removeprefix("/")
    for name, value in headers:
        if value and name.lower() in labels:
            labels[name.lower()] = value.encode("latin-1").decode(errors="replace").strip()
    run, episode = labels.values()
    return Labels(run, episode, target)
