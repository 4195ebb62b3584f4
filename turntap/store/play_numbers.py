"""Finds the play that each turn of a table belongs to."""

from collections import Counter
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from turntap.classify.plays import TaskResult, UnfinishedPlays
from turntap.classify.turn_table import NO_PLAY, Column
from turntap.store.database import IN_JSON_ARRAY, Connection
from turntap.store.runs import Selection
from turntap.store.schema import PLAY_ID
from turntap.store.task_results import select_studies
from turntap.text import json_text

# No episode spans two plays, so its first turn speaks for all.
_SELECT = f"""
SELECT l.seq, {PLAY_ID} AS play, r.name, s.arm
FROM runs r CROSS JOIN exchanges opening ON opening.run = r.id CROSS JOIN links l ON l.seq = opening.seq
JOIN verdicts v ON v.seq = l.deciding JOIN settings s ON s.id = v.setting
WHERE r.name {IN_JSON_ARRAY} AND l.episode = l.seq AND play IS NOT NULL
"""


class PlayNumbers(NamedTuple):
    numbers: Column  # each turn's index in the results, or NO_PLAY
    is_unfinished: Column  # whether it is of a play that has no result
    unfinished: list[UnfinishedPlays]


def number_plays(
    db: Connection, selections: Sequence[Selection], results: Sequence[TaskResult], episode: Column
) -> PlayNumbers | None:
    """Number the turns, given the `seq` of each one's episode. Return None if no study is selected."""
    studies = [each.run for each in select_studies(db, selections)]
    if not studies:
        return None
    finished = {(result.run, result.play): number for number, result in enumerate(results)}
    roots, which, sizes = np.unique(episode, return_inverse=True, return_counts=True)
    numbers, is_unfinished = np.full(len(roots), NO_PLAY), np.zeros(len(roots), bool)
    turns: dict[tuple[str, str], Counter[str]] = {}
    for seq, play, run, arm in db.execute(_SELECT, (json_text(studies),)):
        at = roots.searchsorted(seq)
        if at == len(roots) or roots[at] != seq:  # it is of another arm
            continue
        numbers[at] = finished.get((run, play), NO_PLAY)
        if numbers[at] == NO_PLAY:
            is_unfinished[at] = True
            turns.setdefault((run, arm), Counter())[play] += int(sizes[at])
    unfinished = [UnfinishedPlays(*arm, len(by_play), by_play.total()) for arm, by_play in turns.items()]
    return PlayNumbers(numbers[which], is_unfinished[which], unfinished)
