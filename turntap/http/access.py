"""Decides who may use a server of ours, from a request's Host header and token. It does no I/O."""

import hmac
from dataclasses import dataclass
from typing import NamedTuple

from turntap.errors import InputError
from turntap.http.address import is_loopback
from turntap.http.headers import Headers, header

_TOKEN_HEADERS = ("x-turntap-token", "authorization", "x-api-key")


class HttpRefusal(NamedTuple):
    """An error that turntap answers by itself. The code goes in the X-Turntap-Error header."""

    status: int
    code: str
    message: str


@dataclass(frozen=True)
class AccessPolicy:
    """Where a server listens, and whom it lets in: --host, --token, --no-token and --allow-host."""

    host: str = "127.0.0.1"
    token: str | None = None
    no_token: bool = False
    allowed_hosts: tuple[str, ...] = ()

    def __post_init__(self) -> None:
        if not (is_loopback(self.host) or self.token or self.no_token):
            advice = "Set a token with TURNTAP_TOKEN or --token, or accept that with --no-token."
            raise InputError(f"Listening on {self.host} lets other machines in. {advice}")

    def check(self, target: str, headers: Headers) -> HttpRefusal | None:
        """Return the refusal for a request that may not pass, or None for one that may."""
        if not target.startswith("/") and target != "*":
            message = "turntap is a base URL, not an HTTP_PROXY. Send it a path."
            return HttpRefusal(400, "bad_request", message)
        # We rewrite Host, so the upstream's own guard against DNS rebinding would never see it.
        if not self._allows_host(header(headers, "host")):
            message = "This Host is not local. Use 127.0.0.1, or add it with --allow-host."
            return HttpRefusal(403, "foreign_host", message)
        if self.token and len(self.without_token(headers)) == len(headers):
            return HttpRefusal(401, "no_token", "Send turntap's token as the API key, or in X-Turntap-Token.")
        return None

    def without_token(self, headers: Headers) -> Headers:
        """Return the headers less those that carry our token, which the upstream must not get."""
        if not self.token:
            return headers
        token = self.token.encode()
        return [(name, value) for name, value in headers if not _carries_token(name, value, token)]

    def _allows_host(self, authority: str | None) -> bool:
        if authority is None or not is_loopback(self.host):
            return True
        host = _host_name(authority)
        return is_loopback(host) or host in map(_host_name, self.allowed_hosts)


def _carries_token(name: str, value: str, token: bytes) -> bool:
    offered = value.removeprefix("Bearer ").encode("latin-1")
    return name.lower() in _TOKEN_HEADERS and hmac.compare_digest(offered, token)


def _host_name(authority: str) -> str:
    authority = authority.lower()
    return authority[1:].partition("]")[0] if authority.startswith("[") else authority.partition(":")[0]
