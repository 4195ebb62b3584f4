"""The database's format. A released migration is never edited: a change is a new one at the end.

The derived tables are no part of it. They are made anew whenever `classify.VERSION` changes, so a change to them
needs only a higher number there. The views must keep their columns.
"""

APPLICATION_ID = 0x74746170  # "ttap"

_PRIMARY = """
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

_DERIVED = """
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
    evidence TEXT NOT NULL, findings TEXT, calls TEXT
);
CREATE INDEX retries_by_turn ON verdicts (turn) WHERE retry IS NOT NULL;
CREATE TABLE links (
    seq INTEGER PRIMARY KEY, episode INTEGER NOT NULL, parent INTEGER, link TEXT, certain INTEGER NOT NULL,
    continued INTEGER NOT NULL, outcomes TEXT NOT NULL, last INTEGER NOT NULL, deciding INTEGER NOT NULL,
    gap REAL NOT NULL, ended REAL NOT NULL, free_at REAL NOT NULL,
    retry_count INTEGER, retry_tag TEXT, connection TEXT,
    history INTEGER NOT NULL, setting INTEGER NOT NULL, opening INTEGER NOT NULL,
    said INTEGER NOT NULL, said_length INTEGER NOT NULL, had_tools INTEGER NOT NULL
);
CREATE INDEX links_by_episode ON links (episode);
CREATE TABLE link_keys (key INTEGER, turn INTEGER, PRIMARY KEY (key, turn)) WITHOUT ROWID;
CREATE TABLE awaiting (lookup TEXT, seq INTEGER, PRIMARY KEY (lookup, seq)) WITHOUT ROWID;
CREATE TABLE unclassified (seq INTEGER PRIMARY KEY, error TEXT NOT NULL);
"""

_VIEWS = """
CREATE VIEW attempts AS
SELECT e.id, opening.id AS turn, r.name AS run, s.arm, e.method, e.path, e.status, e.ending,
       v.outcome, v.cause, v.blame, v.evidence, v.retry, v.retry_certain,
       e.started, e.ended - e.started AS latency
FROM verdicts v JOIN exchanges e USING (seq) JOIN exchanges opening ON opening.seq = v.turn
JOIN runs r ON r.id = e.run JOIN settings s ON s.id = v.setting;

CREATE VIEW turns AS
SELECT opening.id, r.name AS run, s.arm, root.id AS episode, s.model,
       json_extract(s.stack, '$.name') AS stack, json_extract(s.stack, '$.version') AS stack_version, s.channel,
       CASE WHEN l.last != l.seq AND v.outcome NOT LIKE '%call' THEN 'retry_exhaustion' ELSE v.outcome END AS outcome,
       v.cause, v.blame, length(l.outcomes) - length(replace(l.outcomes, ' ', '')) + 1 AS attempts,
       coalesce(v.calls, '[]') AS calls, v.valid, coalesce(v.findings, '[]') AS findings,
       v.offered, v.faithful, opening.source_turn, opening.started, e.ended - e.started AS latency,
       v.prompt_tokens, v.output_tokens
FROM links l JOIN exchanges opening ON opening.seq = l.seq JOIN exchanges root ON root.seq = l.episode
JOIN verdicts v ON v.seq = l.deciding JOIN exchanges e ON e.seq = l.deciding
JOIN runs r ON r.id = opening.run JOIN settings s ON s.id = v.setting;
"""

MIGRATIONS = (_PRIMARY,)
"""A database's format version is the number of these that it has had."""

DERIVED = _DERIVED + _VIEWS
DERIVED_TABLES = ("settings", "verdicts", "links", "link_keys", "awaiting", "unclassified")
VIEWS = ("attempts", "turns")
