"""Reads stored turns into a `TurnTable`."""

from collections import defaultdict
from collections.abc import Iterable, Sequence
from functools import partial
from itertools import count
from typing import Any

import numpy as np

from turntap.classify.classified_turn import ClassifiedTurn
from turntap.classify.plays import TaskResult, UnfinishedPlays
from turntap.classify.turn_table import NO_PLAY, Column, TurnTable, unpack_metrics
from turntap.store.database import Connection
from turntap.store.play_numbers import number_plays
from turntap.store.runs import Selection
from turntap.store.task_results import read_results
from turntap.store.turns import read_turns, selection_sql
from turntap.text import json_text

_BATCH_SIZE = 5000
_MAX_NESTING = 8  # of subagents

# Fetching costs by the column, and more for text: hence one number for the kind, and one blob for the metrics.
_SELECT = """
SELECT l.seq, l.episode, coalesce(t.shape, v.shape), coalesce(t.figures, v.figures)
FROM exchanges opening CROSS JOIN links l ON l.seq = opening.seq CROSS JOIN verdicts v ON v.seq = l.deciding
LEFT JOIN turn_verdicts t ON t.seq = l.seq
"""
_SELECT_SIDE_EPISODES = (
    "SELECT episode, parent_episode FROM links WHERE seq = episode AND parent_episode != episode"
)


def read_table(
    db: Connection,
    selections: Sequence[Selection],
    metrics: Iterable[str],
    join_replays: bool,
    keep_unfinished: bool = False,
) -> TurnTable:
    """Read the selected turns. Call it, and use the table, within one snapshot."""
    where, parameters = selection_sql(db, selections)
    metrics = set(metrics)
    rows, names = db.execute(_SELECT + where, parameters), {"started", *metrics}
    pieces = [_make_columns([], names)]
    while batch := rows.fetchmany(_BATCH_SIZE):
        pieces.append(_make_columns(batch, names))
    # Each column is popped as it is copied, so that only one is ever held twice.
    columns = {name: np.concatenate([piece.pop(name) for piece in pieces]) for name in list(pieces[0])}
    order = np.lexsort(
        (columns["seq"], columns["started"] if "started" in metrics else columns.pop("started"))
    )
    results, unfinished = read_results(db, selections, with_output=False), list[UnfinishedPlays]()
    if (found := number_plays(db, selections, results, columns["episode"])) is not None:
        columns["play"], is_unfinished, unfinished = found
        order = order if keep_unfinished else order[~is_unfinished[order]]
    ordered = {name: columns.pop(name)[order] for name in list(columns)}
    if (families := _find_families(db, ordered["episode"])) is not None:
        ordered["family"] = _source_episodes(db, families) if join_replays else families
    if join_replays:
        ordered["episode"] = _source_episodes(db, ordered["episode"])
        if "play" in ordered and results:
            _join_by_task(ordered, results)
    table = TurnTable.from_columns(ordered, partial(_load_turns, db))
    table.plays, table.unfinished = results, unfinished
    return table


def _join_by_task(columns: dict[str, Column], results: Sequence[TaskResult]) -> None:
    """Give all the plays of a task one episode, whose number no other episode has."""
    numbers: defaultdict[str, int] = defaultdict(count().__next__)
    tasks = np.array([numbers[result.task] for result in results])[columns["play"]]
    for name in columns.keys() & {"episode", "family"}:
        columns[name] = np.where(columns["play"] == NO_PLAY, columns[name] + len(numbers), tasks)


def _make_columns(rows: list[Any], metrics: Iterable[str]) -> dict[str, Column]:
    seq, episode, kind, packed = zip(*rows, strict=True) if rows else [()] * 4
    labels = {"seq": seq, "episode": episode, "kind": kind}
    columns = {name: np.fromiter(each, np.int64) for name, each in labels.items()}
    return columns | unpack_metrics(packed, metrics)


def _find_families(db: Connection, episode: Column) -> Column | None:
    """Replace each side call's episode with the main one that it serves. Return None if there is none."""
    parents: dict[int, int] = dict(db.execute(_SELECT_SIDE_EPISODES))
    is_side = np.isin(episode, list(parents)) if parents else None
    if is_side is None or not is_side.any():
        return None
    families = episode.copy()
    families[is_side] = [_follow_parents(parents, each) for each in episode[is_side].tolist()]
    return families


def _follow_parents(parents: dict[int, int], episode: int) -> int:
    for _ in range(_MAX_NESTING):
        if episode not in parents:
            break
        episode = parents[episode]
    return episode


def _source_episodes(db: Connection, episode: Column) -> Column:
    """Number the episodes by their source. What we send is labelled with its case, or its source's episode."""
    roots, which = np.unique(episode, return_inverse=True)
    query = """SELECT CASE WHEN arm IS NULL THEN e.id ELSE coalesce(episode_label, e.id) END
               FROM json_each(?) AS root CROSS JOIN exchanges e ON seq = root.value"""
    names = db.execute(query, (json_text(roots.tolist()),))
    numbers: defaultdict[str, int] = defaultdict(count().__next__)
    return np.fromiter((numbers[name] for (name,) in names), np.int64).take(which)


def _load_turns(db: Connection, seqs: Sequence[int]) -> list[ClassifiedTurn]:
    turns = read_turns(db, seqs)
    return [turns[seq] for seq in seqs]  # one may be asked for twice
