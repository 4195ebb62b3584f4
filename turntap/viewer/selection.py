"""Reads `since`, `until`, `episode` and `last` from an address. They mean what the commands' flags do."""

from collections.abc import Mapping, Sequence
from urllib.parse import urlencode

from turntap.errors import InputError
from turntap.store.runs import Selection, shared_subset
from turntap.store.scope import Scope, Subset
from turntap.store.store import Store
from turntap.viewer.query import QueryParams
from turntap.wire.types import Json


def scope_params(
    since: str | None, until: str | None, episodes: Sequence[str] | None, last: bool
) -> dict[str, str]:
    """Return the parameters of an address for these flags. Each episode gets a line, since no label has two."""
    given = {
        "since": since,
        "until": until,
        "episode": "\n".join(episodes or ()),
        "last": "1" if last else "",
    }
    return {name: value for name, value in given.items() if value}


def read_scope(query: QueryParams) -> Scope:
    since, until, episodes = query.text("since"), query.text("until"), query.text("episode")
    if query.text("last") not in ("", "1", "true"):
        raise InputError("`last` is wrong in this address. Give 1 for the newest episode, or leave it out.")
    names = episodes.split("\n") if episodes else ()
    return Scope.parse(since or None, until or None, names, bool(query.text("last")), dashes="")


def select_run(store: Store, run: str, query: QueryParams) -> Selection:
    scope = read_scope(query)
    return store.narrow([Selection(run)], scope, [run])[0] if scope else Selection(run)


def find_selected_runs(store: Store, scope: Scope) -> tuple[list[str], Subset | None]:
    """Return the names of the runs that have something in the scope, and what that is."""
    selections = store.select_all(None, scope)
    subset = shared_subset(selections)
    return [each.run for each in selections] if subset and (subset.turns or subset.plays) else [], subset


def within_subset(seqs: Sequence[int] | None, subset: Subset | None) -> Sequence[int] | None:
    """Return the turns that are in both. None stands for every turn."""
    if subset is None:
        return seqs
    return subset.turns if seqs is None else list(filter(subset.has_turn, seqs))


def get_selection(store: Store, query: QueryParams) -> Json:
    subset = select_run(store, query.required("run"), query).subset
    return {"message": subset and subset.describe()}


def get_start(params: Mapping[str, str], store: Store, query: QueryParams) -> Json:
    """Return the view that the flags of `turntap ui` open on: the only run that they select, or the list of runs."""
    runs, _ = find_selected_runs(store, read_scope(QueryParams(urlencode(params))))
    if len(runs) == 1:
        return {"view": "run", "params": {"run": runs[0], **params}}
    return {"view": "", "params": params}
