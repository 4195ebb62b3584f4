"""The values of `--keep`."""

import pytest

from turntap.errors import InputError
from turntap.store.keep_limit import KeepLimit, parse_keep_limit


@pytest.mark.parametrize(
    ("text", "limit", "shown"),
    [
        ("30d", KeepLimit(seconds=30 * 86400), "30 days"),
        ("30m", KeepLimit(seconds=1800), "30 minutes"),
        (" 1 day ", KeepLimit(seconds=86400), "1 day"),
        ("1h30m", KeepLimit(seconds=5400), "90 minutes"),
        ("30MB", KeepLimit(size=30_000_000), "30 MB"),
        ("30 mb", KeepLimit(size=30_000_000), "30 MB"),
        ("1.5GB", KeepLimit(size=1_500_000_000), "1.5 GB"),
        ("2GiB", KeepLimit(size=2 << 30), "2.15 GB"),
    ],
)
def test_an_age_or_a_size(text, limit, shown):
    assert (parse_keep_limit(text), str(limit)) == (limit, shown)


@pytest.mark.parametrize(
    "text", ["30", "30M", "2G", "3mo", "", "-1d", "0d", "0MB", "500KB", "1,5GB", "1d 2GB", "inf", "1e3MB"]
)
def test_anything_unclear_is_refused(text):
    with pytest.raises(InputError, match=r"^--keep is '.*Give "):
        parse_keep_limit(text)
