"""Detect the format of a file to import, and read its records."""

import re
import shutil
from codecs import BOM_UTF8
from collections.abc import Callable, Iterator
from io import BufferedReader
from pathlib import Path
from tempfile import TemporaryFile

from turntap.errors import InputError
from turntap.export.captures import CaptureConverter
from turntap.export.har import read_har
from turntap.export.jsonl import read_jsonl
from turntap.export.mitmproxy_import import read_flows
from turntap.store.echoes import EchoFilter
from turntap.store.records import Record
from turntap.text import counted
from turntap.wire.exchange import Exchange
from turntap.wire.json_values import fix_surrogates


def read_file(path: Path, run: str | None, warn: Callable[[str], None]) -> Iterator[Record]:
    """Yield the file's records, less credentials. A capture's go into `run`, or one named after the file."""
    converter, redacted = CaptureConverter(fix_surrogates(run or path.stem)), 0
    try:
        with path.open("rb") as file:
            for record in _read_any_format(str(path), file, converter):
                if isinstance(record, Exchange):
                    EchoFilter().redact_exchange(record)
                    redacted += "redacted" in record.notes
                yield record
    except OSError as error:
        raise InputError(f"Cannot read {path}: {error.strerror}. Check the path.") from None
    converter.warn_of_gaps(str(path), warn)
    if redacted:
        exchanges = counted(redacted, "exchange")
        warn(f"{path} was redacted: the verdicts on its {exchanges} come from what is left.")


def _read_any_format(name: str, file: BufferedReader, converter: CaptureConverter) -> Iterator[Record]:
    start = file.peek().removeprefix(BOM_UTF8).lstrip()
    if re.match(rb'\{\s*"turntap"\s*:', start):
        return read_jsonl(name, file)
    if start.startswith(b"{"):
        return _read_har(name, file, converter)
    if re.match(rb"\d+:", start):
        return read_flows(name, file, converter)
    if start.startswith(b"SQLite format"):
        raise InputError(f"{name} is a database. Add its runs with `turntap merge`.")
    advice = "Give a turntap export, a HAR file or a mitmproxy flow file, uncompressed and in UTF-8."
    raise InputError(f"{name} {'is not in a format that turntap reads' if start else 'is empty'}. {advice}")


def _read_har(name: str, file: BufferedReader, converter: CaptureConverter) -> Iterator[Record]:
    if file.seekable():
        yield from read_har(name, file, converter)
        return
    with TemporaryFile() as copy:  # a pipe cannot be read twice
        shutil.copyfileobj(file, copy)
        copy.seek(0)
        yield from read_har(name, copy, converter)
