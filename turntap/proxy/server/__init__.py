"""An HTTP/1.1 server that adds no headers and passes each piece on as it comes."""

from turntap.proxy.server.listener import Server
from turntap.proxy.server.visit import Handler, Visit, reason_for

__all__ = ["Handler", "Server", "Visit", "reason_for"]
