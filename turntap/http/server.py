"""The listening socket, and the connections that it accepted."""

import asyncio
import errno
from collections.abc import Callable

from turntap.errors import InputError
from turntap.http.server_connection import Connection
from turntap.http.server_request import Handler, ServerRequest

_BACKLOG = 4096

Accept = Callable[[ServerRequest], Handler | None]
"""Returns the request's handler, or None where it has answered already."""


class Server:
    def __init__(self, accept: Accept, is_stopping: Callable[[], bool] = lambda: False) -> None:
        self.accept = accept
        self.is_stopping = is_stopping
        self.name = ""
        self.connections: set[Connection] = set()
        self.accepted = 0

    async def listen(self, host: str, port: int) -> int:
        """Returns the port, which the system chooses where 0 is given."""
        loop = asyncio.get_running_loop()
        try:
            self._listener = await loop.create_server(lambda: Connection(self), host, port, backlog=_BACKLOG)
        except OSError as error:
            if error.errno == errno.EADDRINUSE:
                raise InputError(
                    f"Port {port} is in use. Stop what is using it, or choose another with --port."
                ) from None
            raise InputError(
                f"Cannot listen on {host}:{port}: {error.strerror or error}. Check --host and --port."
            ) from None
        return int(self._listener.sockets[0].getsockname()[1])

    async def close(self) -> None:
        self._listener.close()
        for connection in list(self.connections):
            connection.leave(stopped=True)
            connection.transport.abort()
        await self._listener.wait_closed()
