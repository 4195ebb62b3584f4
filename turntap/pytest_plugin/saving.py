"""Writes a test's recording as an export that is fit to commit: with no credentials, and whole or not at all."""

import re
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace
from pathlib import Path

import orjson

from turntap.errors import InputError, UnfinishedError
from turntap.export.jsonl import write_jsonl
from turntap.export.output import create_file
from turntap.export.redaction.mcp_credentials import find_mcp_credentials
from turntap.export.redaction.structure import Place
from turntap.http.headers import Headers, without_headers
from turntap.store.echoes import redact_echoes
from turntap.store.records import Record
from turntap.text import one_line
from turntap.wire.apis import detect_api, read_request
from turntap.wire.encoding import decompress
from turntap.wire.exchange import Exchange
from turntap.wire.ignored_fields import IgnoredFields
from turntap.wire.json_values import UnreadableError
from turntap.wire.request_diff import first_difference

_KEPT_REQUEST_HEADERS = ("content-type", "content-encoding")  # others may name the user or the machine
_SECRET_VARIABLE = re.compile(r"(^|_)(API_?KEY|ACCESS_KEY|SECRET_KEY|TOKEN|SECRET|PASSWORD)$", re.IGNORECASE)
_MIN_SECRET_LENGTH = 12  # placeholders such as "ollama" are ordinary words in a prompt


def save_recording(
    file: Path, records: Sequence[Record], ignored: IgnoredFields, environment: Mapping[str, str]
) -> None:
    """Write the file. Raise InputError, and leave it as it was, if a request's body holds a credential."""
    secrets = {
        value.encode(errors="replace").decode("latin-1"): f"the value of {name}"
        for name, value in environment.items()
        if _SECRET_VARIABLE.search(name) and len(value) >= _MIN_SECRET_LENGTH
    }
    cleaned = [_clean(each, secrets, ignored) if isinstance(each, Exchange) else each for each in records]
    try:
        file.parent.mkdir(parents=True, exist_ok=True)
    except OSError as error:
        raise UnfinishedError(f"Cannot create {file.parent}: {error.strerror}. Check the path.") from None
    with create_file(file) as draft:
        draft.writelines(map(str.encode, write_jsonl(cleaned)))


def _clean(exchange: Exchange, secrets: Mapping[str, str], ignored: IgnoredFields) -> Exchange:
    """Return the exchange with plain bodies, which a diff can show, and with no credential in them."""
    headers = [each for each in exchange.request_headers if each[0].lower() in _KEPT_REQUEST_HEADERS]
    api = detect_api(exchange.method, exchange.path)
    if api is None:  # it has no bodies
        return replace(exchange, request_headers=headers)
    headers, request = _decompressed(headers, exchange.request_body)
    body = read_request(api, request).body
    for credential in find_mcp_credentials(body, Place.REQUEST):
        secrets = {**secrets, credential.encode().decode("latin-1"): "the credential of an MCP server"}
    if _first_secret(request, secrets):
        request = orjson.dumps(ignored.remove_from(body)) if body else request
    if secret := _first_secret(request, secrets):
        masked = read_request(api, redact_echoes(request, [secret])).body
        place = first_difference(read_request(api, request).body, masked)
        path = one_line(place.path) if place else ""
        advice = f", or keep it out of the file with ignore=[{path!r}]" if path else ""
        raise InputError(f"A request holds {secrets[secret]}. Do not send it{advice}.")
    reply_headers, reply = _decompressed(exchange.response_headers, exchange.response_body)
    return replace(
        exchange,
        request_headers=headers,
        request_body=request,
        response_headers=reply_headers,
        response_body=redact_echoes(reply, secrets),
    )


def _first_secret(data: bytes, secrets: Iterable[str]) -> str | None:
    return next((secret for secret in secrets if redact_echoes(data, [secret]) != data), None)


def _decompressed(headers: Headers, body: bytes) -> tuple[Headers, bytes]:
    try:
        plain = decompress(body, headers)
    except UnreadableError:
        return headers, body
    return (
        (headers, body)
        if plain == body
        else (without_headers(headers, "content-encoding", "content-length"), plain)
    )
