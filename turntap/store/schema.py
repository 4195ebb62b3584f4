"""The database's tables and views, and the migrations that lead to them.

A released migration is never edited: a change is a new one at the end. The derived tables are no part of the format.
They are made anew whenever `classify.VERSION` changes, so a change to them needs only a higher number there.
The views must keep their columns, and so should `verdicts` and `links`, which an older turntap may still be reading.
"""

from collections.abc import Callable
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from sqlite_utils import Database

APPLICATION_ID = 0x74746170  # "ttap"

_FORMAT_1 = """
CREATE TABLE runs (
    id INTEGER PRIMARY KEY AUTOINCREMENT, name TEXT NOT NULL UNIQUE,
    kind TEXT NOT NULL, created REAL NOT NULL, plan TEXT, lost INTEGER NOT NULL DEFAULT 0
);
CREATE TABLE exchanges (
    seq INTEGER PRIMARY KEY AUTOINCREMENT, id TEXT NOT NULL UNIQUE, run INTEGER NOT NULL,
    episode_label TEXT, upstream TEXT NOT NULL, connection TEXT, method TEXT NOT NULL, path TEXT NOT NULL,
    channel TEXT, sent_path TEXT, status INTEGER,
    started REAL NOT NULL, first_byte REAL, last_byte REAL, ended REAL NOT NULL, reads INTEGER NOT NULL,
    ending TEXT NOT NULL, fault TEXT, lookup TEXT, arm TEXT, source_turn TEXT, repeat INTEGER,
    notes TEXT, request_headers TEXT NOT NULL, response_headers TEXT NOT NULL,
    request_body NOT NULL, sent_body, declared_tools, response_body NOT NULL
);
CREATE INDEX exchanges_by_run ON exchanges (run);
CREATE INDEX exchanges_by_source ON exchanges (source_turn) WHERE source_turn IS NOT NULL;
CREATE TABLE chunks (id INTEGER PRIMARY KEY, digest BLOB, data BLOB NOT NULL);
CREATE UNIQUE INDEX chunks_by_digest ON chunks (digest) WHERE digest IS NOT NULL;
CREATE TABLE headers (id INTEGER PRIMARY KEY, name TEXT NOT NULL, value TEXT NOT NULL, UNIQUE (name, value));
CREATE TABLE lookups (
    id TEXT PRIMARY KEY, upstream TEXT NOT NULL, model TEXT NOT NULL, asked REAL NOT NULL, stack TEXT NOT NULL
) WITHOUT ROWID;
CREATE TABLE state (name TEXT PRIMARY KEY, value) WITHOUT ROWID;
CREATE TABLE backlog (ended REAL, seq INTEGER, PRIMARY KEY (ended, seq)) WITHOUT ROWID;
"""

# A replay is labelled with the id of its source's episode, so it shows that episode's label.
EPISODE_LABEL = """iif(root.source_turn IS NULL, root.episode_label, (SELECT source.episode_label FROM exchanges source
    WHERE source.id = root.episode_label AND source.source_turn IS NULL))"""
PLAY_ID = (
    "iif(r.kind = 'study' AND json_valid(opening.notes), json_extract(opening.notes, '$.play.id'), NULL)"
)

# In `verdicts` and `turn_verdicts`, `shape` numbers the turn's kind, and `figures` holds its packed metrics.
# `place` is a verdict's `where`. `summaries` holds what `classify.episode.neighbours` compares.
# `turn_verdicts` has a row only for a turn that differs from its deciding attempt, or may yet.
# `exchanges_by_time` is no part of the format either: without it, a window of time is only slower.
DERIVED_SCHEMA = f"""
CREATE INDEX IF NOT EXISTS exchanges_by_time ON exchanges (run, started);
CREATE TABLE settings (
    id INTEGER PRIMARY KEY, run INTEGER NOT NULL, arm TEXT NOT NULL, upstream TEXT NOT NULL, model TEXT NOT NULL,
    channel TEXT NOT NULL, api TEXT NOT NULL, stack TEXT NOT NULL,
    UNIQUE (run, arm, upstream, model, channel, api, stack)
);
CREATE TABLE verdicts (
    seq INTEGER PRIMARY KEY, turn INTEGER NOT NULL, retry TEXT, retry_certain INTEGER NOT NULL,
    setting INTEGER NOT NULL, shape INTEGER NOT NULL, unrunnable INTEGER NOT NULL, figures BLOB NOT NULL,
    streamed INTEGER NOT NULL, prompt_tokens INTEGER, output_tokens INTEGER,
    outcome TEXT NOT NULL, cause TEXT, blame TEXT, guess INTEGER NOT NULL, valid INTEGER, dialect TEXT,
    tools_sent INTEGER NOT NULL, offered INTEGER NOT NULL, faithful INTEGER NOT NULL,
    evidence TEXT NOT NULL, findings TEXT, calls TEXT, reason TEXT, place TEXT, by_prompt BLOB,
    cached_tokens INTEGER, prefill_seconds REAL, decode_seconds REAL,
    live_repairs TEXT, corrected_calls TEXT, delivered_valid INTEGER, repairable TEXT
);
CREATE TABLE summaries (seq INTEGER PRIMARY KEY, summaries BLOB NOT NULL);
CREATE INDEX retries_by_turn ON verdicts (turn) WHERE retry IS NOT NULL;
CREATE TABLE links (
    seq INTEGER PRIMARY KEY, episode INTEGER NOT NULL, parent INTEGER, link TEXT, certain INTEGER NOT NULL,
    continued INTEGER NOT NULL, outcomes TEXT NOT NULL, last INTEGER NOT NULL, deciding INTEGER NOT NULL,
    gap REAL NOT NULL, ended REAL NOT NULL, free_at REAL NOT NULL,
    retry_count INTEGER, retry_tag TEXT, connection TEXT,
    history INTEGER NOT NULL, setting INTEGER NOT NULL, opening INTEGER NOT NULL,
    reply_hash INTEGER NOT NULL, reply_length INTEGER NOT NULL, had_tools INTEGER NOT NULL,
    arm INTEGER NOT NULL,
    purpose TEXT NOT NULL, parent_episode INTEGER, caller INTEGER, summarised INTEGER NOT NULL,
    repair_attempts INTEGER NOT NULL
);
CREATE INDEX side_episodes ON links (episode, parent_episode) WHERE seq = episode AND parent_episode != episode;
CREATE INDEX links_by_episode ON links (episode);
CREATE TABLE link_keys (key INTEGER, turn INTEGER, PRIMARY KEY (key, turn)) WITHOUT ROWID;
CREATE TABLE case_turns (seq INTEGER PRIMARY KEY, second_reading TEXT, sweep_key INTEGER, sweep_size INTEGER);
CREATE INDEX case_turns_by_sweep_key ON case_turns (sweep_key) WHERE sweep_key IS NOT NULL;
CREATE TABLE turn_verdicts (
    seq INTEGER PRIMARY KEY, shape INTEGER NOT NULL, figures BLOB NOT NULL, outcome TEXT NOT NULL,
    provisional INTEGER NOT NULL, waits_until REAL, connection TEXT,
    outcomes TEXT NOT NULL, evidence TEXT NOT NULL, findings TEXT, second_reading TEXT,
    guess INTEGER NOT NULL, blame TEXT, reason TEXT, place TEXT
);
CREATE INDEX waiting_turns ON turn_verdicts (waits_until, connection) WHERE waits_until IS NOT NULL;
CREATE TABLE awaiting (lookup TEXT, seq INTEGER, PRIMARY KEY (lookup, seq)) WITHOUT ROWID;
CREATE TABLE unclassified (seq INTEGER PRIMARY KEY, error TEXT NOT NULL);

CREATE VIEW attempts AS
SELECT e.id, opening.id AS turn, r.name AS run, s.arm, e.method, e.path, e.status, e.ending,
       v.outcome, v.cause, v.blame, v.evidence, v.retry, v.retry_certain,
       e.started, e.ended - e.started AS latency
FROM verdicts v JOIN exchanges e USING (seq) JOIN exchanges opening ON opening.seq = v.turn
JOIN runs r ON r.id = e.run JOIN settings s ON s.id = v.setting;

CREATE VIEW turns AS
SELECT opening.id, r.name AS run, s.arm, root.id AS episode, s.model,
       json_extract(s.stack, '$.name') AS stack, json_extract(s.stack, '$.version') AS stack_version, s.channel,
       coalesce(t.outcome, v.outcome) AS outcome, v.cause, iif(t.seq IS NULL, v.blame, t.blame) AS blame,
       length(l.outcomes) - length(replace(l.outcomes, ' ', '')) + 1 AS attempts,
       coalesce(v.calls, '[]') AS calls, v.valid,
       coalesce(iif(t.seq IS NULL, v.findings, t.findings), '[]') AS findings,
       v.offered, v.faithful, opening.source_turn, opening.started, e.ended - e.started AS latency,
       v.prompt_tokens, v.output_tokens, v.cached_tokens, v.prefill_seconds, v.decode_seconds,
       coalesce(t.reason, v.reason, v.cause) AS reason,
       l.purpose, (SELECT id FROM exchanges WHERE seq = l.parent_episode) AS parent_episode,
       coalesce(v.live_repairs, '[]') AS live_repairs, {EPISODE_LABEL} AS episode_label, {PLAY_ID} AS play
FROM links l JOIN exchanges opening ON opening.seq = l.seq JOIN exchanges root ON root.seq = l.episode
JOIN verdicts v ON v.seq = l.deciding JOIN exchanges e ON e.seq = l.deciding
JOIN runs r ON r.id = opening.run JOIN settings s ON s.id = v.setting LEFT JOIN turn_verdicts t ON t.seq = l.seq;

CREATE VIEW plays AS
SELECT json_extract(notes, '$.play.id') AS id, r.name AS run, arm, json_extract(notes, '$.play.task') AS task,
       repeat, episode_label, json_extract(notes, '$.task_result.exit_status') AS exit_status,
       json_extract(notes, '$.task_result.ending') AS ending,
       json_extract(notes, '$.task_result.exit_status') IS 0
           AND json_extract(notes, '$.task_result.ending') != 'timed_out' AS succeeded,
       started, ended - started AS seconds
FROM runs r CROSS JOIN exchanges e ON e.run = r.id
WHERE r.kind = 'study' AND path = '/turntap/task' AND arm IS NOT NULL;
"""

MIGRATIONS: tuple[Callable[["Database"], object], ...] = (lambda db: db.executescript(_FORMAT_1),)
"""A database's format, `PRAGMA user_version`, is the number of these that it has had."""

DERIVED_TABLES_BY_SEQ = (
    "verdicts",
    "summaries",
    "links",
    "case_turns",
    "turn_verdicts",
    "awaiting",
    "unclassified",
)
DERIVED_TABLES = (*DERIVED_TABLES_BY_SEQ, "settings", "link_keys")
VIEWS = ("attempts", "turns", "plays")
