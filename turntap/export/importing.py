"""Reading a file in whichever format it turns out to have."""

import re
from codecs import BOM_UTF8
from collections.abc import Callable, Iterator
from io import BufferedReader
from pathlib import Path

from turntap.errors import InputError
from turntap.export.captures import Captures, without_credentials
from turntap.export.flows import read_flows
from turntap.export.har_reader import read_har
from turntap.export.jsonl import read_jsonl
from turntap.export.redaction import NOTE
from turntap.store.records import Record
from turntap.text import counted
from turntap.wire.exchange import Exchange
from turntap.wire.values import encodable

_OUR_START = re.compile(rb'\{\s*"turntap"\s*:')
_FLOW_START = re.compile(rb"\d+:")


def read_file(path: Path, run: str | None, warn: Callable[[str], None]) -> Iterator[Record]:
    """`run` is for a capture's exchanges. By default it is named after the file."""
    captures, redacted = Captures(encodable(run or path.stem)), 0
    try:
        with path.open("rb") as file:
            for record in _records(str(path), file, captures):
                if isinstance(record, Exchange):
                    without_credentials(record)
                    redacted += NOTE in record.notes
                yield record
    except OSError as error:
        raise InputError(f"Cannot read {path}: {error.strerror}. Check the path.") from None
    for caution in captures.cautions(str(path)):
        warn(caution)
    if redacted:
        warn(
            f"{path} was redacted: the verdicts on its {counted(redacted, 'exchange')} come from what is left."
        )


def _records(name: str, file: BufferedReader, captures: Captures) -> Iterator[Record]:
    start = file.peek().removeprefix(BOM_UTF8).lstrip()
    if _OUR_START.match(start):
        return read_jsonl(name, file)
    if start.startswith(b"{"):
        return read_har(name, file.read(), captures)
    if _FLOW_START.match(start):
        return read_flows(name, file, captures)
    if start.startswith(b"SQLite format"):
        raise InputError(f"{name} is a database. Take it in with `turntap merge`.")
    raise InputError(
        f"{name} {'is not in a format that turntap reads' if start else 'is empty'}. "
        "Give an export of turntap's, a HAR file or a mitmproxy flow file, uncompressed and in UTF-8."
    )
