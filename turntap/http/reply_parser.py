"""Parses the replies of one connection, with no I/O.

httptools reads every ordinary reply. A head that it refuses is read again by `lenient_head`, and that connection
is never reused.
"""

import re

import httptools

from turntap.http.headers import Headers, encode_head, has_no_body, header
from turntap.http.lenient_head import InvalidHttpError, read_head

_MAX_HEAD = 256 << 10
_ABOUT_HEADERS = re.compile("header|Content-Length|Transfer-Encoding")
_PARSER_ERRORS = (httptools.HttpParserError, httptools.HttpParserUpgrade)


class ReplyParser:
    """Call `begin` for each reply, then `feed` until it is `complete` or has a `fault`. httptools calls `on_`."""

    def __init__(self) -> None:
        self._pieces: list[bytes] = []
        self.on_body = self._pieces.append  # saves a Python call for each event
        self._parser = self._new_parser()
        self._refused = False  # httptools refused the head

    def begin(self, method: str) -> None:
        self.status = 0  # until the final head is whole
        self.reason = ""
        self.headers: Headers = []
        self.complete = self.reusable = False
        self.fault: str | None = None
        self._is_head_request = method == "HEAD"
        self._head = b""
        self._framing = self.headers

    def feed(self, data: bytes) -> bytes:
        """Take bytes from the connection, and return those of the body."""
        if not self.status:
            self._head += data
        if not self._refused or self.status:
            try:
                self._parser.feed_data(data)
            except _PARSER_ERRORS as error:
                self._on_error(error)
        if not self.status:
            self._continue_head()
        body = b"".join(self._pieces)
        self._pieces.clear()
        return b"" if self._is_head_request else body

    def ends_by_closing(self) -> bool:
        """Tell whether the connection's end is also the end of a whole reply."""
        framed = header(self._framing, "content-length") or header(self._framing, "transfer-encoding")
        return bool(self.status) and (not framed or has_no_body("", self.status))

    def close(self) -> None:
        del self._parser  # it refers back to us

    def _new_parser(self) -> httptools.HttpResponseParser:
        parser = httptools.HttpResponseParser(self)
        parser.set_dangerous_leniencies(lenient_spaces_after_chunk_size=True)  # they leave no size in doubt
        return parser

    def _on_error(self, error: Exception) -> None:
        self.reusable = False
        if not self.status:
            self._refused = True
        elif _ABOUT_HEADERS.search(str(error)):  # a trailer, which follows a whole body and is dropped anyway
            self.complete = True
        elif not self.complete:
            self._fail(f"its chunked body is broken ({error})")

    def _fail(self, reason: object) -> None:
        self.fault = f"The server's reply is not valid HTTP: {reason}."

    def _continue_head(self) -> None:
        try:
            head = read_head(self._head) if self._refused else None
        except InvalidHttpError as error:
            self._fail(error)
            return
        if head is None:
            if len(self._head) > _MAX_HEAD:
                self._fail(f"its head is over {_MAX_HEAD >> 10} KB")
            return
        # httptools still reads the body, after a head of ours that says only how it is framed.
        self._parser, self.headers = self._new_parser(), []
        plain = encode_head(f"HTTP/1.1 {head.status} ", [*head.framing, ("Connection", "close")])
        try:
            self._parser.feed_data(plain + head.rest)
        except _PARSER_ERRORS as error:
            self._on_error(error)
        self.reason, self.headers, self._framing = head.reason, head.headers, head.framing

    def on_message_begin(self) -> None:
        if self.complete:
            raise InvalidHttpError("a second reply follows")

    def on_status(self, reason: bytes) -> None:
        self.reason += reason.decode("latin-1")

    def on_header(self, name: bytes, value: bytes) -> None:
        if self.status:  # a trailer
            return
        if name.lower() == b"transfer-encoding" and value != b"chunked":
            raise InvalidHttpError("httptools would let any coding through")
        self.headers.append((name.decode("latin-1"), value.decode("latin-1")))

    def on_headers_complete(self) -> None:
        status = self._parser.get_status_code()
        if status < 100 or status == 101:
            raise InvalidHttpError("no HTTP follows this status")
        if status < 200:
            self.reason = ""
            self.headers.clear()
            return
        self.status, self._head = status, b""
        self.complete = self._is_head_request  # the parser would wait for a body

    def on_message_complete(self) -> None:
        if self.status:
            self.complete, self.reusable = True, self._parser.should_keep_alive()
