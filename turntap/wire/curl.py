"""Write a request as a curl command."""

from shlex import quote

from turntap.text import json_text, printable
from turntap.wire.types import Json


def curl_command(url: str, body: Json, *, needs_key: bool = False) -> str:
    """Return a command that posts `body`. A key is never written: the shell takes it from $API_KEY."""
    lines = [f"curl -sS --globoff --url {quote(printable(url))}", "-H 'Content-Type: application/json'"]
    if needs_key:
        lines.append('-H "Authorization: Bearer $API_KEY"')
    return " \\\n  ".join([*lines, f"--data-raw {quote(json_text(body))}"])
