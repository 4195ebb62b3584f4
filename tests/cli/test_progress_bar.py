"""The progress bar: on stderr, only on a terminal, and only for a job that lasts."""

import pytest

from turntap.cli import output


@pytest.mark.parametrize(("terminal", "lasts"), [(True, True), (True, False), (False, True)])
def test_a_long_job_shows_a_bar_and_leaves_its_data_on_stdout(monkeypatch, capsys, terminal, lasts):
    monkeypatch.setenv("TERM", "xterm")
    monkeypatch.setenv("TTY_COMPATIBLE", str(int(terminal)))
    monkeypatch.setattr(output, "_LONG_JOB", 0 if lasts else 3600)
    with output.long_job_bar(10, "Counting") as advance:
        advance(7)
        print("data")
    out, err = capsys.readouterr()
    assert out == "data\n"
    assert ("Counting" in err and "7/10" in err) if terminal and lasts else err == ""
