"""Stored look-ups, which say what a server is, and probes, whose results apply to that server's other traffic."""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass, replace
from typing import Any

import orjson

from turntap.classify.stack_info import StackInfo
from turntap.store.database import Connection, get_state, set_state, wrap_connection
from turntap.text import json_text

PROBE_PREFIX = "probe-"  # a probe's result is stored as a look-up whose id begins with this
ANSWER_PREFIX = "prompt-"  # before an attempt's id, it stands for the stored prompt of that attempt
# New look-ups wait in `state`, since a recorder that outlives an upgrade must leave them to the new version.
NEW_LOOKUP = "new lookup "
# The first release fails on any other key in `lookups.stack`, so the others are kept in `state`, by the look-up's id.
_FORMAT_1_FIELDS = (
    *("name", "version", "tool_parser", "reasoning_parser", "takes_tools", "takes_tools_evidence"),
    *("template_hash", "quantisation", "context_size"),
)
_LATER_FIELDS = "stack "
_CHANGES = "look-up changes"


@dataclass(frozen=True)
class LookupRecord:
    """What a server said about itself and one model, at the time `asked`."""

    id: str
    upstream: str
    model: str
    asked: float
    stack: StackInfo


def save_lookup(db: Connection, fields: Mapping[str, Any]) -> None:
    """Store the fields of a `LookupRecord`, in place of any look-up with that id."""
    stack = orjson.loads(orjson.dumps(fields["stack"]))
    first = {name: stack.pop(name) for name in _FORMAT_1_FIELDS if name in stack}
    wrap_connection(db).table("lookups").insert({**fields, "stack": json_text(first)}, replace=True)
    db.execute("DELETE FROM state WHERE name = ?", (_LATER_FIELDS + fields["id"],))
    if later := {name: value for name, value in stack.items() if value is not None}:
        set_state(db, _LATER_FIELDS + fields["id"], json_text(later))


def mark_new_lookup(db: Connection, lookup_id: str) -> None:
    """Have the indexer classify again the attempts that this look-up bears on."""
    set_state(db, NEW_LOOKUP + lookup_id, lookup_id)
    set_state(db, _CHANGES, count_lookup_changes(db) + 1)


def count_lookup_changes(db: Connection) -> int:
    """Return how many times `mark_new_lookup` has been called on this database."""
    return get_state(db, _CHANGES) or 0


def delete_lookups(db: Connection, lookup_ids: Iterable[str]) -> None:
    for lookup_id in lookup_ids:
        db.execute("DELETE FROM lookups WHERE id = ?", (lookup_id,))
        db.execute("DELETE FROM state WHERE name = ?", (_LATER_FIELDS + lookup_id,))


def read_lookups(db: Connection, condition: str, **parameters: object) -> Iterator[LookupRecord]:
    query = f"""SELECT id, upstream, model, asked, stack, (SELECT value FROM state WHERE name = '{_LATER_FIELDS}' || id)
                FROM lookups WHERE {condition}"""
    for lookup_id, upstream, model, asked, first, later in db.execute(query, parameters):
        stack = StackInfo(**orjson.loads(first) | orjson.loads(later or "{}"))
        yield LookupRecord(lookup_id, upstream, model, asked, stack)


def find_lookup(db: Connection, lookup_id: str) -> LookupRecord | None:
    return next(read_lookups(db, "id = :id", id=lookup_id), None)


class ProbeResults:
    """Every stored probe, by server and model."""

    def __init__(self, db: Connection) -> None:
        self._probes: defaultdict[tuple[str, str], list[LookupRecord]] = defaultdict(list)
        for probe in read_lookups(db, "id > :prefix AND id < :prefix || 'g'", prefix=PROBE_PREFIX):
            self._probes[probe.upstream, probe.model].append(probe)

    def complete(self, stack: StackInfo, upstream: str, model: str, when: float) -> StackInfo | None:
        """Return the stack with `takes_tools` from this server's nearest probe, or None if that adds nothing."""
        if stack.takes_tools is not None:
            return None
        probes = [each for each in self._probes[upstream, model] if _is_same_server(stack, each.stack)]
        if not probes:
            return None
        found = min(probes, key=lambda probe: abs(probe.asked - when)).stack
        return replace(stack, takes_tools=found.takes_tools, takes_tools_evidence=found.takes_tools_evidence)


def _is_same_server(one: StackInfo, other: StackInfo) -> bool:
    names = [None if each.name == "unknown" else each.name for each in (one, other)]
    pairs = (names, (one.version, other.version), (one.template_hash, other.template_hash))
    return all(mine is None or theirs is None or mine == theirs for mine, theirs in pairs)


def attempts_affected(db: Connection, lookup_id: str) -> list[int]:
    """Return the `seq` of each attempt whose verdict a new look-up may change."""
    query = "SELECT seq FROM awaiting WHERE lookup = ?"
    if lookup_id.startswith(ANSWER_PREFIX):
        query = "SELECT seq FROM exchanges JOIN verdicts USING (seq) WHERE id = ?"
        lookup_id = lookup_id.removeprefix(ANSWER_PREFIX)
    elif lookup_id.startswith(PROBE_PREFIX):
        query = """SELECT seq FROM verdicts WHERE tools_sent AND setting IN (
                   SELECT s.id FROM lookups l JOIN settings s USING (upstream, model) WHERE l.id = ?
                   AND (json_extract(s.stack, '$.takes_tools') IS NULL OR s.stack LIKE '%a probe found%'))"""
    return [seq for (seq,) in db.execute(query, (lookup_id,))]
