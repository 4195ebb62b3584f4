"""What a request says, found without parsing it."""

import re

from turntap.wire.apis import read_request
from turntap.wire.types import Api

_MODEL = re.compile(rb'"model"\s*:\s*"([^"]{0,256})')


def peek_model(api: Api, body: bytes) -> str:
    """Parses the request only where a glance leaves doubt, since every stream waits meanwhile."""
    first = _MODEL.match(body, 1)
    name, *others = {first[1]} if first else set(_MODEL.findall(body)) or {b""}
    return read_request(api, body).model if others or b"\\" in name else name.decode(errors="replace")
