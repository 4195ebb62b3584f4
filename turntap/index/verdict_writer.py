"""Stores classified attempts: links each one, writes its verdict, and has the turns that it changed decided."""

import traceback
from collections.abc import Sequence
from dataclasses import fields
from functools import lru_cache
from operator import attrgetter
from pathlib import Path
from typing import Self

import orjson

from turntap.classify.episode.neighbours import (
    carry_forward,
    decode_summaries,
    encode_summaries,
    previous_matters,
)
from turntap.classify.linking.link_index import MAX_CANDIDATES, TurnNode
from turntap.classify.linking.linker import link_attempt
from turntap.index.classifier import VERDICT_COLUMNS, ClassifiedAttempt, ClassifierError, ClassifierResult
from turntap.index.turn_verdicts import decide_turns, save_error
from turntap.store.database import IN_JSON_ARRAY, Connection, SqliteError, read_value
from turntap.text import json_text

_COLUMNS = ("setting", "shape", *VERDICT_COLUMNS)
_INSERT = f"""INSERT INTO verdicts (seq, turn, retry, retry_certain, {", ".join(_COLUMNS)})
              VALUES (?, ?, ?, ?{", ?" * len(_COLUMNS)})"""
_UPDATE = f"UPDATE verdicts SET {', '.join(f'{name} = ?' for name in _COLUMNS)} WHERE seq = ? RETURNING turn"
_SAVE_SETTING = """INSERT INTO settings VALUES (NULL, (SELECT id FROM runs WHERE name = ?), ?, ?, ?, ?, ?, ?)
                   ON CONFLICT DO UPDATE SET arm = arm RETURNING id"""
# A turn may also change when it is continued or revised, or when its question in a sweep is asked at another size.
_SELECT_NEIGHBOURS = f"""SELECT seq FROM turn_verdicts WHERE seq {IN_JSON_ARRAY}
                         UNION SELECT l.seq FROM links l CROSS JOIN verdicts v ON v.seq = l.deciding
                         WHERE l.seq {IN_JSON_ARRAY} AND v.findings IS NOT NULL
                         UNION SELECT seq FROM case_turns WHERE sweep_key {IN_JSON_ARRAY}"""
_SELECT_PREVIOUS = """SELECT summaries FROM links l CROSS JOIN links parent ON parent.seq = l.parent
                      CROSS JOIN summaries s ON s.seq = parent.deciding WHERE l.seq = ?"""
_SELECT_SUMMARIES = "SELECT summaries FROM summaries WHERE seq = ?"
_SELECT_FOLLOWING = f"""SELECT deciding FROM links
                        WHERE episode IN (SELECT episode FROM links WHERE seq {IN_JSON_ARRAY})
                        AND seq > ? AND parent {IN_JSON_ARRAY}"""

_LINK_FIELDS = [field.name for field in fields(TurnNode)]
_link_values = attrgetter(*_LINK_FIELDS)
_SAVE_LINK = f"REPLACE INTO links ({', '.join(_LINK_FIELDS)}) VALUES ({', '.join('?' * len(_LINK_FIELDS))})"
_FIND_LINKS = f"""SELECT {", ".join(_LINK_FIELDS)} FROM link_keys JOIN links ON seq = turn
                  WHERE key = ? ORDER BY turn DESC LIMIT {MAX_CANDIDATES}"""
_KNOWN_KEYS = "SELECT value FROM json_each(?) WHERE EXISTS (SELECT 1 FROM link_keys k WHERE k.key = value)"

_decode_recent = lru_cache(256)(decode_summaries)  # a turn's own are soon needed again, by the next turn


class SqlLinkIndex:
    """A `LinkIndex` on the tables `links` and `link_keys`, so that any process can take up where another left off."""

    def __init__(self, db: Connection) -> None:
        self._db = db

    def find(self, key: int) -> list[TurnNode]:
        return [TurnNode(*row) for row in self._db.execute(_FIND_LINKS, (key,))]

    def known(self, keys: Sequence[int]) -> set[int]:
        return {key for (key,) in self._db.execute(_KNOWN_KEYS, (orjson.dumps(keys).decode(),))}

    def save(self, node: TurnNode, keys: Sequence[int] = ()) -> None:
        self._db.execute(_SAVE_LINK, _link_values(node))
        if keys:
            rows = [(key, node.seq) for key in keys]
            self._db.executemany("INSERT OR IGNORE INTO link_keys VALUES (?, ?)", rows)

    def mark_continued(self, node: TurnNode) -> None:
        self._db.execute("UPDATE links SET continued = 1 WHERE seq = ?", (node.seq,))

    def save_purpose(self, node: TurnNode) -> None:
        query = "UPDATE links SET purpose = ?, parent_episode = ? WHERE seq = ?"
        self._db.execute(query, (node.purpose, node.parent_episode, node.seq))

    def remove_key(self, key: int, node: TurnNode) -> None:
        self._db.execute("DELETE FROM link_keys WHERE key = ? AND turn = ?", (key, node.seq))


class VerdictWriter:
    """Writes verdicts within one transaction. As its `with` ends, each turn that has changed is decided once."""

    def __init__(self, db: Connection, path: Path) -> None:
        self._db = db
        self._path = path
        self._index = SqlLinkIndex(db)
        self._setting_ids: dict[tuple[str, ...], int] = {}
        self._changed: set[int] = set()
        # Continued or revised. They are decided again if they were before, or have findings.
        self._touched: list[int] = []
        self._sweep_keys: list[int] = []
        self._resummarised: list[int] = []  # revised turns whose summaries changed

    def __enter__(self) -> Self:
        return self

    def __exit__(self, error: object, *_: object) -> None:
        if error is None and (self._changed or self._touched):
            touched = json_text(self._touched)
            keys = (touched, touched, json_text(self._sweep_keys))
            found = self._db.execute(_SELECT_NEIGHBOURS, keys)
            decide_turns(self._db, self._path, self._changed.union(seq for (seq,) in found))

    def add(self, seq: int, result: ClassifierResult) -> None:
        """Store a new attempt. Give attempts in the order in which they ended."""
        try:
            if isinstance(result, ClassifiedAttempt):
                self._link_and_insert(seq, result)
        except SqliteError:
            raise
        except Exception:  # a bug of ours must not hold up every exchange behind this one
            result = ClassifierError(traceback.format_exc(limit=-1))
        if isinstance(result, ClassifierError):
            save_error(self._db, seq, result.message)

    def revise(self, seq: int, result: ClassifierResult) -> None:
        """Replace an attempt's verdict, now that more is known about its stack. That never moves a link."""
        if isinstance(result, ClassifiedAttempt):
            for (turn,) in self._db.execute(_UPDATE, (*self._column_values(result), seq)).fetchall():
                summaries = read_value(self._db, _SELECT_SUMMARIES, (seq,))
                if self._compare_with_previous(seq, turn, result) or result.needs_deciding:
                    self._changed.add(turn)
                else:  # a probe can revise every turn, and most have no row in `turn_verdicts`
                    self._touched.append(turn)
                if summaries != read_value(self._db, _SELECT_SUMMARIES, (seq,)):
                    self._resummarised.append(turn)
                self._save_case(seq, result)
        elif isinstance(result, ClassifierError):
            save_error(self._db, seq, result.message)

    def take_outdated(self) -> list[int]:
        """Return the attempts to revise next: each was compared with summaries that have since changed."""
        turns, self._resummarised = self._resummarised, []
        if not turns:
            return []
        rows = self._db.execute(_SELECT_FOLLOWING, (json_text(turns), min(turns), json_text(turns)))
        return [seq for (seq,) in rows]

    def _link_and_insert(self, seq: int, attempt: ClassifiedAttempt) -> None:
        turn, retry, certain = link_attempt(self._index, seq, attempt.link_input)
        self._db.execute(_INSERT, (seq, turn.seq, retry, certain, *self._column_values(attempt)))
        if attempt.awaited_lookup:
            self._db.execute("INSERT INTO awaiting VALUES (?, ?)", (attempt.awaited_lookup, seq))
        self._save_case(seq, attempt)
        is_affected = self._compare_with_previous(seq, None if turn.parent is None else turn.seq, attempt)
        if turn.parent is not None:
            self._touched.append(turn.parent)
        if retry or attempt.needs_deciding or is_affected:
            self._changed.add(turn.seq)

    def _compare_with_previous(self, seq: int, turn: int | None, attempt: ClassifiedAttempt) -> bool:
        """Save the attempt's summaries. Return whether the turn before `turn` shows anything about it."""
        stored, matters = attempt.summaries, False
        if stored is None:
            return False
        if turn is not None and (row := self._db.execute(_SELECT_PREVIOUS, (turn,)).fetchone()):
            previous, own = _decode_recent(row[0]), _decode_recent(stored)
            current = carry_forward(previous, own)
            if current != own:
                stored = encode_summaries(current)
            matters = previous_matters(attempt.link_input.outcome, previous, current)
        self._db.execute("REPLACE INTO summaries VALUES (?, ?)", (seq, stored))
        return matters

    def _save_case(self, seq: int, attempt: ClassifiedAttempt) -> None:
        if attempt.case:
            self._db.execute("INSERT OR REPLACE INTO case_turns VALUES (?, ?, ?, ?)", (seq, *attempt.case))
            if attempt.case.sweep_key is not None:
                self._sweep_keys.append(attempt.case.sweep_key)

    def _column_values(self, attempt: ClassifiedAttempt) -> tuple[object, ...]:
        setting = self._setting_ids.get(attempt.setting)
        if setting is None:
            [(setting,)] = self._db.execute(_SAVE_SETTING, attempt.setting)
            self._setting_ids[attempt.setting] = setting
        return setting, setting + attempt.kind, *attempt.verdict
