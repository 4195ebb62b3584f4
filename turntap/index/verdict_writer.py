"""Storing what follows from an exchange: its verdict and its place."""

import traceback
from typing import Any

from turntap.classify.causes import Cause
from turntap.classify.linking.linker import link_attempt
from turntap.classify.verdict import Blame, Outcome
from turntap.index.classifier import VERDICT_COLUMNS, ClassifiedAttempt, ClassifierError, ClassifierResult
from turntap.index.link_index import SqlLinkIndex
from turntap.store.database import Connection, SqliteError

_COLUMNS = ("setting", "shape", *VERDICT_COLUMNS)
_INSERT = (
    f"INSERT INTO verdicts (seq, turn, retry, retry_certain, {', '.join(_COLUMNS)}) "
    f"VALUES (?, ?, ?, ?{', ?' * len(_COLUMNS)})"
)
_UPDATE = f"UPDATE verdicts SET {', '.join(f'{column} = ?' for column in _COLUMNS)} WHERE seq = ?"
_SETTING = """INSERT INTO settings VALUES (NULL, (SELECT id FROM runs WHERE name = ?), ?, ?, ?, ?, ?, ?)
              ON CONFLICT DO UPDATE SET arm = arm RETURNING id"""
_GAVE_UP = (Outcome.TIMEOUT, Cause.CLIENT_TIMEOUT, Blame.UNKNOWN, "The client hung up and then retried.")


class VerdictWriter:
    """Holds a cache, so it lives for one transaction."""

    def __init__(self, db: Connection) -> None:
        self._db = db
        self._index = SqlLinkIndex(db)
        self._settings: dict[tuple[str, ...], int] = {}

    def add(self, seq: int, assessment: ClassifierResult) -> None:
        try:
            if isinstance(assessment, ClassifiedAttempt):
                self._place(seq, assessment)
        except SqliteError:
            raise
        except Exception:
            assessment = ClassifierError(traceback.format_exc(limit=-1))
        self._note_fault(seq, assessment)

    def revise(self, seq: int, assessment: ClassifierResult) -> None:
        """For when more is known about the stack. That never moves a link."""
        row = self._db.execute("SELECT outcome FROM verdicts WHERE seq = ?", (seq,)).fetchone()
        if row and isinstance(assessment, ClassifiedAttempt):
            self._db.execute(_UPDATE, (*self._values(assessment), seq))
            if (assessment.sighting.outcome, row[0]) == (Outcome.CANCELLED, Outcome.TIMEOUT):
                self._mark_given_up(seq)
        self._note_fault(seq, assessment)

    def _place(self, seq: int, judged: ClassifiedAttempt) -> None:
        placed = link_attempt(self._index, seq, judged.sighting)
        self._db.execute(_INSERT, (seq, placed.turn.seq, placed.retry, placed.certain, *self._values(judged)))
        if placed.gave_up is not None:
            self._mark_given_up(placed.gave_up)
        if judged.awaits:
            self._db.execute("INSERT INTO awaiting VALUES (?, ?)", (judged.awaits, seq))

    def _note_fault(self, seq: int, assessment: ClassifierResult) -> None:
        if isinstance(assessment, ClassifierError):
            self._db.execute("INSERT OR REPLACE INTO unclassified VALUES (?, ?)", (seq, assessment.error))

    def _mark_given_up(self, seq: int) -> None:
        """Its shape is left: an attempt that was given up never decides its turn."""
        self._db.execute(
            "UPDATE verdicts SET (outcome, cause, blame, evidence) = (?, ?, ?, ?) WHERE seq = ?",
            (*_GAVE_UP, seq),
        )

    def _values(self, judged: ClassifiedAttempt) -> tuple[Any, ...]:
        if judged.setting not in self._settings:
            self._settings[judged.setting] = self._db.execute(_SETTING, judged.setting).fetchall()[0][0]
        setting = self._settings[judged.setting]
        return setting, setting + judged.shape, *judged.verdict
