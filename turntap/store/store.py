"""`Store`: the database's queries, as the rest of turntap asks them."""

from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import AbstractContextManager, closing, contextmanager
from dataclasses import dataclass
from difflib import get_close_matches
from pathlib import Path
from typing import TYPE_CHECKING, Any

import orjson

from turntap.classify.classified_turn import ClassifiedTurn
from turntap.classify.plays import TaskResult
from turntap.classify.prompt_answer import PromptAnswer
from turntap.classify.verdict import Finding
from turntap.errors import InputError
from turntap.store import database
from turntap.store.activity import RunActivity, read_activity
from turntap.store.attempt_outlines import AttemptOutline, read_attempt_outlines
from turntap.store.browse import PageReader
from turntap.store.database import read_value
from turntap.store.episodes import EpisodeReader
from turntap.store.exchanges import ExchangeReader
from turntap.store.prompt_answers import read_answers
from turntap.store.records import Record, read_records
from turntap.store.replays import ReplayReader
from turntap.store.runs import IN_RUN, SIDE_KINDS, Run, RunTotals, Selection, list_runs, prune_runs
from turntap.store.scope import Scope
from turntap.store.spool import live_recorders
from turntap.store.subsets import narrow_selections
from turntap.store.task_results import PlayTurns, find_play_turns, read_output, read_results
from turntap.store.turns import decode_calls, decode_findings, read_turns, selection_sql
from turntap.store.unclassified import count_unclassified, find_unclassified, unclassified_ids
from turntap.store.unfinished_merges import read_unfinished_merges
from turntap.text import json_text, one_line
from turntap.wire.exchange import Exchange
from turntap.wire.types import ToolCall

if TYPE_CHECKING:
    from turntap.classify.turn_table import TurnTable

_BATCH_SIZE = 500
_SELECT_SEQS = """SELECT opening.seq FROM exchanges opening CROSS JOIN links l ON l.seq = opening.seq
                  LEFT JOIN verdicts v ON v.seq = l.deciding"""
_SELECT_ATTEMPTS = """
WITH opening AS (SELECT seq FROM exchanges WHERE id = ?)
SELECT seq, id, outcome, cause, evidence, retry, retry_certain, calls, findings, guess, blame, reason, place
FROM verdicts JOIN exchanges USING (seq)
WHERE seq IN (SELECT seq FROM opening UNION SELECT seq FROM verdicts WHERE turn IN opening AND retry IS NOT NULL)
ORDER BY seq
"""


@dataclass
class StoredAttempt:
    """One attempt of a turn, with its own verdict."""

    exchange: Exchange
    outcome: str
    cause: str | None
    evidence: str
    retry: str | None  # how it was joined to the turn; None for the first
    certain: bool
    calls: Sequence[ToolCall]
    findings: Sequence[Finding]
    guess: bool
    blame: str | None = None
    reason: str | None = None
    where: str | None = None

    def record(self) -> dict[str, object]:
        sent = self.exchange
        verdict = {"id": sent.id, "outcome": self.outcome, "cause": self.cause, "evidence": self.evidence}
        link = {"link": self.retry, "link_certain": self.certain}
        times = {"started": sent.started, "latency": sent.ended - sent.started}
        return {**verdict, **link, "status": sent.status, "ending": sent.ending, **times}


@contextmanager
def read_store(path: Path, warn: Callable[[str], None]) -> Iterator["Store"]:
    """Open the store as it stands, without indexing. It cannot write, and so waits for no writer."""
    with closing(database.connect(path, create=False)) as db, database.translate_errors(path):
        db.execute("PRAGMA query_only = ON")
        yield Store(db, path, warn)


def prepare_database(path: Path) -> None:
    """Create the database, or check that it is ours, without waiting for anyone."""
    database.connect(path, create=True).close()


class Store:
    """An open database. Where a method takes selections, none means every run but the side runs."""

    def __init__(self, db: database.Connection, path: Path, warn: Callable[[str], None]) -> None:
        self.path = path
        self.warn = warn
        self.browse = PageReader(db, path)
        self.replays = ReplayReader(db)
        self.episodes = EpisodeReader(db)
        self._db = db

    def runs(self) -> list[Run]:
        return list_runs(self._db, self._unstored_losses())

    def _unstored_losses(self) -> Mapping[str, int]:
        """Count by run the losses that only the spools know: a full disk keeps them out of the database too."""
        return {}

    def run_kind(self, run: str) -> str | None:
        kind: str | None = read_value(self._db, "SELECT kind FROM runs WHERE name = ?", (run,))
        return kind

    def selected_runs(self, selections: Sequence[Selection]) -> list[Run]:
        named = {selection.run for selection in selections}
        return [run for run in self.runs() if (run.name in named if named else run.kind not in SIDE_KINDS)]

    def half_merged_runs(self, selections: Sequence[Selection]) -> set[str]:
        """Return the selected runs to which a merge has yet to bring exchanges. With no selection, all such runs."""
        runs = {run for run, merge in read_unfinished_merges(self._db) if merge.left}
        return runs & {selection.run for selection in selections} if selections else runs

    def select(self, spec: str) -> Selection:
        """Parse RUN or RUN:ARM. An arm may be named by some of its parts, as `text` or `ollama/text`."""
        names = [name for (name,) in self._db.execute("SELECT name FROM runs ORDER BY created DESC")]
        if spec in names:
            return Selection(spec)
        run = max((name for name in names if spec.startswith(f"{name}:")), key=len, default=None)
        if run is None:
            close = get_close_matches(spec.partition(":")[0], names, n=1)
            advice = f"Did you mean {one_line(close[0])}? " if close else ""
            raise InputError(f"There is no run named {one_line(spec)}. {advice}`turntap runs` lists them.")
        wanted, arms = spec[len(run) + 1 :], self.arms(run)
        if wanted in arms:
            return Selection(run, (wanted,))
        matching = tuple(arm for arm in arms if set(wanted.split("/")) <= set(arm.split("/")))
        if matching:
            return Selection(run, matching)
        known = one_line(", ".join(arms), 600) or "none"
        raise InputError(f"Run {one_line(run)} has no arm {one_line(wanted)}. Name one of its arms: {known}.")

    def select_all(
        self, specs: Sequence[str] | None, scope: Scope, *, side_runs: bool = False
    ) -> list[Selection]:
        """Parse each RUN or RUN:ARM, and narrow them to the scope. With `side_runs`, no name means those too."""
        selections = [self.select(spec) for spec in specs or ()]
        if scope and not selections:
            runs = self._db.execute("SELECT name, kind FROM runs ORDER BY created").fetchall()
            kinds = dict.fromkeys(self._unstored_losses(), "recording") | dict(runs)
            selections = [
                Selection(name) for name, kind in kinds.items() if side_runs or kind not in SIDE_KINDS
            ]
        return self.narrow(selections, scope, specs or ()) if scope else selections

    def narrow(
        self, selections: Sequence[Selection], scope: Scope, named: Sequence[str] = ()
    ) -> list[Selection]:
        with self.snapshot():
            return narrow_selections(self._db, selections, scope, named, self._unstored_losses())

    def arms(self, run: str) -> list[str]:
        query = f"SELECT arm FROM settings WHERE {IN_RUN} GROUP BY arm ORDER BY min(id)"
        with_turns = [arm for (arm,) in self._db.execute(query, {"run": run})]
        played = (result.arm for result in self.task_results([Selection(run)], with_output=False))
        return list(dict.fromkeys([*with_turns, *played]))

    def task_results(
        self, selections: Sequence[Selection] = (), *, with_output: bool = True
    ) -> list[TaskResult]:
        """Return the results of the selected studies' finished plays, in the order in which those began."""
        return read_results(self._db, selections, with_output=with_output)

    def play_output(self, run: str, play: str) -> str | None:
        """Return what the harness printed in a play, or None if that has no result."""
        return read_output(self._db, run, play)

    def play_turns(self, run: str) -> dict[str, PlayTurns]:
        return find_play_turns(self._db, run)

    def totals(self, run: str) -> RunTotals:
        query = f"""SELECT count(*) FILTER (WHERE episode = seq), count(*)
                    FROM exchanges JOIN links USING (seq) WHERE {IN_RUN}"""
        return RunTotals(*self._db.execute(query, {"run": run}).fetchone())

    def activity(self, run: str) -> RunActivity:
        return read_activity(self._db, run)

    def idle_runs(self, since: float) -> list[str]:
        """Return the names of the runs in which nothing has happened since this time."""
        query = """SELECT name FROM runs
                   WHERE coalesce((SELECT max(ended) FROM exchanges WHERE run = runs.id), created) < ?"""
        return [name for (name,) in self._db.execute(query, (since,))]

    def prune(self, names: Sequence[str]) -> int:
        """Delete the runs, and return the number of bytes freed."""
        with database.bulk_mode(self._db):
            return prune_runs(self._db, names)

    def snapshot(self) -> AbstractContextManager[None]:
        return database.snapshot(self._db)

    def records(
        self, selections: Sequence[Selection] = (), on_damage: Callable[[str], None] | None = None
    ) -> Iterator[Record]:
        """Yield what an export holds. Here no selection means the side runs too."""
        return read_records(self._db, selections, on_damage)

    def turns(self, selections: Sequence[Selection] = ()) -> Iterator[ClassifiedTurn]:
        """Yield the turns in order of first attempt. Only their seqs are sorted, so the first comes soon."""
        where, parameters = selection_sql(self._db, selections)
        seqs = self._db.execute(f"{_SELECT_SEQS} {where} ORDER BY opening.started, opening.seq", parameters)
        while batch := seqs.fetchmany(_BATCH_SIZE):
            yield from read_turns(self._db, [seq for (seq,) in batch]).values()

    def count_turns(self, selections: Sequence[Selection] = ()) -> int:
        where, parameters = selection_sql(self._db, selections)
        return read_value(self._db, f"SELECT count(*) FROM ({_SELECT_SEQS} {where})", parameters) or 0

    @contextmanager
    def table(
        self,
        selections: Sequence[Selection],
        metrics: Iterable[str] = (),
        *,
        join_replays: bool = False,
        keep_unfinished: bool = False,
    ) -> "Iterator[TurnTable]":
        """Read the turns for counting. Each of the `metrics` takes memory, so ask only for those needed.

        With `join_replays`, an episode and its replays on every arm count as one, as do all runs of a case,
        and all plays of a task. The turns of a study's unfinished plays are left out, unless `keep_unfinished`.
        """
        from turntap.store.turn_table import read_table  # it loads numpy, which a recorder does not need

        with self.snapshot():
            yield read_table(self._db, selections, metrics, join_replays, keep_unfinished)

    def turn(self, prefix: str) -> ClassifiedTurn:
        """Return a turn, given the id of any of its attempts, or the start of one."""
        query = """SELECT DISTINCT turn FROM exchanges JOIN verdicts USING (seq)
                   WHERE id >= :prefix AND id < :prefix || 'g' LIMIT 2"""  # ids are hexadecimal
        seqs = [seq for (seq,) in self._db.execute(query, {"prefix": one_line(prefix).lower()})]
        if not seqs and (reason := find_unclassified(self._db, prefix=one_line(prefix).lower())):
            raise InputError(f"That exchange was not classified. {reason}")
        if not seqs:
            raise InputError(f"There is no turn {one_line(prefix)}. `turntap turns` lists them.")
        if len(seqs) > 1:
            raise InputError(f"Several turns begin with '{one_line(prefix)}'. Give more of the id.")
        return read_turns(self._db, seqs)[seqs[0]]

    def runs_with_unclassified(self, selections: Sequence[Selection]) -> list[Run]:
        runs = self.selected_runs(selections) if count_unclassified(self._db) else []
        return [run for run in runs if run.unclassified]

    def unclassified_ids(self) -> set[str]:
        """Return the ids of the exchanges that the classifier failed on. Parsing one may crash the process."""
        return unclassified_ids(self._db)

    def attempts(self, turn_id: str) -> list[StoredAttempt]:
        rows = self._db.execute(_SELECT_ATTEMPTS, (turn_id,)).fetchall()
        return [
            StoredAttempt(
                self._read_exchange(seq),
                outcome,
                cause,
                evidence,
                retry,
                bool(certain),
                decode_calls(calls),
                decode_findings(findings),
                bool(guess),
                *fault,
            )
            for seq, _, outcome, cause, evidence, retry, certain, calls, findings, guess, *fault in rows
        ]

    def attempt_outlines(self, turn_id: str) -> list[AttemptOutline]:
        return read_attempt_outlines(self._db, turn_id)

    def attempt_ids(self, turn_id: str) -> list[str]:
        return [attempt_id for _, attempt_id, *_ in self._db.execute(_SELECT_ATTEMPTS, (turn_id,))]

    def deciding_exchange(self, turn_id: str) -> Exchange:
        """Return the attempt whose verdict is the turn's."""
        query = "SELECT deciding FROM exchanges JOIN links USING (seq) WHERE id = ?"
        return self._read_exchange(read_value(self._db, query, (turn_id,)))

    def exchange(self, exchange_id: str) -> Exchange:
        seq = read_value(self._db, "SELECT seq FROM exchanges WHERE id = ?", (exchange_id,))
        return self._read_exchange(seq)

    def prompt_answer(self, attempt_id: str) -> PromptAnswer | None:
        """Return the prompt that is stored for an attempt."""
        return read_answers(self._db, [attempt_id]).get(attempt_id)

    def parent_id(self, turn_id: str) -> str | None:
        """Return the id of the turn that this one continues."""
        query = "SELECT p.id FROM exchanges e JOIN links USING (seq) JOIN exchanges p ON p.seq = parent WHERE e.id = ?"
        parent: str | None = read_value(self._db, query, (turn_id,))
        return parent

    def repeats_done(self, turn_id: str, run: str, arm: str) -> set[int]:
        """Return the repeats of a turn that a replay's arm already holds."""
        query = """SELECT repeat FROM exchanges INDEXED BY exchanges_by_source JOIN runs ON runs.id = run
                   WHERE source_turn = ? AND runs.name = ? AND arm = ?"""
        return {repeat for (repeat,) in self._db.execute(query, (turn_id, run, arm))}

    def notes(self, run: str, name: str) -> dict[str, Any]:
        """Return the note of this name, by exchange id, for each of the run's exchanges that has one."""
        query = f"SELECT id, notes FROM exchanges WHERE {IN_RUN} AND notes IS NOT NULL"
        rows = self._db.execute(query, {"run": run})
        decoded = ((exchange_id, orjson.loads(notes)) for exchange_id, notes in rows)
        return {exchange_id: notes[name] for exchange_id, notes in decoded if name in notes}

    def is_redacted(self, run: str) -> bool:
        """Whether the run came from a redacted export. That marks every exchange, so the first one tells."""
        query = f"SELECT notes FROM exchanges WHERE {IN_RUN} ORDER BY seq LIMIT 1"
        return "redacted" in orjson.loads(read_value(self._db, query, {"run": run}) or "{}")

    def is_recording(self, run: str) -> bool:
        """Whether the recorder that last wrote to the run is still alive."""
        query = f"SELECT connection FROM exchanges WHERE {IN_RUN} ORDER BY seq DESC LIMIT 1"
        return (read_value(self._db, query, {"run": run}) or "").startswith(live_recorders(self.path))

    def latest_seq(self) -> int:
        return read_value(self._db, "SELECT max(seq) FROM verdicts") or 0

    def recent_turns(self, recorder: str, after: int, until: int) -> list[ClassifiedTurn]:
        """Return the turns to which the recorder added an attempt between two values of `latest_seq`.

        A turn that --repair is sending again is left out. It comes with its last attempt.
        """
        query = """SELECT l.seq FROM links l JOIN exchanges e ON e.seq = l.deciding
                   WHERE l.seq IN (SELECT turn FROM verdicts JOIN exchanges a USING (seq)
                       WHERE seq > ? AND seq <= ? AND json_extract(a.notes, '$.sent_again') IS NULL)
                   AND e.connection LIKE ? || '%' ORDER BY l.last"""
        seqs = [seq for (seq,) in self._db.execute(query, (after, until, recorder))]
        return list(read_turns(self._db, seqs).values())

    def first_turn_with_reason(
        self, recorder: str, after: int, reasons: Sequence[str]
    ) -> ClassifiedTurn | None:
        """Return the first turn past a `latest_seq` that the recorder forwarded, and that has one of the reasons."""
        query = """SELECT v.turn FROM verdicts v CROSS JOIN links l ON l.seq = v.turn AND l.deciding = v.seq
                   LEFT JOIN turn_verdicts t ON t.seq = v.turn CROSS JOIN exchanges e ON e.seq = v.seq
                   WHERE v.seq > ? AND coalesce(v.reason, t.findings, v.findings) IS NOT NULL
                   AND e.connection LIKE ? || '%' AND e.arm IS NULL AND EXISTS (SELECT 1 FROM json_each(?)
                       WHERE value = v.reason OR instr(coalesce(t.findings, v.findings), '"reason":"' || value))
                   ORDER BY v.seq LIMIT 1"""
        seqs = [seq for (seq,) in self._db.execute(query, (after, recorder, json_text(list(reasons))))]
        return next(iter(read_turns(self._db, seqs).values()), None) if seqs else None

    def _read_exchange(self, seq: int) -> Exchange:
        with self.snapshot():  # or chunks that are deleted meanwhile would look like damage
            exchange = ExchangeReader(self._db).get(seq)
        if exchange is None:
            raise database.DeletedRowError("A turn was deleted by --keep or prune while it was being read.")
        return exchange
