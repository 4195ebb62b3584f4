"""Writes a shrunk request as a bug report for a stack's maintainers: Markdown, JSON or a curl command."""

import re
from dataclasses import replace

import orjson

from turntap.classify.turn.classifier import ClassifiedExchange
from turntap.export.curl import curl_command
from turntap.render import markdown
from turntap.replay.tasks.shrink.shrinker import ShrinkResult
from turntap.store.credentials import could_be_word, find_passwords, find_secrets
from turntap.store.echoes import redact_echoes
from turntap.text import counted, printable
from turntap.version import __version__
from turntap.wire.json_values import parse_json
from turntap.wire.types import Json

_MAX_REPLY_CHARACTERS = 4000


def _request_body(shrunk: ShrinkResult) -> Json:
    return dict(parse_json(shrunk.exchange.sent_body or shrunk.exchange.request_body))


def bug_curl(shrunk: ShrinkResult) -> str:
    return curl_command(shrunk.exchange, shrunk.upstream)


def bug_record(shrunk: ShrinkResult) -> Json:
    verdict = shrunk.smallest.verdict
    return {
        "outcome": verdict.outcome,
        "cause": verdict.cause,
        "request": _request_body(shrunk),
        "curl": bug_curl(shrunk),
        "requests": shrunk.requests,
        "reproduced": shrunk.reproduced,
        "checked": shrunk.checked,
        "stopped": shrunk.stop_reason,
    }


def bug_markdown(shrunk: ShrinkResult) -> str:
    """Return the report as Markdown. It may be published, so any API key that the server quoted is removed."""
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
    if len(reply) > _MAX_REPLY_CHARACTERS:
        reply = reply[:_MAX_REPLY_CHARACTERS] + "…"
    failure = f"{verdict.outcome} ({verdict.cause})" if verdict.cause else verdict.outcome
    status = f"status {exchange.status}" if exchange.status else "no reply"
    keys = find_secrets(exchange.request_headers, "")
    keys += [each for each in find_passwords(exchange.request_headers) if not could_be_word(each)]
    # The command splits a long body into lines, and a key that is split would not be found.
    keyless = replace(exchange, sent_body=redact_echoes(exchange.upstream_body, keys))
    blocks = [
        markdown.heading(1, f"{failure} on {server}"),
        markdown.paragraph(verdict.evidence, *(finding.evidence for finding in verdict.findings)),
        markdown.table(["setting", "value"], ([name, str(value)] for name, value in facts.items() if value)),
        markdown.heading(2, "To reproduce"),
        _fenced_block("sh", curl_command(keyless, shrunk.upstream)),
        markdown.heading(2, f"What came back ({status})"),
        _fenced_block("", printable(reply)),
        markdown.paragraph(
            f"Reduced by turntap {__version__} from {_describe_size(shrunk.original)} "
            f"to {_describe_size(shrunk.smallest)}, in {counted(shrunk.requests, 'request')}.",
            f"This request failed in the same way {shrunk.reproduced} of {counted(shrunk.checked, 'time')}.",
            f"{shrunk.stop_reason} A smaller one may fail too." if shrunk.stop_reason else "",
        ),
    ]
    redacted = redact_echoes(markdown.document(blocks).encode(), keys)
    return redacted.decode()


def _describe_size(classified: ClassifiedExchange) -> str:
    request = classified.request
    size = counted(len(orjson.dumps(request.body)), "byte")
    return f"{counted(len(request.tools), 'tool')} and {counted(len(request.messages), 'message')} ({size})"


def _fenced_block(language: str, text: str) -> str:
    fence = "`" * max([3, *(len(run) + 1 for run in re.findall("`+", text))])
    return f"{fence}{language}\n{text}\n{fence}"
