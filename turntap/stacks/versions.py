"""Compares a server's version with the release that brought a feature."""

import re

_RELEASE = re.compile(r"v?(\d{1,6})\.(\d{1,6})(?:\.(\d{1,6}))?")
_UNTAGGED = ((0, 0, 0), (0, 1, 0))  # what builds from source report where they find no tag


def is_before(version: str | None, release: str) -> bool | None:
    """Return whether `version` is older than `release`, or None where the version does not tell."""
    own, other = _numbers(version or ""), _numbers(release)
    return None if own is None or other is None or own in _UNTAGGED else own < other


def _numbers(version: str) -> tuple[int, ...] | None:
    found = _RELEASE.match(version)
    return tuple(int(part or 0) for part in found.groups()) if found else None
