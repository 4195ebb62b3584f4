"""Addresses: of a server that we connect to, and of one of our own, with the wording of their failures."""

import errno
import os
import ssl
from dataclasses import dataclass, field
from functools import cache, lru_cache
from ipaddress import ip_address

from turntap.errors import InputError
from turntap.http.headers import Headers, header

ANY_HOST = ("0.0.0.0", "::", "")


@dataclass(frozen=True, kw_only=True)
class ServerAddress:
    """A server's URL in parts. The query and `basic_auth` may hold credentials, so they are never shown."""

    tls: bool
    host: str
    port: int
    prefix: str = ""
    query: str = field(default="", repr=False)
    basic_auth: str | None = field(default=None, repr=False)

    @property
    def authority(self) -> str:
        host = f"[{self.host}]" if ":" in self.host else self.host
        return host if self.port == (443 if self.tls else 80) else f"{host}:{self.port}"

    @property
    def url(self) -> str:
        return f"{'https' if self.tls else 'http'}://{self.authority}{self.prefix}"

    @property
    def title(self) -> str:
        """What a message calls the server."""
        return "the server"

    def request_target(self, path: str) -> str:
        """Return the request target for `path`, with the URL's prefix and query."""
        if path == "*":
            return path
        separator = "&" if "?" in path else "?"
        return self.prefix + path + (separator + self.query if self.query else "")

    def login_headers(self) -> Headers:
        """Return the header that stands for the URL's user and password, if it has them."""
        return [("Authorization", self.basic_auth)] if self.basic_auth else []

    def with_login(self, headers: Headers) -> Headers:
        """Add the URL's login to headers that bring no authorization of their own."""
        needs_login = self.basic_auth and header(headers, "authorization") is None
        return headers + self.login_headers() if needs_login else headers

    def tls_context(self) -> ssl.SSLContext | None:
        return _load_certificates(os.getenv("SSL_CERT_FILE"), os.getenv("SSL_CERT_DIR")) if self.tls else None

    def explain_connect_error(self, error: OSError) -> str:
        """Say why no connection could be made, and what to do."""
        url = self.url
        if isinstance(error, ConnectionRefusedError) or "Connect call failed" in str(error):
            return f"Nothing is listening at {url}. Start {self.title}, or give your server's address."
        if "CERTIFICATE_VERIFY_FAILED" in str(error):
            return f"The certificate of {url} is not trusted. Name its authority's file in SSL_CERT_FILE."
        return f"Cannot connect to {url}: {error.strerror or str(error) or 'no answer'}. Check the address."


@cache  # loading takes tens of milliseconds; the arguments are only the key, since OpenSSL reads them itself
def _load_certificates(file: str | None, folder: str | None) -> ssl.SSLContext:
    return ssl.create_default_context()


@lru_cache(maxsize=64)
def is_loopback(host: str) -> bool:
    try:
        return ip_address(host).is_loopback
    except ValueError:
        return host.rstrip(".").rpartition(".")[2] == "localhost"


def base_url(host: str, port: int) -> str:
    """Return the URL at which a local client reaches a server of ours that listens on `host`."""
    host = "127.0.0.1" if host in ANY_HOST else host
    return f"http://[{host}]:{port}" if ":" in host else f"http://{host}:{port}"


def listen_error(error: OSError, host: str, port: int, flag: str = "--port") -> InputError:
    """Return the error to raise when a port cannot be bound."""
    if error.errno == errno.EADDRINUSE:
        return InputError(f"Port {port} is in use. Stop what is using it, or choose another with {flag}.")
    return InputError(f"Cannot listen on {host}:{port}: {error.strerror or error}. Check --host and {flag}.")
