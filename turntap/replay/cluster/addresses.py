"""Where a node finds its own stack."""

import os
from contextlib import suppress
from dataclasses import replace

from turntap.errors import InputError
from turntap.stacks.upstream import Upstream, parse_url

VARIABLE = "TURNTAP_NODE_UPSTREAMS"


def as_seen_here(upstream: Upstream) -> Upstream:
    """At the address that this node names for it, if any. Its name stays, and with that its arms'."""
    for entry in os.environ.get(VARIABLE, "").split():
        name, _, url = entry.partition("=")
        try:
            moved = parse_url(url, upstream.name)
        except ValueError:  # the entry is not quoted, since it may hold a password
            raise InputError(
                f"${VARIABLE} is wrong. Write it like vllm=http://127.0.0.1:8001, with spaces between several."
            ) from None
        if _names(name, upstream):
            return replace(moved, api_key_env=upstream.api_key_env)
    return upstream


def _names(name: str, upstream: Upstream) -> bool:
    """A URL may be spelt with or without its scheme and /v1."""
    with suppress(ValueError):
        if parse_url(name).name == upstream.name:
            return True
    return name == upstream.name
