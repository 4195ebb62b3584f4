"""Who may use a server of ours."""

import hmac
from dataclasses import dataclass
from functools import lru_cache
from ipaddress import ip_address

from turntap.errors import InputError
from turntap.http.headers import header
from turntap.http.server_request import ServerRequest

_TOKEN_CARRIERS = ("x-turntap-token", "authorization", "x-api-key")


@lru_cache(maxsize=64)
def is_loopback(host: str) -> bool:
    try:
        return ip_address(host).is_loopback
    except ValueError:
        return host.rstrip(".").rpartition(".")[2] == "localhost"


def _host_of(authority: str) -> str:
    authority = authority.lower()
    return authority[1:].partition("]")[0] if authority.startswith("[") else authority.partition(":")[0]


@dataclass(frozen=True)
class Guard:
    host: str = "127.0.0.1"
    token: str | None = None
    no_token: bool = False
    allowed_hosts: tuple[str, ...] = ()

    def __post_init__(self) -> None:
        if not (is_loopback(self.host) or self.token or self.no_token):
            raise InputError(
                f"Listening on {self.host} lets other machines in. "
                "Set a token with TURNTAP_TOKEN or --token, or accept that with --no-token."
            )

    def admit(self, visit: ServerRequest) -> bool:
        """Answers a request that may not pass. From one that may, removes our token."""
        if not visit.target.startswith("/") and visit.target != "*":
            visit.refuse(400, "bad_request", "turntap is a base URL, not an HTTP_PROXY. Send it a path.")
        elif not self._knows(header(visit.headers, "host")):
            # We rewrite Host, so the server's own guard against DNS rebinding would never see it.
            visit.refuse(
                403, "foreign_host", "This Host is not local. Use 127.0.0.1, or add it with --allow-host."
            )
        elif self.token and not self._take_token(visit, self.token):
            visit.refuse(401, "no_token", "Send turntap's token as the API key, or in X-Turntap-Token.")
        return not visit.finished

    def _knows(self, authority: str | None) -> bool:
        if authority is None or not is_loopback(self.host):
            return True
        host = _host_of(authority)
        return is_loopback(host) or host in map(_host_of, self.allowed_hosts)

    @staticmethod
    def _take_token(visit: ServerRequest, token: str) -> bool:
        def carries(name: str, value: str) -> bool:
            offered = value.removeprefix("Bearer ").encode("latin-1")
            return name.lower() in _TOKEN_CARRIERS and hmac.compare_digest(offered, token.encode())

        others = [line for line in visit.headers if not carries(*line)]
        found, visit.headers = len(others) < len(visit.headers), others
        return found
