"""The endpoint for a turn's Cache tab: the first bytes of its prompt that differ from those of the turn before."""

from turntap.analysis.diagnosis.prefix_change import PrefixChange, find_prefix_change
from turntap.errors import InputError
from turntap.stacks.registry import STACK_RULES
from turntap.store.store import Store
from turntap.text import one_line
from turntap.viewer.differences import text_changes_json
from turntap.viewer.query import QueryParams
from turntap.wire.json_diff import DifferenceKind
from turntap.wire.parsed_exchange import parse_exchange
from turntap.wire.types import Json


def get_cache(store: Store, query: QueryParams) -> Json:
    """Compare the deciding attempts of the turn and of its parent, as the finding and `diagnose` do."""
    turn = store.turn(query.required("id"))
    previous = store.parent_id(turn.id)
    if previous is None:
        return {"previous": None}
    before, now = (parse_exchange(store.deciding_exchange(each)) for each in (previous, turn.id))
    if unread := before.request.read_error or now.request.read_error:
        raise InputError(f"{unread} The Raw tab has its bytes.")
    skip = STACK_RULES.drops_attribution(turn.stack, now.upstream_api)
    change = find_prefix_change(before.request, now.request, skip_attribution=skip)
    return {
        "previous": previous,
        "change": change and _change_json(change),
        "previous_tokens": store.turn(previous).prompt_tokens,
        "prompt_tokens": turn.prompt_tokens,
        "cached_tokens": turn.cached_tokens,
        "prefill_seconds": turn.prefill_seconds,
    }


def _change_json(change: PrefixChange) -> Json:
    kind = DifferenceKind.REORDERED if change.only_key_order else DifferenceKind.CHANGED
    return {"path": one_line(change.where), "kind": kind} | text_changes_json(*change.texts)
