"""The viewer's HTTP server, on aiohttp: the page's files, the endpoints, access checks and error replies."""

import asyncio
import logging
import traceback
from collections.abc import AsyncIterator, Callable, Mapping
from contextlib import AsyncExitStack, asynccontextmanager
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

import orjson
from aiohttp import web
from aiohttp.http_exceptions import LineTooLong
from aiohttp.typedefs import Handler, Middleware

from turntap.errors import InputError, TurntapError
from turntap.http.access import AccessPolicy
from turntap.http.address import base_url, listen_error
from turntap.stacks.config import Config
from turntap.viewer.endpoints import ENDPOINT_NAMES, Endpoints
from turntap.viewer.query import QueryParams
from turntap.wire.apis import detect_api, error_body

_log = logging.getLogger(__name__)

_PAGE = Path(__file__).with_name("page")
_FILE_TYPES = {".html": "text/html", ".css": "text/css", ".js": "text/javascript", ".svg": "image/svg+xml"}
_FILES = {f"/{file.relative_to(_PAGE)}": file for file in _PAGE.rglob("*") if file.suffix in _FILE_TYPES}
_FILES["/"] = _FILES.pop("/index.html")
_SECURITY_HEADERS = {
    "Content-Security-Policy": "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self'; "
    "connect-src 'self'; base-uri 'none'; form-action 'none'; frame-ancestors 'none'; "
    "require-trusted-types-for 'script'; trusted-types 'none'",  # the browser refuses to parse a string as markup
    "X-Content-Type-Options": "nosniff",
    "Cross-Origin-Resource-Policy": "same-origin",
    "Referrer-Policy": "no-referrer",
    "Cache-Control": "no-store",
}
# A browser sends the cookies of every port on localhost, which can pass aiohttp's usual 8 KB for a header.
_SIZE_LIMITS = {"max_line_size": 256 << 10, "max_field_size": 256 << 10, "max_headers": 1024}
# An access log would hold queries, and no request's body is ever used.
_CONNECTION_OPTIONS: dict[str, Any] = {"access_log": None, "auto_decompress": False, **_SIZE_LIMITS}


@asynccontextmanager
async def serve_viewer(
    db: Path,
    config: Config,
    access: AccessPolicy,
    port: int,
    warn: Callable[[str], None],
    start: Mapping[str, str] | None = None,
) -> AsyncIterator[str]:
    """Serve the viewer for as long as the context lasts, and yield its URL. `start` narrows its first page."""
    async with AsyncExitStack() as cleanup:
        endpoints = cleanup.enter_context(Endpoints(db, config, warn, start))
        app = web.Application(middlewares=[_make_middleware(access, warn)])
        for path, file in _FILES.items():
            app.router.add_get(path, partial(_send_file, file))
        for name in ENDPOINT_NAMES:
            app.router.add_get(f"/api/{name}", partial(_send_data, endpoints, name))
        # A query is cancelled when its browser leaves, and Ctrl-C waits for no client.
        runner = web.AppRunner(app, handler_cancellation=True, shutdown_timeout=0.01)
        await runner.setup()
        cleanup.push_async_callback(runner.cleanup)
        assert runner.server
        loop = asyncio.get_running_loop()
        connection = partial(_ViewerConnection, runner.server, loop=loop, **_CONNECTION_OPTIONS)
        try:
            listener = await loop.create_server(connection, access.host, port)
        except OSError as error:
            raise listen_error(error, access.host, port) from None
        cleanup.callback(listener.close)
        yield base_url(access.host, listener.sockets[0].getsockname()[1])


async def _send_file(file: Path, _: web.Request) -> web.Response:
    return _reply(file.read_bytes(), f"{_FILE_TYPES[file.suffix]}; charset=utf-8")


async def _send_data(endpoints: Endpoints, name: str, request: web.Request) -> web.Response:
    _log.debug("%s /api/%s", request.method, name)
    result = await endpoints.call(name, QueryParams(request.rel_url.raw_query_string))
    if isinstance(result, bytes):
        return _reply(result, "application/octet-stream")
    return _reply(orjson.dumps(result), "application/json")


def _make_middleware(access: AccessPolicy, warn: Callable[[str], None]) -> Middleware:
    """Return the middleware that checks each request, and turns every failure into an error reply of ours."""
    # The files hold no data, and it is the page that asks for the token and sends it.
    file_access = replace(access, token=None, no_token=True)

    @web.middleware
    async def check_and_handle(request: web.Request, handler: Handler) -> web.StreamResponse:
        headers = [(name.decode("latin-1"), value.decode("latin-1")) for name, value in request.raw_headers]
        policy = file_access if request.path in _FILES else access
        if refusal := policy.check(request.raw_path, headers):
            return _error_reply(request, *refusal)
        if request.method not in ("GET", "HEAD"):
            return _error_reply(request, 405, "read_only", "The page only reads. Send GET.")
        try:
            return await handler(request)
        except web.HTTPNotFound:
            return _error_reply(request, 404, "not_found", "There is no such page. Start at /.")
        except TurntapError as error:
            status = 400 if isinstance(error, InputError) else 503
            return _error_reply(request, status, "unanswered", str(error))
        except Exception:  # as when a run is pruned between two queries
            warn(traceback.format_exc(limit=-1))
            message = "This could not be read. Reload, and see the terminal for why."
            return _error_reply(request, 500, "failed", message)

    return check_and_handle


def _reply(body: bytes, content_type: str) -> web.Response:
    return web.Response(body=body, headers={"Content-Type": content_type, **_SECURITY_HEADERS})


def _error_reply(request: web.BaseRequest, status: int, code: str, message: str) -> web.Response:
    _log.debug("Answered a request with %d %s", status, code)
    body = error_body(detect_api(request.method, request.raw_path), f"turntap: {message}")
    headers = {"Content-Type": "application/json", "X-Turntap-Error": code}
    return web.Response(status=status, body=body, headers=headers)


class _ViewerConnection(web.RequestHandler):
    """Answers invalid HTTP, which no middleware sees. aiohttp would print a traceback, with any token in it."""

    def handle_error(
        self, request: web.BaseRequest, status: int = 500, exc: object = None, message: str | None = None
    ) -> web.Response:
        reason = (message or "").partition(":")[0]  # the rest quotes the request
        message = f"The request is not valid HTTP ({reason}). Use an http:// base URL."
        if isinstance(exc, LineTooLong):
            status, message = 431, "The request's headers are over 256 KB. Send fewer."
        return _error_reply(request, status, "bad_request", message)

    def log_exception(self, *args: Any, **kwargs: Any) -> None:
        _log.debug("Dropped a connection after %s", type(kwargs.get("exc_info")).__name__)
