"""The least forwarder that aiohttp allows, to compare with turntap's own server and client. It records nothing.

Usage: python aiohttp_forwarder.py UPSTREAM_PORT PORT
"""

import sys

import aiohttp
import uvloop
from aiohttp import web

_FRAMING_HEADERS = ("host", "connection", "transfer-encoding")


def _end_to_end(headers):
    return [(name, value) for name, value in headers.items() if name.lower() not in _FRAMING_HEADERS]


async def make_app(upstream_port: int) -> web.Application:
    session = aiohttp.ClientSession(f"http://127.0.0.1:{upstream_port}", auto_decompress=False)

    async def forward(request: web.Request) -> web.StreamResponse:
        headers, body = _end_to_end(request.headers), await request.read()
        async with session.request(request.method, request.path_qs, headers=headers, data=body) as upstream:
            reply = web.StreamResponse(status=upstream.status, headers=_end_to_end(upstream.headers))
            await reply.prepare(request)
            async for piece in upstream.content.iter_any():
                await reply.write(piece)
            return reply

    app = web.Application()
    app.router.add_route("*", "/{path:.*}", forward)
    app.on_cleanup.append(lambda _: session.close())
    return app


if __name__ == "__main__":
    upstream_port, port = map(int, sys.argv[1:])
    web.run_app(
        make_app(upstream_port), host="127.0.0.1", port=port, access_log=None, loop=uvloop.new_event_loop()
    )
