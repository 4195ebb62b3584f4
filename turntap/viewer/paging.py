"""Finds where a page of a list starts."""

from turntap.viewer.query import QueryParams


def page_start(query: QueryParams, total: int, size: int) -> int:
    """Return the parameter `start`. One past the end gives the last page, since the list may have shrunk."""
    start = query.number("start")
    return start if start < total else max(total - 1, 0) // size * size
