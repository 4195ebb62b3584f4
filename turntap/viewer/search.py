"""The endpoint that finds a run's turns by their verdicts and their text. Each call does a bounded amount of work."""

from dataclasses import fields
from functools import lru_cache

from turntap.analysis.turn_search import Excerpt, PhraseFinder
from turntap.store.browse import MAX_SEQ, TurnSearch
from turntap.store.database import DamagedRowError
from turntap.store.store import Store
from turntap.text import one_line
from turntap.viewer.arm_labels import ArmLabels
from turntap.viewer.changed_turns import changed_turns
from turntap.viewer.filter_counts import filter_values
from turntap.viewer.query import QueryParams
from turntap.viewer.runs import require_run, turn_mark_json
from turntap.viewer.selection import select_run, within_subset
from turntap.wire.types import Json

MAX_FOUND = 50
MAX_TURNS = 2000
MAX_BYTES = 16 << 20


def find_turns(store: Store, query: QueryParams) -> Json:
    """Return the matching turns, the last stored first. If `oldest` or a limit stopped it, `next` goes on."""
    run, oldest = query.required("run"), query.number("oldest")
    require_run(store, run)
    filters = TurnSearch(**{field.name: query.text(field.name) for field in fields(TurnSearch)})
    phrase = _make_finder(store, query.text("q")) if query.text("q") else None
    changed = changed_turns(store, run, query.text("change"))
    only = within_subset(changed.seqs, select_run(store, run, query).subset)
    labels = ArmLabels(store.browse.arm_settings(run))
    found: list[Json] = []
    examined = 0
    for seq, turn in store.browse.search_turns(run, filters, query.number("before", MAX_SEQ), only):
        has_read_enough = examined == MAX_TURNS or (phrase and phrase.bytes_read >= MAX_BYTES)
        if len(found) == MAX_FOUND or has_read_enough or seq < oldest:
            return {"turns": found, "looked": examined, "next": seq + 1}
        examined += 1
        excerpt = phrase and _find_excerpt(phrase, turn.id)
        if excerpt or not phrase:
            change = changed.of(turn.id)
            row = {
                "change": change,
                "model": one_line(turn.model),
                "arm": labels.for_row(turn.arm, turn.model, turn.channel),
                "started": turn.started,
                "evidence": one_line(turn.evidence),
                "excerpt": excerpt,
                "values": filter_values(turn) | {"change": [change] if change else []},
            }
            found.append(turn_mark_json(turn) | row)
    return {"turns": found, "looked": examined, "next": None}


@lru_cache(maxsize=4)
def _known_excerpts(*_: object) -> dict[str, Excerpt | None]:
    """Return what one search has found so far, by exchange id. A live page repeats it with each new turn."""
    return {}


def _make_finder(store: Store, phrase: str) -> PhraseFinder:
    # An exchange never changes, but after a prune a redacted copy may be imported under its id.
    return PhraseFinder(store, phrase, _known_excerpts(store.path, store.browse.count_prunes(), phrase))


def _find_excerpt(phrase: PhraseFinder, turn_id: str) -> Excerpt | None:
    try:
        return phrase.find_in_turn(turn_id)
    except DamagedRowError as error:  # it may have held the phrase
        return [str(error), "", ""]
