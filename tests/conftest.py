"""Options and fixtures that every test can use."""

import json
import signal
import socket
import sys
from dataclasses import dataclass

import pytest

from turntap.cli.app import main
from turntap.index.open_store import open_store
from turntap.store.recorder import Recorder
from turntap.store.store import prepare_database


def pytest_addoption(parser):
    parser.addoption("--quick", action="store_true", help="leave out the tests marked `server`")


def pytest_collection_modifyitems(config, items):
    if config.getoption("quick"):
        config.hook.pytest_deselected(items=[item for item in items if item.get_closest_marker("server")])
        items[:] = [item for item in items if not item.get_closest_marker("server")]


@pytest.fixture(autouse=True)
def _no_server_unless_marked(request, monkeypatch):
    """Keep `make check` quick: fail a test that listens on a socket without the mark `server`."""
    if request.config.getoption("quick"):
        message = "This test starts a server. Give it the mark `server`."
        monkeypatch.setattr(socket.socket, "listen", lambda *_: pytest.fail(message))


@pytest.fixture(autouse=True)
def _own_folder(tmp_path, monkeypatch):
    """No test sees the developer's database, config or terminal."""
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("COLUMNS", "80")
    for name in ("TURNTAP_DB", "TURNTAP_CONFIG", "TURNTAP_TOKEN", "TURNTAP_LOG", "FORCE_COLOR"):
        monkeypatch.delenv(name, raising=False)


@pytest.fixture
def db(tmp_path):
    """The default database of the folder that the test runs in."""
    return tmp_path / "turntap.db"


@pytest.fixture
def warnings():
    """What the `recorder` and the `store` have warned of."""
    return []


@pytest.fixture
def recorder(db, warnings):
    """Makes a recorder, to use in a `with`."""
    prepare_database(db)
    return lambda: Recorder(db, warnings.append)


@pytest.fixture
def store(db, warnings):
    with open_store(db, warnings.append, create=True) as opened:
        yield opened


@pytest.fixture
def interruptible():
    """A shell starts its background jobs with SIGINT ignored."""
    before = signal.signal(signal.SIGINT, signal.default_int_handler)
    yield
    signal.signal(signal.SIGINT, before)


@dataclass
class Result:
    status: int
    raw: bytes
    err: str

    @property
    def out(self):
        return self.raw.decode()

    @property
    def json(self):
        return json.loads(self.raw)

    @property
    def lines(self):
        return [json.loads(line) for line in self.raw.splitlines()]


@pytest.fixture
def cli(capfdbinary, monkeypatch):
    """Runs the real command line in this process."""

    def run(*arguments):
        monkeypatch.setattr(sys, "argv", ["turntap", *map(str, arguments)])
        capfdbinary.readouterr()
        with pytest.raises(SystemExit) as ended:
            main()
        out, err = capfdbinary.readouterr()
        return Result(ended.value.code, out, err.decode())

    return run


@pytest.fixture
def turns(cli):
    """What `turntap turns` lists, as records."""

    def listed(*arguments):
        result = cli("turns", *arguments, "--format", "jsonl")
        assert result.status == 0, result.err
        return result.lines

    return listed
