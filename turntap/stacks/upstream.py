"""An `Upstream`, the model server that turntap forwards or sends to, and how its URL is read."""

import os
import re
from base64 import b64encode
from dataclasses import dataclass, field
from pathlib import Path
from urllib.parse import SplitResult, quote, unquote, urlsplit

from turntap.errors import InputError
from turntap.http.address import ServerAddress
from turntap.http.headers import Headers
from turntap.stacks.registry import STACKS

_KEY_VARIABLE = re.compile(r"(?:[A-Z]{1,12}_){1,4}(?:KEY|TOKEN)")  # such as OPENAI_API_KEY


@dataclass(frozen=True, kw_only=True)
class Upstream(ServerAddress):
    """A server's address, with its name and what the config says of it."""

    name: str  # as stored and shown: what the user called it, or else its URL less any credentials
    model: str | None = None  # these three are for requests of our own
    api_key_env: str | None = field(default=None, repr=False)  # a key may be given here by mistake
    template: Path | None = None

    @property
    def title(self) -> str:
        return STACKS[self.name].program if self.name in STACKS else super().title

    def api_key_headers(self) -> Headers:
        """Return the header that carries the key from `api_key_env`, if that is set."""
        if self.api_key_env is None:
            return []
        key = os.environ.get(self.api_key_env, "").strip()
        if not key or not (key.isascii() and key.isprintable()):
            if _is_variable_name(self.api_key_env):
                problem = f"${self.api_key_env} does not hold a key for {self.name}"
                raise InputError(f"{problem}. Export it, and try again.")
            raise InputError(
                f"The variable that --api-key-env or api_key_env names does not hold a key for {self.name}. "
                "Export the key, as in `export MY_API_KEY=...`, and give the variable's name, not the key itself."
            )
        return [("Authorization", f"Bearer {key}")]


def _is_variable_name(text: str) -> bool:
    """Whether the text is safe to print as a variable's name. Many keys, such as hf_abc123, are valid names too."""
    if text in os.environ:
        return True
    return _KEY_VARIABLE.fullmatch(text) is not None and text not in os.environ.values()


def parse_url(url: str, name: str | None = None) -> Upstream:
    """Return the upstream at a URL, or raise ValueError. A trailing /v1 is dropped, since clients send it."""
    try:
        return _build_upstream(urlsplit(url.strip() if "://" in url else f"http://{url.strip()}"), name)
    except ValueError:  # the library's message quotes the URL, which may hold a password
        raise ValueError("it should look like http://127.0.0.1:8080") from None


def _build_upstream(parts: SplitResult, name: str | None) -> Upstream:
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
