"""Durations and times, as users type them."""

import time
from datetime import UTC, datetime

import pytest

from turntap.errors import InputError
from turntap.times import format_time, parse_duration, parse_time


def utc(*parts):
    return datetime(*parts, tzinfo=UTC).timestamp()


NOW = utc(2026, 3, 29, 12)  # the day on which Berlin's clocks go forward


@pytest.fixture(autouse=True)
def in_berlin():
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("TZ", "CET-1CEST,M3.5.0,M10.5.0/3")
        time.tzset()
        yield
    time.tzset()


@pytest.mark.parametrize(
    ("text", "seconds"),
    [
        ("45s", 45),
        ("90m", 5400),
        ("1.5h", 5400),
        ("1h30m", 5400),
        (" 30 Days ", 2_592_000),
        ("2W", 1_209_600),
    ],
)
def test_a_duration_is_read(text, seconds):
    assert parse_duration(text) == seconds


@pytest.mark.parametrize("text", ["", "30", "d", "-2h", "30M", "5GB", "2mo", "1h30", "1e9s", "٣h", "1s" * 99])
def test_other_text_is_no_duration(text):
    assert parse_duration(text) is None


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("2h", NOW - 7200),
        ("2 hours ago", NOW - 7200),
        ("99999w", 0),
        ("now", NOW),
        ("2026-03-14", utc(2026, 3, 13, 23)),
        ("2026-03-14T09:30", utc(2026, 3, 14, 8, 30)),
        (" 2026-07-14  09:30:15 ", utc(2026, 7, 14, 7, 30, 15)),
        ("2026-03-14t09:30z", utc(2026, 3, 14, 9, 30)),
        ("2026-03-14T09:30:00-05:00", utc(2026, 3, 14, 14, 30)),
        ("9:30", utc(2026, 3, 29, 7, 30)),
        ("Yesterday", utc(2026, 3, 27, 23)),
        ("1773480600.5", 1773480600.5),
    ],
)
def test_a_time_is_read(text, expected):
    assert parse_time(text, NOW, "--since") == expected


def test_only_a_date_has_an_end_and_its_day_may_be_short():
    assert parse_time("today", NOW, "", end_of_day=True) - parse_time("2026-03-29", NOW, "") == 23 * 3600
    assert parse_time("2026-03-14T00:00", NOW, "", end_of_day=True) == utc(2026, 3, 13, 23)


@pytest.mark.parametrize(
    "text",
    ["", "2", "2026", "14/03/2026", "2026-02-30", "25:00", "0001-01-01", "9999-12-31", "1M", "\x1b[2J"],
)
def test_a_bad_time_is_refused_with_examples(text):
    with pytest.raises(InputError, match=r"^--until is '.*', which .*2026-03-14.*2h") as raised:
        parse_time(text, NOW, "--until", end_of_day=True)
    assert "\x1b" not in str(raised.value)


def test_a_written_time_reads_back():
    assert format_time(NOW) == "2026-03-29T14:00:00+02:00"
    assert parse_time(format_time(NOW), 0, "") == NOW
