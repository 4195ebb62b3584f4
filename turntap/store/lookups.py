"""What probes learned, applied to the same server's other traffic."""

from collections import defaultdict
from dataclasses import replace

import orjson

from turntap.classify.stack_info import StackInfo
from turntap.store.database import Connection

PROBE_PREFIX = "probe-"
"""A probe's result is kept as a look-up whose id begins with this."""


class ProbeResults:
    def __init__(self, db: Connection) -> None:
        self._found: defaultdict[tuple[str, str], list[tuple[float, StackInfo]]] = defaultdict(list)
        query = "SELECT upstream, model, asked, stack FROM lookups WHERE id > :prefix AND id < :prefix || 'g'"
        for upstream, model, asked, stack in db.execute(query, {"prefix": PROBE_PREFIX}):
            self._found[upstream, model].append((asked, StackInfo(**orjson.loads(stack))))

    def complete(self, stack: StackInfo, upstream: str, model: str, when: float) -> StackInfo | None:
        """The stack with `takes_tools` from the nearest probe that met the same server, if that adds anything."""
        if stack.takes_tools is not None:
            return None
        same = [probe for probe in self._found.get((upstream, model), ()) if _is_same_server(stack, probe[1])]
        if not same:
            return None
        _, probed = min(same, key=lambda probe: abs(probe[0] - when))
        return replace(
            stack, takes_tools=probed.takes_tools, takes_tools_evidence=probed.takes_tools_evidence
        )


def _is_same_server(one: StackInfo, other: StackInfo) -> bool:
    facts = [
        (each.name if each.name != "unknown" else None, each.version, each.template_hash)
        for each in (one, other)
    ]
    return all(mine is None or theirs is None or mine == theirs for mine, theirs in zip(*facts, strict=True))


def attempts_affected_by_probe(db: Connection, upstream: str, model: str) -> list[int]:
    """The attempts whose verdict a new probe of this server may change."""
    query = """SELECT seq FROM verdicts WHERE tools_sent AND setting IN (
                   SELECT id FROM settings WHERE upstream = ? AND model = ?
                   AND (json_extract(stack, '$.takes_tools') IS NULL OR stack LIKE '%a probe found%'))"""
    return [seq for (seq,) in db.execute(query, (upstream, model))]
