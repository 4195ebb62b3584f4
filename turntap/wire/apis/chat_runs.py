"""Shortens a chat stream before it is parsed, by joining events that differ only in their piece of text.

Such a *run* is nearly all of a stream, and nearly all of each event is the same as in the one before.
"""

import re

# Fields of a delta that add nothing when they come again.
_IDLE_FIELD = rb'(?:"\w++":(?:null|"")|"index":\d++|"type":"function"|"role":"assistant")'
_BEFORE, _AFTER = rb"(?:%b,)*+" % _IDLE_FIELD, rb"(?:,%b)*+\}" % _IDLE_FIELD
_TEXT_KEY = rb'"(?:content|reasoning_content|reasoning)"'
_ARGUMENTS_KEY = rb'(?P<call>"tool_calls":\[\{%b"function":\{%b"arguments")' % (_BEFORE, _BEFORE)
# These two allow no object but the one choice, since another might hold text too.
_START = rb'\n\ndata: \{[^\r\n{]*+\{[^\r\n{]*?"delta":\{%b(?:%b|%b):"' % (_BEFORE, _TEXT_KEY, _ARGUMENTS_KEY)
_END = rb'"%b(?(call)%b\]%b)[^\r\n{\[]*+' % (_AFTER, _AFTER, _AFTER)
# Valid alone, so that joining mends nothing: it begins with a whole character, and each escape is whole.
_PIECE = rb'(?![\x80-\xbf])(?:[^"\\\x00-\x1f]++|\\["\\/bfnrt]|\\u[0-9a-fA-F]{4})++'
_NEXT_EVENT = rb"(?P=start)%b(?P=end)(?=\n\n)" % _PIECE
_RUN = re.compile(rb"(?P<start>%b)%b(?P<end>%b)(?:%b){3,}+" % (_START, _PIECE, _END, _NEXT_EVENT))


def join_runs(stream: bytes) -> bytes:
    """Return a stream with fewer events that gives the same `Reply`."""
    return _RUN.sub(_join_run, stream)


def _join_run(run: re.Match[bytes]) -> bytes:
    """Keep the first and the last event apart: some rules look at a stream's ends, or at a call's last piece."""
    start, end = run["start"], run["end"]
    _, first, *middle, last = run[0].split(b"\n")[::2]
    piece = slice(len(start.lstrip()), -len(end))
    return b"\n\n" + first + start + b"".join([line[piece] for line in middle]) + end + b"\n\n" + last
