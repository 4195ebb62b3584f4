"""Serves one test, fails it on a miss, and saves its recording once it has passed."""

import os
import shlex
import warnings
from collections.abc import Generator, Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from typing import Any

import pytest

from turntap.api_types import FixtureRecording
from turntap.errors import InputError, TurntapError
from turntap.proxy.base_urls import command_environment
from turntap.pytest_plugin.sessions import RECORD_AGAIN, USE_THE_FIXTURE, PlaybackSession, RecordingSession
from turntap.pytest_plugin.settings import FixtureSettings, read_settings

_REPORTER = "turntap-reporter"
_MAX_MISSES_SHOWN = 5
# The SDKs refuse to start without a key, which neither playback nor a local server needs.
_KEY_VARIABLES = {"OPENAI_API_KEY": "OPENAI_API_KEY", "ANTHROPIC_API_KEY": "ANTHROPIC_AUTH_TOKEN"}


@dataclass
class _ServedTest:
    settings: FixtureSettings
    session: PlaybackSession | RecordingSession
    as_expected: bool = True  # every phase so far has passed, or has failed under xfail


_SERVED = pytest.StashKey[_ServedTest]()


@contextmanager
def open_fixture(request: pytest.FixtureRequest) -> Iterator[FixtureRecording]:
    """Serve the test for the length of the block, with the clients' variables set."""
    plugins = request.config.pluginmanager
    # Registered only now, so that a suite without the fixture runs no hook of ours.
    if not plugins.has_plugin(_REPORTER):
        plugins.register(_Reporter(), _REPORTER)
    with ExitStack() as cleanup:
        try:
            settings = read_settings(request.node)
            session = _choose_session(settings, request)
            url = cleanup.enter_context(session.serve())
        except TurntapError as error:
            raise pytest.fail.Exception(f"turntap: {error}", pytrace=False) from None
        request.node.stash[_SERVED] = _ServedTest(settings, session)
        _set_variables(url, cleanup.enter_context(pytest.MonkeyPatch.context()))
        playing = isinstance(session, PlaybackSession)
        yield FixtureRecording(url=url, openai_url=f"{url}/v1", file=settings.file, playing=playing)


def _choose_session(
    settings: FixtureSettings, request: pytest.FixtureRequest
) -> PlaybackSession | RecordingSession:
    if settings.mode != "all" and settings.file.exists():
        return PlaybackSession(settings)
    if settings.mode == "none":
        advice = "Run the test once without --turntap-record=none, and commit that file."
        raise InputError(f"There is no recording {settings.file}. {advice}")
    return RecordingSession(settings, request.getfixturevalue("tmp_path_factory").mktemp("turntap"))


def _set_variables(url: str, patch: pytest.MonkeyPatch) -> None:
    for name, value in command_environment(url, os.environ).items():
        if os.environ.get(name) != value:
            patch.setenv(name, value)
    for name, alternative in _KEY_VARIABLES.items():
        if not (os.environ.get(name) or os.environ.get(alternative)):
            patch.setenv(name, "none")


class _Reporter:
    """Changes the reports of the tests that use the fixture. The code under test cannot catch a failure made here."""

    @pytest.hookimpl(hookwrapper=True, tryfirst=True)  # the outermost, so that xfail does not hide a miss
    def pytest_runtest_makereport(self, item: pytest.Item) -> Generator[None, Any, None]:
        outcome = yield
        served = item.stash.get(_SERVED, None)
        if served is None:
            return
        report: pytest.TestReport = outcome.get_result()
        served.as_expected &= report.passed or (report.when == "call" and hasattr(report, "wasxfail"))
        if isinstance(served.session, PlaybackSession):
            _check_playback(served, served.session, report)
        else:
            _check_recording(served, served.session, report)
        if report.when == "teardown":
            del item.stash[_SERVED]


def _check_playback(served: _ServedTest, session: PlaybackSession, report: pytest.TestReport) -> None:
    misses = [session.misses.pop(0) for _ in range(len(session.misses))]  # the server's thread may add more
    if not misses and report.when == "teardown" and served.as_expected and session.is_unused:
        misses = [f"The test sent turntap none of its recorded requests. {USE_THE_FIXTURE}"]
    if misses:
        served.as_expected = False
        shown = list(dict.fromkeys(misses))[:_MAX_MISSES_SHOWN]
        where = f"The recording is {served.settings.file}. {RECORD_AGAIN}"
        advice = "If a field changes on every run, name it in @pytest.mark.turntap(ignore=[...])."
        _fail(report, "\n".join([*shown, where, advice]))
    elif report.when == "teardown" and served.as_expected and session.is_empty:
        _warn_of_no_request(report)


def _check_recording(served: _ServedTest, session: RecordingSession, report: pytest.TestReport) -> None:
    session.note_environment()
    if report.failed:
        command = f"turntap diagnose --db {shlex.quote(str(session.db))}"
        report.sections.append(
            ("turntap", f"The test failed, so its recording is not saved. Try `{command}`.")
        )
    if report.when != "teardown" or not served.as_expected:
        return
    try:
        if not session.save():
            _warn_of_no_request(report)
    except TurntapError as error:
        _fail(report, f"The recording was not saved. {error}")


def _warn_of_no_request(report: pytest.TestReport) -> None:
    """Warn on every run, since a client that bypasses the fixture reaches a real server each time."""
    message = f"{report.nodeid} sent turntap no request for a model. {USE_THE_FIXTURE}"
    try:
        warnings.warn(pytest.PytestWarning(message), stacklevel=1)
    except pytest.PytestWarning as error:  # under filterwarnings = error
        _fail(report, str(error))


def _fail(report: pytest.TestReport, message: str) -> None:
    if report.failed:
        report.sections.append(("turntap", message))
        return
    report.outcome, report.longrepr = "failed", f"turntap: {message}"
    vars(report).pop("wasxfail", None)
