"""A study's tables, and the endpoints for its plays and their output."""

from collections.abc import Iterator
from functools import partial
from typing import NamedTuple

from turntap.analysis.report.plays import ReportedPlay
from turntap.analysis.study_rows import (
    ABOUT_FAULTS,
    ABOUT_ROWS,
    about_rates,
    model_rows,
    play_rows,
    table_title,
)
from turntap.analysis.study_table import StudyTable, StudyTables, build_study_tables
from turntap.errors import InputError
from turntap.store.runs import Selection
from turntap.store.store import Store
from turntap.store.task_results import PlayTurns
from turntap.text import one_line
from turntap.viewer.paging import page_start
from turntap.viewer.query import QueryParams
from turntap.viewer.run_cache import RunCache
from turntap.viewer.runs import require_run
from turntap.viewer.shown_text import clip, message_text
from turntap.wire.types import Json

PLAYS_PER_PAGE = 100
_MAX_OUTPUT = 300_000  # characters: more than a study stores
_ABOUT_PLAYS = ("missing_plays", "uneven_tasks", "no_request", "unfinished_plays")  # the rates show the rest


class _ReadStudy(NamedTuple):
    result: StudyTables
    turns: dict[str, PlayTurns]  # by play


_studies: RunCache[_ReadStudy] = RunCache()


def study_json(store: Store, run: str) -> Json:
    """Return the tables that `turntap study` ends with."""
    tables, warnings = _read_study(store, run).result
    return {
        "tables": [_table_json(table) for table in tables],
        "notes": [about_rates(), ABOUT_ROWS, ABOUT_FAULTS],
        "warnings": [one_line(each.message, 600) for each in warnings if each.code in _ABOUT_PLAYS],
    }


def list_plays(store: Store, query: QueryParams) -> Json:
    """Return a page of plays, oldest first. `group` names a column of the study's table, and `row` a row."""
    run, row = query.required("run"), query.text("row")
    require_run(store, run)
    study = _read_study(store, run)
    plays = sorted(_plays_of(study.result, query.text("group")), key=lambda play: play.result.started)
    succeeded = sum(play.result.succeeded for play in plays)
    kept = [play for play in plays if row in ("", _verdict(play), *play_rows(play))]
    start = page_start(query, len(kept), PLAYS_PER_PAGE)
    end = start + PLAYS_PER_PAGE
    return {
        "counts": {"succeeded": succeeded, "failed": len(plays) - succeeded},
        "found": len(kept),
        "plays": [_play_json(play, study.turns.get(play.result.play)) for play in kept[start:end]],
        "next": end if end < len(kept) else None,
    }


def get_play(store: Store, query: QueryParams) -> Json:
    """Return a play's whole task, and what the harness printed."""
    run, play = query.required("run"), query.required("play")
    require_run(store, run)
    results = (each.result for each in _plays_of(_read_study(store, run).result))
    result = next((each for each in results if each.play == play), None)
    if result is None:
        raise InputError(f"This study has no finished play {one_line(play, 40)}. Choose one from its list.")
    return {
        "task": clip(result.task),
        "output": message_text(store.play_output(run, play) or "", _MAX_OUTPUT),
    }


def _read_study(store: Store, run: str) -> _ReadStudy:
    return _studies.get(store, run, partial(_build_study, store, run))


def _build_study(store: Store, run: str) -> _ReadStudy:
    with store.snapshot():
        return _ReadStudy(build_study_tables(store, [Selection(run)]), store.play_turns(run))


def _plays_of(study: StudyTables, group: str = "") -> Iterator[ReportedPlay]:
    groups = (each for table in study.tables for each in table.groups if group in ("", each.name))
    return (play for each in groups for play in each.plays)


def _table_json(table: StudyTable) -> Json:
    channels = table.channels
    models = [
        {
            "name": one_line(model, 400),
            "groups": [groups[channel].name if channel in groups else None for channel in channels],
            "rows": list(model_rows(table, model, channels, 0)),
        }
        for model, groups in table.models.items()
    ]
    title = one_line(table_title(table, [table]), 400)
    return {"title": title, "tasks": table.tasks, "channels": list(map(one_line, channels)), "models": models}


def _verdict(play: ReportedPlay) -> str:
    return "succeeded" if play.result.succeeded else "failed"


def _play_json(play: ReportedPlay, turns: PlayTurns | None) -> Json:
    result = play.result
    return {
        "id": result.play,
        "label": one_line(result.episode_label),
        "arm": one_line(result.arm, 400),
        "verdict": _verdict(play),
        "rows": play_rows(play),
        "exit_status": result.exit_status,
        "seconds": result.ended - result.started,
        "episode": turns and turns.episode,
        "turns": turns.turns if turns else 0,
    }
