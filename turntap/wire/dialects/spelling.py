"""How a marker may be spelt in a text: whole, or with its end taken off by a stop sequence."""

import re
from collections.abc import Iterable


def marker_pattern(marker: str) -> str:
    """Return a pattern for a marker. Clients flatten wide characters, and Hunyuan adds a suffix to its tags."""
    pattern = re.escape(marker).replace("｜", "[｜|]").replace("▁", "[▁_]")
    return pattern[:-1] + r"(?::\w{1,32})?>" if re.fullmatch(r"</?\w+>", marker) else pattern


def is_stopped_marker(written: str, marker: str, stop: Iterable[str]) -> bool:
    """Return whether a stop sequence would leave just `written` of the marker, which may be nothing."""
    whole = re.compile(marker_pattern(marker))
    written, marker = _flatten(written), _flatten(marker)
    for sequence in map(_flatten, stop):
        restored = (written + sequence).lstrip()
        if restored and (marker.startswith(restored) or whole.match(restored)):
            return True
        if sequence.strip() and written.endswith(sequence.strip()) and marker.startswith(written):
            return True  # vLLM and SGLang can be asked to leave the stop sequence in the text
    return False


def _flatten(text: str) -> str:
    return text.replace("｜", "|").replace("▁", "_")
