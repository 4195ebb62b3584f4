"""Looks up the turns that a `Scope` asks for. The work grows with those turns, except to find a label."""

from collections import Counter, defaultdict
from collections.abc import Collection, Iterable, Sequence
from dataclasses import replace
from typing import NamedTuple

from turntap.classify.describe import SHORT_ID
from turntap.classify.plays import TaskResult
from turntap.classify.purpose import Purpose
from turntap.classify.verdict import ANSWERED, Outcome
from turntap.store.database import IN_JSON_ARRAY, Connection
from turntap.store.prompt_answers import ANSWER_PATH
from turntap.store.runs import LAST_LOSS, STUDY_KIND, Selection
from turntap.store.schema import EPISODE_LABEL, PLAY_ID
from turntap.store.scope import EarlierFailures, Scope, Subset
from turntap.store.task_results import RESULT_PATH, read_results
from turntap.store.turns import selection_sql
from turntap.text import json_text, one_line

_LOOK_BACK = 3600.0  # seconds before a window, for attempts that ended within it
_IN_WINDOW = "opening.started >= ? AND opening.started < ?"
_WITH_VERDICT = "CROSS JOIN verdicts v ON v.seq = l.deciding"
_BY_RUN = f"exchanges opening CROSS JOIN links l ON l.seq = opening.seq {_WITH_VERDICT}"
_EPISODE_TURNS = "json_each(?) AS root CROSS JOIN links l ON l.episode = root.value"
_BY_EPISODE = f"{_EPISODE_TURNS} CROSS JOIN exchanges opening ON opening.seq = l.seq {_WITH_VERDICT}"
_BY_FIRST_TURN = f"""json_each(?) AS root CROSS JOIN exchanges opening ON opening.seq = root.value
                     CROSS JOIN links l ON l.seq = opening.seq {_WITH_VERDICT}"""
# An episode may open with a title request, and go on as the main one.
_IS_MAIN = f"EXISTS (SELECT 1 FROM links own WHERE own.episode = l.seq AND own.purpose = '{Purpose.MAIN}')"
_SELECT_PARENTS = (
    "SELECT episode, parent_episode FROM links WHERE seq = episode AND parent_episode != episode"
)
_SELECT_PLAYS = f"""SELECT opening.seq, r.name, {PLAY_ID} AS play FROM runs r CROSS JOIN exchanges opening
                    ON opening.run = r.id
                    WHERE r.kind = '{STUDY_KIND}' AND r.name {IN_JSON_ARRAY} AND play IS NOT NULL"""


class _FirstTurn(NamedTuple):
    started: float
    seq: int
    id: str


def narrow_selections(
    db: Connection,
    selections: Sequence[Selection],
    scope: Scope,
    named: Sequence[str],
    losing: Collection[str],
) -> list[Selection]:
    """Return the selections, each narrowed to the scope. `named` is what the user typed for them, if anything.

    Of runs that were not named, those with nothing in the scope are left out. If that is all, they stay, since
    no selection would mean every turn. So do the runs in `losing`, whose losses the database does not have yet.
    """
    results = read_results(db, selections, with_output=False)
    found = _find_named(db, selections, scope.episodes, results)
    roots = set[int]().union(*found.values()) if scope.episodes else None
    unknown = [name for name in found if not found[name] and not any(name in each.names for each in results)]
    is_newest, (since, until) = scope.last, scope.bounds
    if scope.last:
        candidates = roots
        if scope.has_window:
            candidates = set(_find_turns(db, selections, scope, roots and _add_side_episodes(db, roots))[1])
        newest = _find_newest(db, selections, candidates)
        roots = {newest.seq} if newest else set()
        if newest:
            scope, since = (
                replace(scope, episodes=(newest.id[:SHORT_ID],), last=False),
                max(since, newest.started),
            )
    sides = _add_side_episodes(db, roots) - roots if roots else set()
    if roots and scope.side_calls:
        roots, sides = roots | sides, set()
    turns, sizes = _find_turns(db, selections, scope, roots)
    query = f"SELECT l.episode, count(*) FROM {_EPISODE_TURNS} GROUP BY root.value"
    whole_sizes = db.execute(query, (_json(sizes if scope.has_window else ()),))
    subset = Subset(
        scope=scope,
        runs=named,
        turns=turns,
        episodes=frozenset(sizes),
        cut=sum(sizes[root] < size for root, size in whole_sizes),
        plays=frozenset(_find_plays(db, selections, scope, results, sizes)),
        unknown=unknown,
        is_newest=is_newest,
        earlier=_find_earlier_failures(db, selections, scope, roots),
        side_episodes=_short_ids(db, sides),
    )
    if not named:
        active = _find_active_runs(db, subset)
        if is_newest or not scope.names_episodes:
            active |= _find_incomplete_runs(db, since, until).union(losing)
        selections = [each for each in selections if each.run in active] or selections
    return [replace(each, subset=subset) for each in selections]


def _json(seqs: Iterable[int]) -> str:
    return json_text(sorted(seqs))


def _short_ids(db: Connection, seqs: Iterable[int]) -> list[str]:
    rows = db.execute(f"SELECT id FROM exchanges WHERE seq {IN_JSON_ARRAY} ORDER BY seq", (_json(seqs),))
    return [each[:SHORT_ID] for (each,) in rows]


def _find_named(
    db: Connection, selections: Sequence[Selection], names: Sequence[str], results: Sequence[TaskResult]
) -> dict[str, set[int]]:
    """Return the episodes that each name means. A name that is a label or a task is never also read as an id."""
    found: dict[str, set[int]] = {name: set() for name in names}
    if not names:
        return found
    where, parameters = selection_sql(db, [Selection(each.run) for each in selections])
    query = f"""SELECT root.seq, {EPISODE_LABEL}, {PLAY_ID} FROM exchanges opening CROSS JOIN links l USING (seq)
                JOIN exchanges root ON root.seq = opening.seq JOIN runs r ON r.id = opening.run
                {where} AND opening.episode_label IS NOT NULL AND l.episode = l.seq"""
    play_names = {each.play: each.names for each in results}
    for episode, label, play in db.execute(query, parameters):
        called = {label, label.rpartition("#")[0], *play_names.get(play, ())} if play else {label}
        for name in found.keys() & called:
            found[name].add(episode)
    query = f"""SELECT seq FROM (SELECT seq, +run AS run FROM exchanges WHERE id >= ? AND id < ? || '~') opening
                CROSS JOIN links USING (seq) {where} AND episode = seq"""
    for name in names:
        if not found[name] and not any(name in each for each in play_names.values()):
            prefix = one_line(name).lower()
            found[name] = {seq for (seq,) in db.execute(query, (prefix, prefix, *parameters))}
    return found


def _find_turns(
    db: Connection, selections: Sequence[Selection], scope: Scope, roots: Collection[int] | None
) -> tuple[list[int], Counter[int]]:
    """Return the turns in the window, and how many each episode has. With `roots`, only of those episodes."""
    where, parameters = selection_sql(db, selections)
    source, first = (_BY_RUN, []) if roots is None else (_BY_EPISODE, [_json(roots)])
    query = f"SELECT l.seq, l.episode FROM {source} {where} AND {_IN_WINDOW}"
    turns, sizes = [], Counter[int]()
    for seq, episode in db.execute(query, (*first, *parameters, *scope.bounds)):
        turns.append(seq)
        sizes[episode] += 1
    return sorted(turns), sizes


def _find_earlier_failures(
    db: Connection, selections: Sequence[Selection], scope: Scope, roots: Collection[int] | None
) -> EarlierFailures:
    """Count what a window would hide: a harness retries one turn for as long as its server is down."""
    if scope.since is None:
        return EarlierFailures()
    where, parameters = selection_sql(db, selections)
    query = f"""SELECT l.episode, first.started FROM exchanges opening CROSS JOIN verdicts v ON v.seq = opening.seq
                CROSS JOIN exchanges first ON first.seq = v.turn CROSS JOIN links l ON l.seq = v.turn
                {where} AND {_IN_WINDOW} AND opening.ended >= ? AND opening.ended < ? AND first.started < ?
                AND v.outcome NOT {IN_JSON_ARRAY}"""
    (since, until), harmless = scope.bounds, json_text([*ANSWERED, Outcome.CANCELLED])
    rows = db.execute(query, (*parameters, since - _LOOK_BACK, until, since, until, since, harmless))
    starts = [started for episode, started in rows if roots is None or episode in roots]
    return EarlierFailures(len(starts), min(starts, default=0.0))


def _find_newest(
    db: Connection, selections: Sequence[Selection], among: Collection[int] | None
) -> _FirstTurn | None:
    """Return the first turn of the episode that began last. A side call is one only if there is no other."""
    searches = []
    if among is None:
        for each in selections:  # one run at a time can be read from its end
            where, parameters = selection_sql(db, [each])
            in_run = "opening.run = (SELECT id FROM runs WHERE name = ?)"
            searches.append((f"{_BY_RUN} {where} AND {in_run}", [*parameters, each.run]))
    else:
        where, parameters = selection_sql(db, selections)
        searches.append((f"{_BY_FIRST_TURN} {where}", [_json(among), *parameters]))
    for condition in (_IS_MAIN, "TRUE"):
        newest = []
        for source, parameters in searches:
            query = f"""SELECT opening.started, opening.seq, opening.id FROM {source} AND l.episode = l.seq
                        AND {condition} ORDER BY opening.started DESC, opening.seq DESC LIMIT 1"""
            newest += db.execute(query, parameters).fetchall()
        if newest:
            return _FirstTurn(*max(newest))
    return None


def _add_side_episodes(db: Connection, roots: Iterable[int], *, and_served: bool = False) -> set[int]:
    """Add the subagents and side calls of these episodes, and with `and_served` the episodes that they serve."""
    related = defaultdict(list)
    for side, served in db.execute(_SELECT_PARENTS):
        related[served].append(side)
        if and_served:
            related[side].append(served)
    found, waiting = set[int](), list(roots)
    while waiting:
        if (root := waiting.pop()) not in found:
            found.add(root)
            waiting += related.get(root, ())
    return found


def _find_plays(
    db: Connection,
    selections: Sequence[Selection],
    scope: Scope,
    results: Sequence[TaskResult],
    episodes: Collection[int],
) -> set[tuple[str, str]]:
    """Return the plays that have a selected turn, and those with no turn at all that the scope asks for."""
    query = f"{_SELECT_PLAYS} AND EXISTS (SELECT 1 FROM links WHERE episode = opening.seq)"
    rows = db.execute(query, (json_text([each.run for each in selections]),)).fetchall()
    with_turns, (since, until) = {(run, play) for _, run, play in rows}, scope.bounds
    asked = {
        (each.run, each.play)
        for each in results
        if since <= each.started < until and (not scope.names_episodes or each.names & set(scope.episodes))
    }
    idle = set() if scope.last else asked - with_turns
    return idle | {(run, play) for root, run, play in rows if root in episodes}


def _find_active_runs(db: Connection, subset: Subset) -> set[str]:
    """Return the runs with a selected turn or play. For a window alone, any exchange in it will do."""
    if subset.scope.names_episodes:
        query = f"SELECT name FROM runs WHERE id IN (SELECT run FROM exchanges WHERE seq {IN_JSON_ARRAY})"
        rows = db.execute(query, (_json(subset.episodes),))
    else:
        query = f"""SELECT name FROM runs
                    WHERE EXISTS (SELECT 1 FROM exchanges opening WHERE run = runs.id AND {_IN_WINDOW})"""
        rows = db.execute(query, subset.scope.bounds)
    return {name for (name,) in rows} | {run for run, _ in subset.plays}


def _find_incomplete_runs(db: Connection, since: float, until: float) -> set[str]:
    """Return the runs in which an exchange of this time may have been lost, or has no verdict."""
    query = f"""SELECT name FROM runs WHERE lost AND coalesce(
                    (SELECT value FROM state WHERE state.name = '{LAST_LOSS}' || runs.id), created
                ) >= ? AND created < ?
                UNION SELECT r.name FROM (SELECT seq FROM unclassified UNION ALL SELECT seq FROM backlog)
                CROSS JOIN exchanges opening USING (seq) CROSS JOIN runs r ON r.id = opening.run WHERE {_IN_WINDOW}"""
    return {name for (name,) in db.execute(query, (since, until) * 2)}


def find_exported(db: Connection, selections: Sequence[Selection], subset: Subset) -> list[int]:
    """Return the `seq` of each exchange that an export of the subset holds.

    Its episodes are whole, and so are its plays, since a turn's verdict depends on the turns around it. A window
    alone also takes the exchanges in it that are no turns.
    """
    runs = json_text([each.run for each in selections])
    played = {seq for seq, run, play in db.execute(_SELECT_PLAYS, (runs,)) if (run, play) in subset.plays}
    roots = _add_side_episodes(db, subset.episodes, and_served=not subset.scope.names_episodes)
    turns = _json(seq for (seq,) in db.execute(f"SELECT l.seq FROM {_EPISODE_TURNS}", (_json(roots),)))
    query = """SELECT value FROM json_each(?1) UNION SELECT value FROM json_each(?2)
                UNION SELECT seq FROM verdicts WHERE retry IS NOT NULL AND turn IN (SELECT value FROM json_each(?1))"""
    seqs = [seq for (seq,) in db.execute(query, (turns, _json(played)))]
    query = f"""SELECT answer.seq FROM json_each(?) AS attempt CROSS JOIN exchanges e ON e.seq = attempt.value
                CROSS JOIN exchanges answer ON answer.source_turn = e.id WHERE answer.path = '{ANSWER_PATH}'"""
    seqs += [seq for (seq,) in db.execute(query, (_json(seqs),))]
    if not subset.scope.names_episodes:
        where, parameters = selection_sql(db, [Selection(each.run) for each in selections])
        query = f"""SELECT seq FROM exchanges opening {where} AND {_IN_WINDOW}
                    AND path NOT IN ('{ANSWER_PATH}', '{RESULT_PATH}')
                    AND NOT EXISTS (SELECT 1 FROM verdicts WHERE seq = opening.seq)"""
        seqs += [seq for (seq,) in db.execute(query, (*parameters, *subset.scope.bounds))]
    return seqs
