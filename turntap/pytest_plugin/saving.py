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
from turntap.wire.json_values import UnreadableError, as_object
from turntap.wire.request_diff import first_difference
from turntap.wire.types import Api, Json

_KEPT_REQUEST_HEADERS = ("content-type", "content-encoding")  # others may name the user or the machine
_SECRET_VARIABLE = re.compile(r"(^|_)(API_?KEY|ACCESS_KEY|SECRET_KEY|TOKEN|SECRET|PASSWORD)$", re.IGNORECASE)
# Gateways such as LiteLLM take a key in the body. A name such as eos_token is no credential.
_SECRET_FIELD = re.compile(
    r"(api[-_]?key|(access|secret)[-_]key|(access|auth|session)[-_]token|secret|password|authorization)$",
    re.IGNORECASE,
)
_HEADER_FIELDS = ("headers", "extra_headers")
_MIN_SECRET_LENGTH = 12  # placeholders such as "ollama" are ordinary words in a prompt


def save_recording(
    file: Path, records: Sequence[Record], ignored: IgnoredFields, environment: Mapping[str, str]
) -> None:
    """Write the file. Raise InputError, and leave it as it was, if a request's body holds a credential."""
    secrets = {
        _as_bytes(value): f"the value of {name}"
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
    """Return the exchange with plain bodies, which a diff can show, and with no credential in it."""
    headers = [each for each in exchange.request_headers if each[0].lower() in _KEPT_REQUEST_HEADERS]
    headers, request = _decompressed(headers, exchange.request_body)
    if api := detect_api(exchange.method, exchange.path):  # no other request's body is stored
        secrets = {**_secrets_in_body(read_request(api, request).body), **secrets}
        request = _without_secrets(api, request, secrets, ignored)
    reply_headers, reply = _decompressed(exchange.response_headers, exchange.response_body)
    return replace(
        exchange,
        path=_redact_text(exchange.path, secrets),
        request_headers=headers,
        request_body=request,
        response_headers=[(name, _redact_text(value, secrets)) for name, value in reply_headers],
        response_body=redact_echoes(reply, secrets),
    )


def _secrets_in_body(body: Json) -> dict[str, str]:
    """Return the credentials that a body shows by their place, each with words for it."""
    found = dict.fromkeys(find_mcp_credentials(body, Place.REQUEST), "the credential of an MCP server")
    for fields in (body, *(as_object(body.get(name)) for name in _HEADER_FIELDS)):
        for name, value in fields.items():
            if _SECRET_FIELD.search(name) and type(value) is str and len(value) >= _MIN_SECRET_LENGTH:
                found[value] = f"a credential in its field {one_line(name)}"
    return {_as_bytes(secret): words for secret, words in found.items()}


def _without_secrets(api: Api, request: bytes, secrets: Mapping[str, str], ignored: IgnoredFields) -> bytes:
    """Leave the ignored fields out of a body that holds a secret. Raise InputError if it still holds one."""
    body = read_request(api, request).body
    if body and _first_secret(request, secrets):
        request = orjson.dumps(ignored.remove_from(body))
    if secret := _first_secret(request, secrets):
        masked = read_request(api, redact_echoes(request, [secret])).body
        place = first_difference(read_request(api, request).body, masked)
        path = one_line(place.path) if place else ""
        advice = f", or keep it out of the file with ignore=[{path!r}]" if path else ""
        raise InputError(f"A request holds {secrets[secret]}. Do not send it{advice}.")
    return request


def _as_bytes(secret: str) -> str:
    """Return the text with a character for each byte of its UTF-8, as `redact_echoes` takes it."""
    return secret.encode(errors="replace").decode("latin-1")


def _redact_text(text: str, secrets: Iterable[str]) -> str:
    return redact_echoes(text.encode("latin-1", "replace"), secrets).decode("latin-1")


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
