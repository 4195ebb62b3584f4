"""Reads the durations and times that users type, and writes times that read back the same."""

import re
from datetime import date, datetime, time, timedelta

from turntap.errors import InputError
from turntap.text import one_line

_SECONDS_BY_UNIT = {
    **dict.fromkeys(("s", "sec", "secs", "second", "seconds"), 1),
    **dict.fromkeys(("m", "min", "mins", "minute", "minutes"), 60),
    **dict.fromkeys(("h", "hr", "hrs", "hour", "hours"), 3600),
    **dict.fromkeys(("d", "day", "days"), 86400),
    **dict.fromkeys(("w", "week", "weeks"), 7 * 86400),
}
_PART = re.compile(r"([0-9]{1,12}(?:\.[0-9]+)?) ?([a-zA-Z]+) ?")
_DATE = re.compile(r"[0-9]{4}-[0-9]{2}-[0-9]{2}|[0-9]{8}")
_TIME_OF_DAY = re.compile(r"[0-9]{1,2}:[0-9]{2}(:[0-9]{2})?")
_UNIX_TIME = re.compile(r"[0-9]{10}(\.[0-9]+)?")
_DAYS_BACK = {"today": 0, "yesterday": 1}
_MAX_LENGTH = 64
_YEARS = range(1970, 9999)
_EXAMPLES = "Give a date (2026-03-14), a time (2026-03-14T09:30, with or without Z or +01:00), or an age (90m, 2h, 7d)."


def parse_duration(text: str) -> float | None:
    """Return the seconds in `90m`, `1.5h`, `1h30m` or `30 days`, or None if the text is no duration.

    `30M` is none, since it may mean months or megabytes.
    """
    text = " ".join(text.split())
    if not text or len(text) > _MAX_LENGTH or _PART.sub("", text):
        return None
    parts = _PART.findall(text)
    if any(unit == "M" or unit.lower() not in _SECONDS_BY_UNIT for _, unit in parts):
        return None
    return sum(float(number) * _SECONDS_BY_UNIT[unit.lower()] for number, unit in parts)


def parse_time(text: str, now: float, name: str, *, end_of_day: bool = False) -> float:
    """Return the Unix time that the text names. A time with no zone is local, and a duration counts back from `now`.

    A date means the start of that day, or with `end_of_day` the start of the next. `name` is for the error.
    """
    text = " ".join(text.split())
    try:
        if (age := 0.0 if text.lower() == "now" else parse_duration(text.removesuffix(" ago"))) is not None:
            return max(now - age, 0.0)
        if _UNIX_TIME.fullmatch(text):
            return float(text)
        moment = _read_moment(text, date.fromtimestamp(now), end_of_day)
        if moment.year in _YEARS:
            return moment.timestamp()
    except (ValueError, OverflowError):
        pass
    raise InputError(f"{name} is '{one_line(text, _MAX_LENGTH)}', which turntap cannot read. {_EXAMPLES}")


def _read_moment(text: str, today: date, end_of_day: bool) -> datetime:
    if _TIME_OF_DAY.fullmatch(text):
        return datetime.combine(today, time.fromisoformat(text if text[2] == ":" else f"0{text}"))
    if text.lower() in _DAYS_BACK:
        day = today - timedelta(days=_DAYS_BACK[text.lower()])
    elif _DATE.fullmatch(text):
        day = date.fromisoformat(text)
    else:
        return datetime.fromisoformat(text.upper())
    return datetime.combine(day + timedelta(days=end_of_day), time())


def format_time(seconds: float) -> str:
    """Return a Unix time as ISO local time with its zone, to the second."""
    return datetime.fromtimestamp(seconds).astimezone().isoformat(timespec="seconds")
