"""The debug log's switch, and what it does with the text that it is given."""

import logging
import os

import pytest

from turntap.errors import InputError
from turntap.log import configure_log, subprocess_environment

LOG = logging.getLogger("turntap.example")


@pytest.fixture(autouse=True)
def _switch_off_afterwards(monkeypatch):
    yield
    monkeypatch.delenv("TURNTAP_LOG", raising=False)
    configure_log()


@pytest.mark.parametrize(
    ("setting", "shown"),
    [
        ("debug", ["often", "seldom"]),
        (" 1 ", ["often", "seldom"]),
        ("INFO", ["seldom"]),
        ("off", []),
        ("", []),
    ],
)
def test_the_variable_sets_the_level_here_and_in_our_subprocesses(setting, shown, monkeypatch, capfd):
    monkeypatch.setenv("TURNTAP_LOG", setting)
    for _ in range(2):
        configure_log()
        LOG.debug("often")
        LOG.info("seldom")
        assert [line.split()[-1] for line in capfd.readouterr().err.splitlines()] == shown
        monkeypatch.setenv("TURNTAP_LOG", subprocess_environment()["TURNTAP_LOG"])


def test_an_unknown_setting_names_the_choices(monkeypatch):
    monkeypatch.setenv("TURNTAP_LOG", "loud")
    with pytest.raises(InputError, match=r"'loud'\. Set it to debug, info or off"):
        configure_log()


def test_a_name_cannot_forge_a_line_or_steer_the_terminal(capfd):
    configure_log(verbose=True)
    LOG.debug("model %s", "m\nforged\x1b[2J")
    assert capfd.readouterr().err.endswith(" turntap.example: model m forged\\x1b[2J\n")


def test_logging_does_not_wait_for_a_full_pipe(capfd):
    configure_log(verbose=True)
    reading, writing = os.pipe()
    stderr = os.dup(2)
    os.dup2(writing, 2)
    try:
        for _ in range(2000):
            LOG.debug("x" * 900)
        assert 0 < os.read(reading, 1 << 22).count(b"\n") < 2000
    finally:
        os.dup2(stderr, 2)
        for descriptor in (reading, writing, stderr):
            os.close(descriptor)
