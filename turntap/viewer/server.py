"""Serving the page and its data."""

import asyncio
import traceback
from collections.abc import AsyncIterator, Callable
from contextlib import asynccontextmanager
from dataclasses import replace
from pathlib import Path

import orjson

from turntap.errors import InputError, TurntapError
from turntap.http.access import AccessPolicy
from turntap.http.headers import Headers
from turntap.http.server import Server
from turntap.http.server_request import Handler, ServerRequest
from turntap.proxy.proxy import listening
from turntap.stacks.config import Config
from turntap.viewer.answers import QUESTIONS, Answers
from turntap.viewer.query import Query

_PAGE = Path(__file__).with_name("page")
_TYPES = {".html": "text/html", ".css": "text/css", ".js": "text/javascript", ".svg": "image/svg+xml"}
_POLICY = (
    "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self'; connect-src 'self'; "
    "base-uri 'none'; form-action 'none'; frame-ancestors 'none'; "
    "require-trusted-types-for 'script'; trusted-types 'none'"  # the browser refuses to parse a string as markup
)
_HEADERS: Headers = [
    ("Content-Security-Policy", _POLICY),
    ("X-Content-Type-Options", "nosniff"),
    ("Cross-Origin-Resource-Policy", "same-origin"),
    ("Referrer-Policy", "no-referrer"),
    ("Cache-Control", "no-store"),
]


@asynccontextmanager
async def viewing(
    db: Path, config: Config, guard: AccessPolicy, port: int, warn: Callable[[str], None]
) -> AsyncIterator[str]:
    """Yields the page's URL."""
    files = {f"/{file.relative_to(_PAGE)}": file for file in _PAGE.rglob("*") if file.suffix in _TYPES}
    files["/"] = files.pop("/index.html")
    # The files hold no data, and it is the page that asks for the token and sends it.
    files_guard = replace(guard, token=None, no_token=True)

    def accept(visit: ServerRequest) -> Handler | None:
        path, _, query = visit.target.partition("?")
        if not (files_guard if path in files else guard).admit(visit):
            return None
        if visit.method not in ("GET", "HEAD"):
            visit.refuse(405, "read_only", "The page only reads. Send GET.")
        elif file := files.get(path):
            _send(visit, f"{_TYPES[file.suffix]}; charset=utf-8", file.read_bytes())
        elif (name := path.removeprefix("/api/")) in QUESTIONS:
            return _Asking(visit, answers, name, Query(query), warn)
        else:
            visit.refuse(404, "not_found", "There is no such page. Start at /.")
        return None

    with Answers(db, config, warn) as answers:
        async with listening(Server(accept), guard.host, port) as url:
            yield url


def _send(visit: ServerRequest, content_type: str, body: bytes) -> None:
    visit.answer(200, [("Content-Type", content_type), *_HEADERS], body)


class _Asking:
    def __init__(
        self, visit: ServerRequest, answers: Answers, name: str, query: Query, warn: Callable[[str], None]
    ) -> None:
        self._visit = visit
        self._warn = warn
        self._task = asyncio.create_task(self._answer(answers, name, query))

    def on_upload(self, data: bytes, *, last: bool) -> None:
        pass  # a question is all in its URL

    def on_download_blocked(self, blocked: bool) -> None:
        pass  # the answer is in memory anyway

    def on_leave(self, *, stopped: bool) -> None:
        self._task.cancel()

    async def _answer(self, answers: Answers, name: str, query: Query) -> None:
        try:
            answer = await answers.answer(name, query)
            if isinstance(answer, bytes):
                _send(self._visit, "application/octet-stream", answer)
            else:
                _send(self._visit, "application/json", orjson.dumps(answer))
        except TurntapError as error:
            self._visit.refuse(400 if isinstance(error, InputError) else 503, "unanswered", str(error))
        except Exception:  # as when a run is pruned between two queries; the page must not wait for ever
            self._warn(traceback.format_exc(limit=-1))
            self._visit.refuse(500, "failed", "This could not be read. Reload, and see the terminal for why.")
