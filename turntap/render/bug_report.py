"""A shrunk request, as a stack's maintainers would like to get it."""

import re

import orjson

from turntap.classify.turn.classifier import ClassifiedExchange
from turntap.render import markdown
from turntap.replay.shrink import Shrunk
from turntap.store.credentials import redact_echoes, secrets_in
from turntap.text import counted, printable
from turntap.version import __version__
from turntap.wire.curl import curl_command
from turntap.wire.neutral import Json

_REPLY_SHOWN = 4000


def _body(shrunk: Shrunk) -> Json:
    return dict(orjson.loads(shrunk.exchange.sent_body or shrunk.exchange.request_body))


def command_for(shrunk: Shrunk) -> str:
    return curl_command(shrunk.url, _body(shrunk), needs_key=shrunk.needs_key)


def bug_record(shrunk: Shrunk) -> Json:
    verdict = shrunk.smallest.verdict
    return {
        "outcome": verdict.outcome,
        "cause": verdict.cause,
        "request": _body(shrunk),
        "curl": command_for(shrunk),
        "requests": shrunk.requests,
        "reproduced": shrunk.reproduced,
        "checked": shrunk.checked,
        "stopped": shrunk.stopped,
    }


def bug_report(shrunk: Shrunk) -> str:
    """It may be published, so a key that the server quoted is taken out wherever it stands."""
    verdict, exchange = shrunk.smallest.verdict, shrunk.exchange
    stack = verdict.stack
    server = " ".join(filter(None, (stack.name, stack.version)))
    facts = {
        "server": server,
        "model": shrunk.smallest.request.model,
        "tool parser": stack.tool_parser,
        "template hash": stack.template_hash,
        "quantisation": stack.quantisation,
        "context size": stack.context_size,
    }
    reply = exchange.response_body.decode(errors="replace").strip()
    blocks = [
        markdown.heading(1, f"{verdict.outcome}{f' ({verdict.cause})' if verdict.cause else ''} on {server}"),
        markdown.paragraph(verdict.evidence, *(finding.evidence for finding in verdict.findings)),
        markdown.table(["setting", "value"], ([name, str(value)] for name, value in facts.items() if value)),
        markdown.heading(2, "To reproduce"),
        _fenced("sh", command_for(shrunk)),
        markdown.heading(
            2, f"What came back ({f'status {exchange.status}' if exchange.status else 'no reply'})"
        ),
        _fenced("", printable(reply[:_REPLY_SHOWN]) + ("…" if len(reply) > _REPLY_SHOWN else "")),
        markdown.paragraph(
            f"Reduced by turntap {__version__} from {_size(shrunk.original)} to {_size(shrunk.smallest)}, "
            f"in {counted(shrunk.requests, 'request')}.",
            f"This request failed in the same way {shrunk.reproduced} of {counted(shrunk.checked, 'time')}.",
            *([f"{shrunk.stopped} A smaller one may fail too."] if shrunk.stopped else []),
        ),
    ]
    keys = secrets_in(exchange.request_headers, "")
    return redact_echoes([], markdown.document(blocks).encode(), keys)[1].decode()


def _size(reading: ClassifiedExchange) -> str:
    request = reading.request
    size = counted(len(orjson.dumps(request.body)), "byte")
    return f"{counted(len(request.tools), 'tool')} and {counted(len(request.messages), 'message')} ({size})"


def _fenced(language: str, text: str) -> str:
    fence = "`" * max([3, *(len(run) + 1 for run in re.findall("`+", text))])
    return f"{fence}{language}\n{text}\n{fence}"
