"""`--verbose` and TURNTAP_LOG switch the debug log on."""

import logging
import sys

import pytest

from tests.support.commands import COMMANDS
from tests.support.recordings import record
from tests.support.replies import answering, exchange
from turntap.index import open_store
from turntap.log import configure_log

LOGGED = "turntap.example: opening the database"
PRINT_CHILD = "import os, sys; print(sys.argv[1:], os.environ.get('TURNTAP_LOG'))"


@pytest.fixture(autouse=True)
def _log_when_the_database_opens(db, monkeypatch):
    def logging_open(*arguments, **keywords):
        logging.getLogger("turntap.example").debug("opening the database")
        return real_open(*arguments, **keywords)

    record(db, exchange(reply=answering("Hi")))
    real_open = open_store.open_store
    monkeypatch.setattr(open_store, "open_store", logging_open)
    monkeypatch.delenv("TURNTAP_LOG", raising=False)
    yield
    monkeypatch.delenv("TURNTAP_LOG", raising=False)
    configure_log()


@pytest.mark.parametrize("words", ["--verbose runs", "runs --verbose", "--verbose runs --verbose"])
def test_the_flag_logs_to_stderr_and_leaves_the_data_alone(cli, words):
    logged = cli(*words.split(), "--format", "json")
    plain = cli("runs", "--format", "json")
    assert LOGGED in logged.err
    assert (logged.status, logged.out, plain.err) == (0, plain.out, "")


@pytest.mark.parametrize(("level", "logs"), [("debug", True), ("info", False), ("off", False)])
def test_the_variable_sets_the_level(cli, monkeypatch, level, logs):
    monkeypatch.setenv("TURNTAP_LOG", level)
    assert (LOGGED in cli("runs").err) is logs
    assert LOGGED in cli("runs", "--verbose").err


def test_an_unknown_level_is_refused_in_one_line(cli, monkeypatch):
    monkeypatch.setenv("TURNTAP_LOG", "loud")
    result = cli("runs")
    assert (result.status, result.err) == (2, "TURNTAP_LOG is 'loud'. Set it to debug, info or off.\n")


@pytest.mark.parametrize("command", COMMANDS)
def test_every_command_accepts_and_lists_the_flag(cli, command):
    result = cli(command, "--verbose", "--help")
    assert (result.status, result.out.count("--verbose")) == (0, 1)


@pytest.mark.server
@pytest.mark.parametrize("words", ["--verbose run --no-identify", "run --verbose --no-identify --"])
def test_run_passes_neither_the_flag_nor_the_variable_to_its_command(cli, words):
    result = cli(*words.split(), sys.executable, "-c", PRINT_CHILD)
    assert result.out == "[] None\n"
    assert LOGGED in result.err


@pytest.mark.server
@pytest.mark.parametrize("words", ["run --no-identify", "run --no-identify --"])
def test_a_flag_after_the_commands_first_word_belongs_to_the_command(cli, words):
    result = cli(*words.split(), sys.executable, "-c", PRINT_CHILD, "--verbose")
    assert result.out == "['--verbose'] None\n"
    assert LOGGED not in result.err
