"""Runs `classify.episode` on stored turns, and keeps its results in `turn_verdicts`."""

import logging
import sqlite3
import traceback
from collections.abc import Iterable
from pathlib import Path

import orjson

from turntap.classify.catalogue import Blame
from turntap.classify.classified_turn import FindingKind, retry_window
from turntap.classify.episode.detectors import TurnFacts
from turntap.classify.episode.neighbours import decode_summaries
from turntap.classify.episode.turn_verdict import GIVEN_UP, decide_turn, is_waiting
from turntap.classify.packed_metrics import combine_metrics, hash_value
from turntap.classify.verdict import Outcome, PromptVerdict
from turntap.index.waiting_turns import is_settled
from turntap.store.database import IN_JSON_ARRAY, Connection, SqliteError
from turntap.store.spool import live_recorders
from turntap.store.turns import decode_findings
from turntap.text import json_text

_log = logging.getLogger(__name__)

_SELECT_FACTS = f"""
SELECT l.seq, l.outcomes, l.repair_attempts, l.continued, l.last, l.ended, l.gap, e.connection, c.second_reading,
       v.outcome, v.evidence, v.findings, v.unrunnable, v.prompt_tokens, v.shape, v.figures,
       v.guess, v.blame, v.reason, v.place, v.valid, v.by_prompt,
       (SELECT summaries FROM summaries WHERE seq = l.deciding) AS summaries,
       (SELECT summaries FROM links p CROSS JOIN summaries s ON s.seq = p.deciding WHERE p.seq = l.parent) AS previous,
       (SELECT summaries FROM links n CROSS JOIN summaries s ON s.seq = n.deciding
        WHERE l.continued AND n.episode = l.episode AND n.seq > l.seq AND n.parent = l.seq
        ORDER BY n.seq LIMIT 1) AS following,
       opening.figures AS opening_figures,
       (SELECT json_group_array(DISTINCT sweep_size) FROM case_turns
        WHERE sweep_key = c.sweep_key AND r.kind = 'sweep') AS sweep_sizes
FROM links l CROSS JOIN verdicts v ON v.seq = l.deciding CROSS JOIN verdicts opening ON opening.seq = l.seq
CROSS JOIN exchanges e ON e.seq = l.deciding CROSS JOIN runs r ON r.id = e.run
LEFT JOIN case_turns c ON c.seq = l.deciding
WHERE l.seq {IN_JSON_ARRAY}
"""
_SAVE = """INSERT OR REPLACE INTO turn_verdicts VALUES (:seq, :shape, :figures, :outcome, :provisional, :waits_until,
           :connection, :outcomes, :evidence, :findings, :second_reading, :guess, :blame, :reason, :where)"""
_MARK_GIVEN_UP = """
UPDATE verdicts SET (outcome, cause, blame, evidence) = (:outcome, :cause, :blame, :evidence)
WHERE seq IN (SELECT :turn UNION SELECT seq FROM verdicts WHERE turn = :turn AND retry IS NOT NULL)
AND outcome = 'cancelled' AND seq != :last AND NOT (:repair_attempts AND cause = 'recorder_stopped')
"""


def decide_turns(db: Connection, path: Path, seqs: Iterable[int]) -> None:
    """Decide these turns anew. Call it within a transaction, so that each of their live recorders is seen."""
    recorders, cursor = live_recorders(path), db.execute(_SELECT_FACTS, (json_text(list(seqs)),))
    cursor.row_factory = sqlite3.Row
    for row in cursor.fetchall():
        try:
            _decide_and_save(db, row, recorders)
        except SqliteError:
            raise
        except Exception:  # a bug of ours must not hold up every exchange behind this one
            save_error(db, row["seq"], traceback.format_exc(limit=-1))


def save_error(db: Connection, seq: int, message: str) -> None:
    _log.info("Could not classify exchange %d. The table `unclassified` says why.", seq)
    db.execute("INSERT OR REPLACE INTO unclassified VALUES (?, ?)", (seq, message))


def _decode_prompt_verdict(stored: bytes) -> PromptVerdict:
    fields = orjson.loads(stored)
    return PromptVerdict(**fields | {"shown": decode_findings(json_text(fields["shown"]))})


def _decide_and_save(db: Connection, row: sqlite3.Row, recorders: tuple[str, ...]) -> None:
    deadline = row["ended"] + retry_window(row["gap"])
    facts = TurnFacts(
        outcome=Outcome(row["outcome"]),
        evidence=row["evidence"],
        guess=bool(row["guess"]),
        blame=row["blame"] and Blame(row["blame"]),
        reason=row["reason"],
        where=row["place"],
        valid=None if row["valid"] is None else bool(row["valid"]),
        findings=decode_findings(row["findings"]),
        by_prompt=row["by_prompt"] and _decode_prompt_verdict(row["by_prompt"]),
        summaries=row["summaries"] and decode_summaries(row["summaries"]),
        previous=row["previous"] and decode_summaries(row["previous"]),
        following=row["following"] and decode_summaries(row["following"]),
        attempt_outcomes=row["outcomes"].split(),
        repair_attempts=row["repair_attempts"],
        unrunnable=row["unrunnable"],
        continued=row["continued"],
        settled=row["continued"] or is_settled(deadline, row["connection"], recorders),
        prompt_tokens=row["prompt_tokens"],
        sweep_sizes=orjson.loads(row["sweep_sizes"]),
    )
    verdict = decide_turn(facts)
    waits_until = deadline if is_waiting(facts) else None
    is_same = (verdict.findings, verdict.reason, verdict.blame) == (facts.findings, facts.reason, facts.blame)
    if (
        is_same
        and len(verdict.attempt_outcomes) == 1
        and waits_until is None
        and row["second_reading"] is None
    ):
        db.execute("DELETE FROM turn_verdicts WHERE seq = ?", (row["seq"],))
        return
    if verdict.attempt_outcomes != facts.attempt_outcomes:
        turn = {"turn": row["seq"], "last": row["last"], "repair_attempts": row["repair_attempts"]}
        db.execute(_MARK_GIVEN_UP, GIVEN_UP | turn)
    finding_kinds = [tuple(FindingKind.from_finding(finding)) for finding in verdict.findings]
    changes = [verdict.attempt_outcomes, verdict.provisional, verdict.reason, verdict.blame, verdict.guess]
    decided = {
        "shape": hash_value([row["shape"], row["repair_attempts"], changes, finding_kinds]),
        "figures": combine_metrics(row["opening_figures"], row["figures"]),
        "outcomes": " ".join(verdict.attempt_outcomes),
        "findings": orjson.dumps(verdict.findings).decode() if verdict.findings else None,
        "waits_until": waits_until,
    }
    db.execute(_SAVE, dict(row) | verdict._asdict() | decided)
