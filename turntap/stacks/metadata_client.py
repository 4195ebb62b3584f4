"""Plain JSON calls to a server's metadata routes, which generate nothing and are not recorded.

Importing aiohttp takes a few hundred milliseconds, so import this module before traffic flows.
"""

import asyncio
import logging
from typing import Any

import aiohttp
import orjson
from aiohttp import ClientHandlerType, ClientRequest, ClientResponse
from yarl import URL

from turntap.http.address import ServerAddress
from turntap.http.headers import Headers
from turntap.text import one_line
from turntap.wire.apis import read_reply
from turntap.wire.encoding import MAX_BODY, decompress
from turntap.wire.json_values import UnreadableError, as_object, make_writable, parse_json
from turntap.wire.types import Api, Json

_DEADLINE = 5.0
_MAX_ERROR_TEXT = 400
_JSON = "application/json"
_NO_HTTP_ANSWER = (aiohttp.ClientConnectorError, aiohttp.ClientResponseError, TimeoutError)

_log = logging.getLogger(__name__)


class _AbortingConnector(aiohttp.TCPConnector):
    """Ends its connection on exit. aiohttp only begins to close TLS, which then lasts until the server agrees."""

    _transport: asyncio.Transport | None = None

    async def connect(self, *args: Any, **kwargs: Any) -> aiohttp.connector.Connection:
        connection = await super().connect(*args, **kwargs)
        self._transport = connection.transport
        return connection

    async def close(self, *, abort_ssl: bool = False) -> None:
        if self._transport:
            self._transport.abort()
        await super().close(abort_ssl=abort_ssl)


class MetadataClient:
    """Call it with a path to GET, or with a body too to POST. Each call has its own session: close nothing."""

    def __init__(self, address: ServerAddress, credentials: Headers, deadline: float | None = None) -> None:
        self._address, self._deadline = address, deadline or _DEADLINE
        headers = address.with_login([*credentials, ("User-Agent", "turntap"), ("Connection", "close")])
        # Our headers are decoded as Latin-1, and aiohttp encodes them as UTF-8.
        self._headers = [(name, value.encode("latin-1").decode(errors="replace")) for name, value in headers]
        self.unresponsive = False  # once the server has not answered, asking again would only waste time
        self.refusal: tuple[int, str] | None = None  # the status and message of the last call, if not a 200
        self.refused_key = False  # some call got a 401 or a 403
        self.connect_problem = ""  # why no connection could be made, and what to do

    async def __call__(self, path: str, body: Json | None = None) -> Json:
        """Return the JSON object that came with a 200, or else an empty one."""
        if self.unresponsive:
            return {}
        self.refusal = None
        try:
            async with asyncio.timeout(self._deadline), _AbortingConnector() as connector:
                return await self._fetch(connector, path, body)
        except (aiohttp.ClientError, OSError, ValueError, UnreadableError) as error:
            self.unresponsive = isinstance(error, _NO_HTTP_ANSWER)
            if isinstance(error, aiohttp.ClientConnectorError):
                self.connect_problem = self._address.explain_connect_error(error.os_error)
            # Only the type, since aiohttp's messages quote the query.
            _log.debug("%s%s failed: %s", self._address.url, path.partition("?")[0], type(error).__name__)
            return {}

    async def _fetch(self, connector: aiohttp.BaseConnector, path: str, body: Json | None) -> Json:
        address = self._address
        async with aiohttp.request(
            "GET" if body is None else "POST",
            URL(address.url.removesuffix(address.prefix) + address.request_target(path), encoded=True),
            data=None if body is None else aiohttp.BytesPayload(orjson.dumps(body), content_type=_JSON),
            headers=self._headers,
            skip_auto_headers=("Accept", "Accept-Encoding"),
            ssl=address.tls_context() or True,
            connector=connector,
            allow_redirects=False,
            auto_decompress=False,  # `decompress` limits the size
            middlewares=(_send_once,),
        ) as reply:
            _log.debug("%s%s answered %d", address.url, path.partition("?")[0], reply.status)
            content = bytearray()
            while len(content) <= MAX_BODY and (piece := await reply.content.readany()):
                content += piece
        if reply.status != 200:
            error = read_reply(Api.CHAT, bytes(content), list(reply.headers.items()), reply.status).error
            self.refusal = reply.status, one_line(error or reply.reason or "", _MAX_ERROR_TEXT)
            self.refused_key |= reply.status in (401, 403)
            return {}
        return as_object(make_writable(parse_json(decompress(bytes(content), list(reply.headers.items())))))


async def _send_once(request: ClientRequest, send: ClientHandlerType) -> ClientResponse:
    """Keep aiohttp from repeating a GET on which the server hung up."""
    try:
        return await send(request)
    except (aiohttp.ServerDisconnectedError, aiohttp.ClientOSError) as error:
        if isinstance(error, aiohttp.ClientConnectorError):
            raise
        raise aiohttp.ClientConnectionError from error
