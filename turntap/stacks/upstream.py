"""Where a server is."""

import os
from base64 import b64encode
from dataclasses import dataclass, field
from pathlib import Path
from urllib.parse import SplitResult, quote, unquote, urlsplit

from turntap.errors import InputError
from turntap.http.headers import Headers

USUAL_PORTS = {"ollama": 11434, "llama.cpp": 8080, "vllm": 8000, "sglang": 30000}
_TITLES = {"ollama": "Ollama", "llama.cpp": "llama-server", "vllm": "vLLM", "sglang": "SGLang"}


@dataclass(frozen=True, kw_only=True)
class Upstream:
    name: str  # as stored and shown: what the user called it, or else its URL less any credentials
    tls: bool
    host: str
    port: int
    prefix: str = ""
    query: str = field(default="", repr=False)
    basic_auth: str | None = field(default=None, repr=False)
    model: str | None = None  # these three are for requests of our own
    api_key_env: str | None = None
    template: Path | None = None

    @property
    def authority(self) -> str:
        host = f"[{self.host}]" if ":" in self.host else self.host
        return host if self.port == (443 if self.tls else 80) else f"{host}:{self.port}"

    @property
    def url(self) -> str:
        return f"{'https' if self.tls else 'http'}://{self.authority}{self.prefix}"

    def target(self, path: str) -> str:
        if path == "*":
            return path
        return self.prefix + path + (self.query and ("&" if "?" in path else "?") + self.query)

    def credentials(self) -> Headers:
        if self.api_key_env is None:
            return []
        key = os.environ.get(self.api_key_env, "").strip()
        if not key or not (key.isascii() and key.isprintable()):
            raise InputError(
                f"${self.api_key_env} does not hold a key for {self.name}. Export it, and try again."
            )
        return [("Authorization", f"Bearer {key}")]

    def login(self) -> Headers:
        """What the URL's user and password stand for."""
        return [("Authorization", self.basic_auth)] if self.basic_auth else []

    def explain(self, error: OSError) -> str:
        """Why no connection could be made, and what to do."""
        if isinstance(error, ConnectionRefusedError) or "Connect call failed" in str(error):
            server = _TITLES.get(self.name, "the server")
            return f"Nothing is listening at {self.url}. Start {server}, or give your server's address."
        if "CERTIFICATE_VERIFY_FAILED" in str(error):
            return (
                f"The certificate of {self.url} is not trusted. Name its authority's file in SSL_CERT_FILE."
            )
        reason = error.strerror or str(error) or "no answer"
        return f"Cannot connect to {self.url}: {reason}. Check the address."


def parse_url(url: str, name: str | None = None) -> Upstream:
    """A trailing /v1 is dropped, since clients send it themselves. Raises ValueError."""
    try:
        return _upstream_at(urlsplit(url.strip() if "://" in url else f"http://{url.strip()}"), name)
    except ValueError:  # the library's message quotes the URL, which may hold a password
        raise ValueError("it should look like http://127.0.0.1:8080") from None


def _upstream_at(parts: SplitResult, name: str | None) -> Upstream:
    if parts.scheme not in ("http", "https") or not parts.hostname or " " in parts.netloc or parts.port == 0:
        raise ValueError
    tls = parts.scheme == "https"
    login = f"{unquote(parts.username)}:{unquote(parts.password or '')}" if parts.username else None
    prefix = quote(parts.path.rstrip("/").removesuffix("/chat/completions").removesuffix("/v1"), safe="/%:@")
    return Upstream(
        name=name or f"{parts.scheme}://{parts.netloc.rpartition('@')[2]}{prefix}",
        tls=tls,
        host=parts.hostname.encode("idna").decode(),
        port=parts.port or (443 if tls else 80),
        prefix=prefix,
        query=quote(parts.query, safe="=&%+"),
        basic_auth=login and f"Basic {b64encode(login.encode()).decode()}",
    )
