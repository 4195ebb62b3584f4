"""The two ways to serve one test: record from the upstream, or play its file back."""

import os
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import Any

from turntap.api import record
from turntap.api.arguments import warn
from turntap.classify.stack_info import StackInfo
from turntap.errors import InputError, UnfinishedError
from turntap.export.file_import import read_file
from turntap.http.access import AccessPolicy
from turntap.index.open_store import open_store
from turntap.proxy.loop_thread import serve_in_thread
from turntap.proxy.playback import PlaybackIndex, lists_models, open_playback
from turntap.pytest_plugin.saving import save_recording
from turntap.pytest_plugin.settings import FixtureSettings
from turntap.store.records import Record, RunRecord
from turntap.text import counted, one_line
from turntap.wire.apis import detect_api
from turntap.wire.exchange import Ending, Exchange
from turntap.wire.parsed_exchange import parse_exchange

RECORD_AGAIN = "To record the test again, delete that file or pass --turntap-record=all."
USE_THE_FIXTURE = "Make the client after the fixture, or give it turntap_recording.openai_url or .url."


class PlaybackSession:
    """Answers a test's requests from its file, each recorded answer once, and keeps a message for each miss."""

    def __init__(self, settings: FixtureSettings) -> None:
        self.misses: list[str] = []
        try:
            exchanges = _exchanges(list(read_file(settings.file, None, warn)))
        except InputError as error:
            raise InputError(f"{str(error).partition(' Nothing was imported.')[0]} {RECORD_AGAIN}") from None
        turns = {each.id: each for each in exchanges if _is_turn(each)}
        stacks = {parse_exchange(each).upstream_request.model: StackInfo() for each in turns.values()}
        self._index = PlaybackIndex(
            turns, turns.__getitem__, stacks, ignored=settings.ignored_fields, play_once=True
        )
        self._excused = settings.ignored_routes | {_route(each) for each in exchanges if each.status == 404}

    @contextmanager
    def serve(self) -> Iterator[str]:
        server = open_playback(
            self._index, AccessPolicy(), 0, self.misses.append, on_other_route=self._check_route
        )
        with serve_in_thread(server) as url:
            yield url

    @property
    def is_empty(self) -> bool:
        return len(self._index) == 0

    @property
    def is_unused(self) -> bool:
        """Whether there are turns to play, and the test has asked for none."""
        return not (self.is_empty or self._index.played)

    def _check_route(self, method: str, route: str) -> None:
        if route not in self._excused:
            self.misses.append(_explain_route(method, route))


class RecordingSession:
    """Records a test's requests in a database in `folder`, from which `save` writes the file."""

    def __init__(self, settings: FixtureSettings, folder: Path) -> None:
        self._settings = settings
        self._run = settings.file.stem
        self._client_db = self.db = folder / "turntap.db"
        self._environment = dict(os.environ)

    @contextmanager
    def serve(self) -> Iterator[str]:
        arguments: dict[str, Any] = {"identify": False, **self._settings.record_arguments}
        with ExitStack() as proxies:
            url = proxies.enter_context(record(run=self._run, db=self.db, **arguments)).url
            if arguments.keys() - {"upstream", "config", "identify", "quiet"}:
                # A second proxy records what the client got from the first, so playback needs no channel or cap.
                self._client_db = self.db.with_name("client.db")
                outer = record(
                    url,
                    run=self._run,
                    db=self._client_db,
                    identify=False,
                    config=arguments.get("config"),
                    max_body=900,
                )
                url = proxies.enter_context(outer).url
            yield url

    def note_environment(self) -> None:
        """Remember the variables as the test has set them, since they may hold keys."""
        self._environment |= os.environ

    def save(self) -> int:
        """Write the file, and return its number of turns. Raise TurntapError if it could not be played back."""
        upstream_records = _read_records(self.db)
        records = upstream_records if self._client_db == self.db else _read_records(self._client_db)
        for exchange in _exchanges(upstream_records):
            if exchange.ending is Ending.UNREACHABLE:
                raise UnfinishedError(
                    f"{exchange.fault} To record from another server, pass --turntap-upstream."
                )
        if lost := sum(sum(each.lost.values()) for each in records if isinstance(each, RunRecord)):
            raise UnfinishedError(
                f"{counted(lost, 'exchange')} could not be stored. Check the disk's free space."
            )
        exchanges = _exchanges(records)
        for exchange in exchanges:
            route = _route(exchange)
            is_played = _is_turn(exchange) or lists_models(route) or exchange.status == 404
            if not (is_played or route in self._settings.ignored_routes):
                raise InputError(_explain_route(exchange.method, route))
        save_recording(self._settings.file, records, self._settings.ignored_fields, self._environment)
        return sum(map(_is_turn, exchanges))


def _read_records(db: Path) -> list[Record]:
    with open_store(db, warn) as store:
        return list(store.records())


def _exchanges(records: list[Record]) -> list[Exchange]:
    return sorted((each for each in records if isinstance(each, Exchange)), key=lambda each: each.started)


def _is_turn(exchange: Exchange) -> bool:
    return detect_api(exchange.method, exchange.path) is not None


def _route(exchange: Exchange) -> str:
    return exchange.path.partition("?")[0]


def _explain_route(method: str, route: str) -> str:
    route = one_line(route)
    advice = f"If the client can do with a 404 there, add ignore=[{route!r}] to the marker turntap."
    return f"{method} {route} cannot be played back, since only turns are stored. {advice}"
